/** A line begins with its key, which has this many hex digits. */
export const KEY_LENGTH = 16;
/** A line's place in the order is one number: the end of its key, and then its offset. */
const TAIL = 5;
const OFFSETS = 2 ** 32;
const NEWLINE = Buffer.from('\n');

/** Lines of notes, to look up by key. They stay bytes, since as strings they take thrice the memory. */
export class Lines {
  readonly #text: Buffer;
  readonly #order: Float64Array;

  /** With `wanted`, only the lines of those keys are kept. */
  constructor(texts: Buffer[], wanted?: Set<string>) {
    const lines = texts.flatMap((text) => linesIn(text, wanted));
    this.#text = Buffer.concat(lines.flatMap((line) => [line, NEWLINE]));
    let end = 0;
    this.#order = Float64Array.from(lines, (line) => {
      end += line.length + 1;
      return rankOf(line.toString('latin1', 0, KEY_LENGTH)) + end - line.length - 1;
    }).sort();
  }

  get(key: string): string[] {
    const [order, rank] = [this.#order, rankOf(key)];
    let [low, high] = [0, order.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (order[middle]! < rank) low = middle + 1;
      else high = middle;
    }
    const lines: string[] = [];
    for (; order[low]! < rank + OFFSETS; low++) lines.push(this.#lineAt(order[low]!));
    return lines.filter((line) => line.startsWith(key));
  }

  byKey(): Map<string, string[]> {
    const all = new Map<string, string[]>();
    for (const place of this.#order) {
      const line = this.#lineAt(place);
      const key = line.slice(0, KEY_LENGTH);
      all.set(key, [...(all.get(key) ?? []), line]);
    }
    return all;
  }

  #lineAt(place: number): string {
    const start = place % OFFSETS;
    return this.#text.toString('utf8', start, this.#text.indexOf(NEWLINE[0]!, start));
  }
}

function rankOf(key: string): number {
  return (Number.parseInt(key.slice(-TAIL), 16) >>> 0) * OFFSETS;
}

function linesIn(text: Buffer, wanted?: Set<string>): Buffer[] {
  const lines: Buffer[] = [];
  for (let start = 0, end; start < text.length; start = end + 1) {
    end = text.indexOf(NEWLINE[0]!, start);
    if (end < 0) end = text.length;
    if (wanted?.has(text.toString('latin1', start, start + KEY_LENGTH)) !== false)
      lines.push(text.subarray(start, end));
  }
  return lines;
}
