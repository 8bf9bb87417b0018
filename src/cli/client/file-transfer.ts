import { createHash } from 'node:crypto';
import {
  constants,
  type FileHandle,
  mkdir,
  open,
  readFile,
  rename,
  rm,
  stat,
  writeFile,
} from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { type Entry, StartOver } from '../../../workers/transfer/backends/backend.js';
import { entryOf, readOpenFile } from '../../../workers/transfer/backends/folder/read.js';
import { suggestedName } from '../../../workers/transfer/backends/http/naming.js';
import { parseTarget } from '../../../workers/transfer/backends/http/target.js';
import { Tus } from '../../../workers/transfer/backends/http/tus.js';
import { checksumsOf, sha256In } from '../../../workers/transfer/checksum.js';
import { classified, statusFailure, TransientError } from '../../../workers/transfer/failures.js';
import { codeOf, messageOf } from '../../base/errors.js';
import { digest } from '../../base/id.js';
import { HttpClient, type Reply, type Target } from '../../base/net/http-client.js';
import { retry } from '../../base/retry.js';
import type { Connection } from '../../client/connection.js';
import {
  blocksOf,
  unlessMissing,
  withFile,
  writeBehind,
  writeFully,
} from '../../files/blobs/local-file.js';
import { prefixOf } from '../../files/blobs/ranges.js';
import { safeName } from '../../files/file-name.js';
import { describeProgress } from '../../task/status-message.js';
import { backoff } from '../../task/timing.js';
import { isToolError } from '../../tool/errors.js';
import type { StoredFile } from '../../tool/files.js';
import { userDirectory } from '../paths.js';
import { addressOf, type ClientFlags, CommandError, connect } from './client.js';
import { StatusLine } from './status-line.js';

const STALL_TIMEOUT = 5 * 60_000;
const RETRIES = 5;
const REDRAW_INTERVAL = 100;

interface LinkContext {
  http: HttpClient;
  signal: AbortSignal;
  show(done: number, total: number, message?: string): void;
}

/**
 * Moves a file through a signed link, with a progress bar. After a transient error, such as a front
 * end's restart, `transfer` is called again to continue.
 */
async function retryTransfer<T>(
  flags: ClientFlags,
  transfer: (link: LinkContext) => Promise<T>,
): Promise<T> {
  const { url, socket } = addressOf(flags);
  const sockets = socket ? { [url.origin]: socket } : undefined;
  const http = new HttpClient({ stallTimeout: STALL_TIMEOUT, sockets });
  const line = new StatusLine();
  let since = { at: 0, done: Infinity, message: undefined as string | undefined };
  let [drawnAt, furthest, failures] = [-Infinity, 0, 0];

  const show: LinkContext['show'] = (done, total, message) => {
    const at = performance.now();
    if (done < since.done || message !== since.message) since = { at, done, message };
    if (!message && done > furthest) [furthest, failures] = [done, 0];
    if (at - drawnAt < REDRAW_INTERVAL) return;
    drawnAt = at;
    const rate = at > since.at ? (1000 * (done - since.done)) / (at - since.at) : undefined;
    line.show(describeProgress({ done, total, rate, message, unit: 'bytes' }), done / (total || 1));
  };

  try {
    const link = { http, show, signal: new AbortController().signal };
    return await retry(
      () => transfer(link).catch((error: unknown) => Promise.reject(classified(error) as Error)),
      {
        // Not retry()'s own count: this one goes back to zero whenever the transfer gets further.
        delay: () => backoff(failures),
        when(error) {
          if (!(error instanceof TransientError) || ++failures > RETRIES) return false;
          line.show(`${error.message} Trying again.`);
          return true;
        },
      },
    );
  } catch (error) {
    throw asCommandError(error);
  } finally {
    line.clear();
    http.close();
  }
}

function asCommandError(error: unknown): unknown {
  if (error instanceof TransientError)
    return new CommandError(`${error.message} Run the same command again to continue.`);
  if (error instanceof StartOver)
    return new CommandError(
      'The file changed during the upload. Send it again once nothing is writing to it.',
    );
  if (isToolError(error)) return new CommandError(`${error.message} ${error.diagnostics.nextStep}`);
  return codeOf(error)
    ? new CommandError(`${messageOf(error)}. Check the path, and that there is room.`)
    : error;
}

interface RemoteFile {
  target: Target;
  name: string;
  size: number;
  sha256: string;
}

export async function getFile(
  url: string,
  to = '.',
  { force, ...flags }: ClientFlags & { force?: boolean } = {},
): Promise<{ path: string; size: number; sha256: string }> {
  return retryTransfer(flags, async (link) => {
    const remote = await headFile(parseTarget(url), link);
    const folder = /[/\\]$/.test(to) || (await unlessMissing(stat(to)))?.isDirectory();
    const path = folder ? join(to, remote.name) : to;
    const there = await unlessMissing(stat(path));
    if (there && !(force && there.isFile()))
      throw new CommandError(
        `${path} exists. Name another path${there.isFile() ? ', or pass --force' : ''}.`,
      );

    const partPath = `${path}.part`;
    const fetchOnce = (): Promise<boolean> =>
      withFile(partPath, constants.O_RDWR | constants.O_CREAT, (handle) =>
        fetchRest(handle, remote, link),
      );
    // Twice, since the .part file that was already there may be the start of another file.
    if (!(await fetchOnce()) && !(await fetchOnce())) {
      await rm(partPath);
      throw new CommandError(
        'What arrived has the wrong SHA-256, and was not kept. Check any proxy on the way.',
      );
    }
    await rename(partPath, path);
    return { path, size: remote.size, sha256: remote.sha256 };
  });
}

