// Control characters, and the marks that reorder text or break lines.
const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Text that cannot move a terminal's cursor or start a line of its own. */
export function oneLine(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The same, but line breaks and tabs are kept. */
export function manyLines(text: string): string {
  return text.replace(/[^\n\t]+/g, (part) => oneLine(part.replace(/\r$/, '')));
}

/** Colours, cursor moves and titles, and all else that is unsafe but the tab and line ends. */
const ESCAPES =
  // oxlint-disable-next-line no-control-regex
  /\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|\([A-Z0-2])|[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

export function withoutEscapes(text: string): string {
  return text.replace(ESCAPES, '');
}

/** Like `manyLines`, but removes control characters instead of escaping them. A carriage return ends a line. */
export function withoutControls(text: string): string {
  return withoutEscapes(text).replace(/\r\n?/g, '\n').toWellFormed();
}
