// Stored files of JSON lines: listings, the work of a copy, and reports.
import type { ByteRange, Files } from '../../../src/index.js';

/** What is made of a larger page lives long enough to cost the garbage collector more than the work. */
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