async function headFile(target: Target, { http, signal }: LinkContext): Promise<RemoteFile> {
  const reply = await http.send(target, { method: 'HEAD', headers: {}, signal });
  reply.close();
  if (reply.status >= 500) throw statusFailure(reply.status, reply.headers, reply.host);
  const [, sha256] = /^"([\da-f]{64})"$/.exec(reply.headers.etag ?? '') ?? [];
  if (reply.status !== 200 || !sha256) throw notAFileLink(reply);
  const name = safeName(suggestedName(reply.headers) ?? '');
  return { target, name, size: Number(reply.headers['content-length']), sha256 };
}

/** Appends what the file lacks. If the hash is then wrong, empties it and returns false. */
async function fetchRest(
  handle: FileHandle,
  { target, size, sha256 }: RemoteFile,
  link: LinkContext,
): Promise<boolean> {
  const hash = createHash('sha256');
  const existingSize = (await handle.stat()).size;
  let done = 0;
  for await (const block of blocksOf(handle, { start: 0, end: existingSize })) {
    hash.update(block);
    link.show((done += block.length), existingSize, 'Checking what is here');
  }
  if (existingSize < size) {
    const headers: Record<string, string> =
      existingSize > 0 ? { range: `bytes=${existingSize}-` } : {};
    const reply = await link.http.send(target, { method: 'GET', headers, signal: link.signal });
    try {
      if (reply.status >= 500) throw statusFailure(reply.status, reply.headers, reply.host);
      if (reply.status >= 300) throw notAFileLink(reply);
      await writeBehind(reply.body(), existingSize, async (bytes, { start, end }) => {
        const written = writeFully(handle, bytes, start);
        hash.update(bytes);
        await written;
        link.show(end, size);
      });
    } finally {
      reply.close();
    }
  }
  const right = hash.digest('hex') === sha256;
  await (right ? handle.datasync() : handle.truncate());
  return right;
}

function notAFileLink({ status }: Reply): CommandError {
  return new CommandError(
    `That link serves no stored file (status ${status}). It may have expired; use the file's id.`,
  );
}

/** Saved on this machine during an upload, so that running the command again continues it. */
const SAVED_UPLOAD = z.object({ file: z.string(), url: z.string(), sha256: z.string() });
type SavedUpload = z.infer<typeof SAVED_UPLOAD>;

interface LocalFile {
  handle: FileHandle;
  entry: Entry;
}

export function putFile(
  path: string,
  flags: ClientFlags & { name?: string },
): Promise<Omit<StoredFile, 'url'>> {
  const { name = basename(resolve(path)) } = flags;
  const { url, socket, token } = addressOf(flags);
  const connection = connect(flags);
  // An upload belongs to the owner who began it, so another token must not continue it.
  const identity = `${socket ?? url.href} ${token}`;
  return retryTransfer(flags, async (link) => {
    const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      if (!(await handle.stat()).isFile())
        throw new CommandError(`${path} is not a regular file. Pack a directory with tar first.`);
      const source = {
        handle,
        entry: { ...entryOf(path, await handle.stat({ bigint: true })), name },
      };
      const statePath = join(
        userDirectory('state'),
        'uploads',
        digest(identity, resolve(path), name, source.entry.version!),
      );
      const { file, sha256 } = await resumeOrCreate(connection, source, statePath, link);
      await rm(statePath, { force: true });
      return { file, name: safeName(name), size: source.entry.size!, sha256 };
    } finally {
      await handle.close();
    }
  });
}

async function resumeOrCreate(
  connection: Connection,
  source: LocalFile,
  statePath: string,
  link: LinkContext,
): Promise<SavedUpload> {
  const { name, size } = source.entry;
  const earlier = await readFile(statePath, 'utf8')
    .then((text) => SAVED_UPLOAD.parse(JSON.parse(text)))
    .catch(() => undefined);
  try {
    if (earlier) return await send(source, earlier, link);
  } catch (error) {
    // That upload has expired or been refused, so a new one is made.
    if (!isToolError(error)) throw error;
  }
  const sha256 = sha256In(await checksumsOf(blocksFrom(0, source, link, 'Hashing'), ['sha256']))!;
  const { file, url } = await connection.callQuick<SavedUpload>('create_upload', {
    name,
    size,
    sha256,
  });
  await mkdir(dirname(statePath), { recursive: true, mode: 0o700 });
  await writeFile(statePath, JSON.stringify({ file, url, sha256 }), { mode: 0o600 });
  return send(source, { file, url, sha256 }, link);
}

async function send(
  source: LocalFile,
  upload: SavedUpload,
  link: LinkContext,
): Promise<SavedUpload> {
  const { entry } = source;
  const tus = new Tus({ clientFor: () => link.http }, upload.url);
  const options = { source: entry, algorithms: [], approve: () => Promise.resolve() };
  // The link is itself a tus upload, so it is always resumed. Only an empty file needs the POST.
  // One PATCH: the front end keeps what arrives of it, and need not join pieces at the end.
  const saved = entry.size ? { url: upload.url, patchSize: entry.size } : undefined;
  const writer = (await tus.begin('', options, saved)) ?? (await tus.begin('', options))!;
  for (let at = prefixOf(writer.written); at < entry.size!; at = prefixOf(writer.written))
    await writer.write(blocksFrom(at, source, link), at);
  return upload;
}

async function* blocksFrom(
  start: number,
  { handle, entry }: LocalFile,
  link: LinkContext,
  message?: string,
): AsyncGenerator<Buffer> {
  let done = start;
  for await (const block of readOpenFile(handle, entry, { start, end: entry.size! })) {
    yield block;
    link.show((done += block.length), entry.size!, message);
  }
}
