import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { ignore } from '../../../../src/base/errors.js';
import { newId } from '../../../../src/base/id.js';
import { ToolError } from '../../../../src/index.js';
import { foldCase, OWN_FOLDER, STALE } from '../../address.js';
import { type Checksum, createHasher } from '../../checksum.js';
import { failure, kindOf, TransientError } from '../../failures.js';
import {
  type Backend,
  type Content,
  type Entry,
  type ListOptions,
  Occupied,
  type Page,
  type ReadOptions,
  type WriteOptions,
  type Writer,
} from '../backend.js';
import type { Daemon } from './daemon.js';
import { ROOT } from './program.js';
import { entryOf, itemAt, readFile } from './read.js';
import { Upload } from './upload.js';
import { itemsIn, walk } from './walk.js';

interface RcloneTask {
  taskId: string;
  /** The folder that it writes under. */
  folder: string;
  signal: AbortSignal;
  /** The remote's rclone, which is started if need be. */
  daemon(this: void): Promise<Daemon>;
}

/** The files of a remote that rclone reaches. One is written under a temporary name, and then moved. */
export class Rclone implements Backend {
  readonly host: string;
  readonly #own: string;

  constructor(
    private readonly name: string,
    private readonly task: RcloneTask,
  ) {
    this.host = `${name}:`;
    this.#own = task.folder + OWN_FOLDER;
  }

  locate(path: string): string {
    return `rclone://${this.name}/${path}`;
  }

