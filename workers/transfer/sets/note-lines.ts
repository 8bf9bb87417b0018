/** A line begins with its key, which has this many hex digits. */
export const KEY_LENGTH = 16;
/** A line's place in the order is one number: the end of its key, and then its offset. */
const TAIL = 5;
const OFFSETS = 2 ** 32;
const NEWLINE = Buffer.from('\n');

/** Lines of notes, to look up by key. They stay bytes, since as strings they take three times the memory. */
export class Lines {
  readonly #text: Buffer;
  readonly #order: Float64Array;

  constructor(texts: Buffer[]) {
    const text =
      texts.length === 1 ? texts[0]! : Buffer.concat(texts.flatMap((one) => [one, NEWLINE]));
    const order: number[] = [];
    for (let start = 0; start < text.length; start = endOfLine(text, start) + 1)
      order.push(rankOf(text.toString('latin1', start, start + KEY_LENGTH)) + start);
    [this.#text, this.#order] = [text, Float64Array.from(order).sort()];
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
    return this.#text.toString('utf8', start, endOfLine(this.#text, start));
  }
}

function rankOf(key: string): number {
  return (Number.parseInt(key.slice(-TAIL), 16) >>> 0) * OFFSETS;
}

function endOfLine(text: Buffer, start: number): number {
  const end = text.indexOf(NEWLINE[0]!, start);
  return end < 0 ? text.length : end;
}

export function onlyOf(keys: Set<string>, text: Buffer): Buffer {
  const lines = text.toString().split('\n');
  return Buffer.from(lines.filter((line) => keys.has(line.slice(0, KEY_LENGTH))).join('\n'));
}
