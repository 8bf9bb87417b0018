export function code(text: unknown): string {
  return `\`${String(text)}\``;
}

/** The cells are not padded, so that a change to one row is one line of a diff. */
export function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}

export function section(title: string, ...paragraphs: string[]): string {
  return [`### ${title}`, ...paragraphs].join('\n\n');
}

/** For text that was written for a terminal or a model, in which `*` and `_` are literal. */
export function escaped(text: string): string {
  return text.replace(/[*<]|\b_/g, '\\$&');
}
