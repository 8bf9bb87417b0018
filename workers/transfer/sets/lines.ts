// Stored files of JSON lines: listings, the work of a copy, and reports.
import type { ByteRange, Files } from '../../../src/index.js';

/** With larger pages, parsed lines outlive the young generation, and garbage collection dominates. */
const PAGE = 256;

export async function* linesOf(
  files: Files,
  file: string,
  range?: ByteRange,
): AsyncGenerator<string[]> {
  const input = await files.read(file, range);
  try {
    // JSON leaves the Unicode line separators as they are, and newer versions of Node split at them.
    let rest = '';
    for await (const text of input.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = (rest + text).split('\n');
      rest = lines.pop()!;
      for (let at = 0; at < lines.length; at += PAGE) yield lines.slice(at, at + PAGE);
    }
  } finally {
    input.destroy();
  }
}
