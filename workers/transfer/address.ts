/** The folder of a destination that holds notes and unfinished files. It is never copied. */
export const OWN_FOLDER = '.longhaul-copy';

/** Another task's unfinished files are removed once no one has written to them for this long. */
export const STALE = 30 * 86_400_000;

/** Makes equal the paths that differ only in case. Upper case comes first, so that `ß` meets `ss`. */
export function foldCase(path: string): string {
  return path.toUpperCase().toLowerCase();
}

export function isInOwnFolder(path: string): boolean {
  return /(^|\/)\.longhaul-copy(\/|$)/i.test(path);
}

export function isUrl(address: string): boolean {
  return /^[a-z][a-z\d+.-]*:\/\//i.test(address);
}

export function isWebAddress(address: string): boolean {
  return /^https?:\/\//i.test(address);
}

export function isHubAddress(address: string): boolean {
  return /^hf:\/\//i.test(address);
}

/** The address of a literal path under a folder. A web address keeps its query. */
export function addressUnder(folder: string, path: string): string {
  const inner = path.replace(/^(\.\/)+/, '');
  if (!isWebAddress(folder))
    return /\/$|^[^/:]*:$/.test(folder) ? folder + inner : `${folder}/${inner}`;
  const [, base = '', query = ''] = /^([^?#]*?)\/?(\?[^#]*)?(?:#.*)?$/s.exec(folder) ?? [];
  return `${base}/${encodePath(inner)}${query}`;
}

export function encodePath(path: string): string {
  return path.toWellFormed().split('/').map(encodeURIComponent).join('/');
}

/** A file's folder and its name. The name is empty if the address ends as a folder's does. */
export function splitAddress(address: string): { folder: string; name: string } {
  const whole = isWebAddress(address) ? address.replace(/[?#].*/s, '') : address;
  const root = /^[\w+.-]{2,}:(\/\/[^/]*)?/.exec(whole)?.[0] ?? '';
  const cut = Math.max(whole.lastIndexOf('/') + 1, root.length);
  return { folder: whole.slice(0, cut) || './', name: whole.slice(cut) };
}
