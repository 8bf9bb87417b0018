const MAX_BYTES = 255;
const MAX_EXTENSION = 16;
const DEVICE = /^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³])\s*(\.|$)/i;
/** Controls, line breaks, and the marks that make `exe.txt` of `txt.exe`. */
const INVISIBLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\uFEFF]/gu;

/** A name that is safe to save under on any system, in whatever script it came. */
export function safeName(name: string): string {
  const last = name.split(/[/\\]/).findLast((part) => /[^\s.]/.test(part)) ?? '';
  const plain = last
    .slice(-4 * MAX_BYTES)
    .toWellFormed()
    .replace(INVISIBLE, '')
    .normalize()
    .replace(/[<>:"|?*]/g, '_');
  const short = trimmed(shortened(trimmed(plain)));
  return (DEVICE.test(short) ? trimmed(shortened(`_${short}`)) : short) || 'file';
}

/** A leading dot hides a file, a leading dash makes it a flag, and Windows drops a final dot. */
function trimmed(name: string): string {
  return name.replace(/^[\s.-]+|[\s.]+$/g, '');
}

function shortened(name: string): string {
  if (Buffer.byteLength(name) <= MAX_BYTES) return name;
  const dot = name.lastIndexOf('.');
  const extension = dot > 0 && name.length - dot <= MAX_EXTENSION ? name.slice(dot) : '';
  const room = new Uint8Array(MAX_BYTES - Buffer.byteLength(extension));
  const { read } = new TextEncoder().encodeInto(name, room);
  return name.slice(0, read) + extension;
}