  /** To tell a folder from nothing takes a listing, so that is done only for the folder of notes. */
  async stat(path: string): Promise<Entry | undefined> {
    const filesOnly = !path.endsWith(`${OWN_FOLDER}/notes`);
    const item = await itemAt(await this.#daemonFor(path), path, filesOnly, this.task.signal);
    if (item?.IsDir) throw refused('is a folder');
    return item && entryOf(path, item.Size, item.ModTime);
  }

  async *list(path: string, options: ListOptions = {}): AsyncGenerator<Page> {
    yield* walk(await this.#daemonFor(path), path, options, this.task.signal);
  }

  async read(path: string, options: ReadOptions = {}): Promise<Content> {
    const signal = options.signal ?? this.task.signal;
    return readFile(await this.#daemonFor(path), path, { ...options, signal });
  }

  async prepare(): Promise<void> {
    await this.#call('mkdir', this.#own);
  }

  async folding(): Promise<(path: string) => string> {
    const { ignoresCase } = await this.task.daemon();
    return (path) => (ignoresCase ? foldCase(path) : path);
  }

  async put(path: string, bytes: Buffer, options: WriteOptions): Promise<Entry> {
    const writer = (await this.begin(path, { ...options, algorithms: [] }))!;
    try {
      await writer.write(Readable.from([bytes]), 0);
      return await writer.commit();
    } finally {
      await writer.close!();
    }
  }

  /** rclone cannot add to a file, so one that an earlier attempt began is lost. */
  async begin(path: string, options: WriteOptions, saved?: unknown): Promise<Writer | undefined> {
    if (saved) return undefined;
    const { algorithms, source, pace } = options;
    const hashers = await Promise.all(algorithms.map((name) => createHasher(name, source.size)));
    const temporary = `${this.#own}/${this.task.taskId}.${newId()}.part`;
    const daemon = await this.#daemonFor(path);
    const upload = new Upload(daemon, temporary, this.task.signal, pace);
    let published: Entry | undefined;
    return {
      get written() {
        return upload.size > 0 ? [{ start: 0, end: upload.size }] : [];
      },
      window: { pieces: 1, size: Infinity },
      rereads: true,
      async write(chunks) {
        for await (const chunk of chunks) {
          for (const hasher of hashers) hasher.update(chunk);
          await upload.write(chunk);
        }
      },
      // It has nothing to go on from, but the next attempt must notice if the source has changed.
      save: () => Promise.resolve({}),
      commit: async () => {
        await upload.finish();
        const checksums = hashers.map((one, at) => `${algorithms[at]}:${one.digest('hex')}`);
        return (published = await this.#publish(temporary, upload.size, checksums, path, options));
      },
      async close() {
        if (published) return;
        await upload.abort();
        await daemon.call('deletefile', { remote: temporary }).catch(ignore);
      },
    };
  }

  async remove(path: string, expected?: Entry): Promise<void> {
    const found = await this.stat(path);
    if (found && expected && found.stamp !== expected.stamp) throw new Occupied();
    if (found) await this.#call('deletefile', path).catch(unlessMissing);
    if (path.startsWith(this.#own)) return;
    // rclone removes no folder that has anything in it.
    let folder = posix.dirname(path);
    while (folder !== '.' && folder.length > this.task.folder.length) {
      if (!(await this.#call('rmdir', folder).then(() => true, isMissing))) return;
      folder = posix.dirname(folder);
    }
  }

  async tidy(): Promise<void> {
    const items = await itemsIn(await this.#daemonFor(this.#own), this.#own).catch(unlessMissing);
    for (const { Name, ModTime } of items ?? []) {
      const stale = Date.parse(ModTime) < Date.now() - STALE;
      if (Name.endsWith('.part') && (stale || Name.startsWith(`${this.task.taskId}.`)))
        await this.#call('deletefile', `${this.#own}/${Name}`).catch(unlessMissing);
    }
  }

  async #publish(
    temporary: string,
    size: number,
    checksums: Checksum[],
    path: string,
    { replaces, approve }: WriteOptions,
  ): Promise<Entry> {
    const written = await this.stat(temporary);
    if (written?.size !== size)
      throw new TransientError(
        'bad_reply',
        `The remote "${this.name}" did not keep all the bytes.`,
      );
    await approve({ ...written, path, checksums });
    // rclone has no move that depends on what is there, so a last look must do.
    if ((await this.stat(path))?.stamp !== replaces?.stamp) throw new Occupied();
    await this.#move(temporary, path);
    const moved = { ...((await this.stat(path)) ?? written), path, checksums };
    // Some services give a file a new time when it is moved, and its note must name that stamp.
    if (moved.stamp !== written.stamp && moved.size === size) await approve(moved);
    return moved;
  }

  async #move(from: string, to: string): Promise<void> {
    const daemon = await this.task.daemon();
    // If it looks, rclone deletes the old file first. Some services would otherwise keep both.
    const NoCheckDest = /^(sftp|local)$/.test(daemon.configuration.type);
    const names = { srcFs: ROOT, srcRemote: from, dstFs: ROOT, dstRemote: to };
    try {
      await this.#call('movefile', to, { ...names, _config: { NoCheckDest } });
    } catch (error) {
      // An SFTP server says only that it has failed.
      if (error instanceof ToolError) throw error;
      throw (await itemAt(daemon, to, false).catch(ignore))?.IsDir ? refused('is a folder') : error;
    }
  }

  async #call(operation: string, path: string, more?: object): Promise<unknown> {
    const daemon = await this.#daemonFor(path);
    return daemon.call(operation, { remote: path, ...more }, this.task.signal);
  }

  #daemonFor(path: string): Promise<Daemon> {
    return leavesRoot(path)
      ? Promise.reject(refused('could lead out of the remote'))
      : this.task.daemon();
  }
}

/** rclone reads `．` and `／` in a name as `.` and `/`, and `‛` as a quote. */
export function leavesRoot(path: string): boolean {
  const plain = path.replaceAll('‛', '').normalize('NFKC');
  return !path.isWellFormed() || /^[/\\]|(^|[/\\])\.\.([/\\]|$)/.test(plain);
}

function refused(why: string): ToolError {
  return failure('path_not_allowed', `That path ${why}.`, 'Choose another path.');
}

function isMissing(error: unknown): boolean {
  return kindOf(error) === 'not_found';
}

function unlessMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}
