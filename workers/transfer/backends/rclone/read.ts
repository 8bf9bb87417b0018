// Looking at one file of an rclone remote, and reading it.
import type { Reply } from '../../../../src/base/net/http-client.js';
import { failure } from '../../failures.js';
import { type Content, type Entry, nameOf, type ReadOptions, StartOver } from '../backend.js';
import { requestHeaders } from '../http/reply.js';
import { mediaTypeOf, UNKNOWN_TYPE } from '../../../../src/base/media-type.js';
import type { Daemon } from './daemon.js';

const BLOCK = 1024 * 1024;
const MAX_GATHERING = 100;
const NO_SIZE = 'The size is unverified, since the remote gave none. The file may be cut short.';

/** A file or a folder, as rclone lists it. A size that it does not know is -1. */
export interface Item {
  Name: string;
  Size: number;
  ModTime: string;
  IsDir: boolean;
}

/** The time is in whole seconds, as a read gives it, so that a listing and a read agree on a version. */
export function entryOf(path: string, size: number, time = ''): Entry {
  const seconds = Math.floor(Date.parse(time) / 1000) || 0;
  const stamp = `${seconds}-${size}`;
  return {
    path,
    size: size >= 0 ? size : undefined,
    stamp,
    version: size >= 0 && seconds > 0 ? stamp : undefined,
    attributes: { modifiedAt: seconds > 0 ? seconds * 1000 : undefined },
  };
}

/** To find a folder, rclone lists the one above it. */
export async function itemAt(
  daemon: Daemon,
  path: string,
  filesOnly: boolean,
  signal?: AbortSignal,
): Promise<Item | undefined> {
  const input = { remote: path, opt: { filesOnly, noMimeType: true } };
  return (await daemon.call<{ item: Item | null }>('stat', input, signal)).item ?? undefined;
}

function entryIn(path: string, { status, headers }: Reply): Entry {
  const size = status === 206 ? headers['content-range']?.split('/')[1] : headers['content-length'];
  return entryOf(path, Number(size ?? -1), headers['last-modified']);
}

export async function readFile(
  daemon: Daemon,
  path: string,
  { range, known, checked, savedAs, signal }: ReadOptions,
): Promise<Content> {
  // rclone does not notice if a web server ignores a range, and would pass on the wrong bytes.
  const seeks = daemon.configuration.type !== 'http';
  const { start = 0, end = Infinity } = range ?? {};
  if (start > 0 && !seeks) throw new StartOver('bad_ranges');
  const headers = requestHeaders({}, range);
  let reply = await daemon.fetch(path, { method: 'GET', headers, signal });
  if (isUnopened(reply)) {
    reply.close();
    // The range may be past the end of a file that has shrunk.
    if (known) await checkUnchanged(daemon, { ...known, path }, signal);
    reply = await daemon.fetch(path, { method: 'GET', headers, signal });
  }
  if (isUnopened(reply)) {
    reply.close();
    throw failure(
      'forbidden',
      'The remote did not let that file be opened.',
      'Check its permissions.',
    );
  }
  if (reply.status >= 300) await daemon.resultOf(reply, path);

  const entry = entryIn(path, reply);
  const { size } = entry;
  if (known && (known.size !== size || (known.version && known.version !== entry.version))) {
    reply.close();
    throw new StartOver('changed');
  }
  entry.name = savedAs || nameOf(path);
  entry.attributes!.mediaType = mediaTypeOf(path) ?? UNKNOWN_TYPE;
  if (size === undefined && !checked) Object.assign(entry, { warning: NO_SIZE, mayBeCut: true });
  const last = size === undefined ? Infinity : Math.min(end, size);

  /** A file that is rewritten in place gives old and new bytes, so its stamp is checked before the last chunk. */
  async function* chunks(): AsyncGenerator<Buffer> {
    let at = start;
    for await (const chunk of last - start > BLOCK ? gathered(reply.body()) : reply.body()) {
      if ((at += chunk.length) >= last) await checkUnchanged(daemon, entry, signal);
      yield chunk;
    }
  }
  const ranges = seeks && size !== undefined ? 'yes' : 'no';
  return { entry, end: last, ranges, chunks: chunks(), close: () => reply.close() };
}

/** rclone sends 32 KiB at a time, and to write and hash each by itself costs more than to copy them together. */
async function* gathered(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const block = Buffer.allocUnsafeSlow(BLOCK);
  let [filled, since] = [0, performance.now()];
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length;) {
      const taken = chunk.copy(block, filled, at);
      [at, filled] = [at + taken, filled + taken];
      if (filled < BLOCK && performance.now() - since < MAX_GATHERING) continue;
      yield block.subarray(0, filled);
      [filled, since] = [0, performance.now()];
    }
  }
  if (filled > 0) yield block.subarray(0, filled);
}

/** rclone sends a plain 404, with no cause, if it has found the file and cannot open it. */
function isUnopened({ status, headers }: Reply): boolean {
  return status === 404 && !headers['content-type']?.includes('json');
}

async function checkUnchanged(daemon: Daemon, entry: Entry, signal?: AbortSignal): Promise<void> {
  const { path, stamp } = entry;
  const reply = await daemon.fetch(path, { method: 'HEAD', headers: {}, signal });
  reply.close();
  if (reply.status === 200 && entryIn(path, reply).stamp === stamp) return;
  // A file that has been removed since was whole.
  const item = await itemAt(daemon, path, true, signal);
  if (item && entryOf(path, item.Size, item.ModTime).stamp !== stamp)
    throw new StartOver('changed');
}
