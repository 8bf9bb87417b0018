import type { BigIntStats } from 'node:fs';
import { mkdir, realpath, stat } from 'node:fs/promises';
import { isAbsolute, posix, relative, resolve, sep } from 'node:path';
import { codeOf, ignore } from '../../../../src/base/errors.js';
import { isDiskFull } from '../../../../src/files/file-errors.js';
import type { ToolError } from '../../../../src/index.js';
import { failure } from '../../failures.js';
import { isSameFile, lstat } from './system.js';

export type RootKind = 'upload' | 'download';

/**
 * A directory that the operator has opened to transfers. It keeps paths under it, away from
 * symbolic links, and out of Longhaul's own data. A path here is from the root.
 */
export class Root {
  /** Whether each folder that has been looked at is there, as a real one. */
  readonly #folders = new Map<string, Promise<boolean>>([['.', Promise.resolve(true)]]);
  readonly #made = new Map<string, Promise<void>>([['.', Promise.resolve()]]);
  /** The folders whose entries have changed since they were last synced. */
  readonly unsynced = new Set<string>();

  private constructor(
    readonly kind: RootKind,
    private readonly given: string,
    readonly real: string,
    private readonly hidden: BigIntStats[],
  ) {}

  /** `own` are Longhaul's directories. They are known by their inodes, since a disk may ignore case. */
  static async open(kind: RootKind, given: string | undefined, own: string[]): Promise<Root> {
    if (!given) throw refused(kind, `Paths are off, since no --${kind}-root is set.`);
    const real = await realpath(given).catch(() => Promise.reject(mismatch(kind)));
    const found = await Promise.all(own.map((path) => stat(path, { bigint: true }).catch(ignore)));
    const root = new Root(
      kind,
      given,
      real,
      found.flatMap((one) => one ?? []),
    );
    if (root.hides(await stat(real, { bigint: true }))) throw root.#inOwnData();
    return root;
  }

  /** Touches no disk, so that its error reveals nothing about paths outside. */
  pathOf(address: string): string {
    const named = resolve(this.given, address);
    const inner = [resolve(this.given), this.real]
      .map((root) => relative(root, named))
      .find((path) => path.split(sep)[0] !== '..' && !isAbsolute(path));
    if (inner === undefined || address.includes('\0'))
      throw refused(this.kind, `That path is not under the ${this.kind} root.`);
    return inner.replaceAll(sep, '/');
  }

  resolve(path: string): string {
    return this.real === sep ? sep + path : this.real + sep + path;
  }

  hides(stats: BigIntStats): boolean {
    return this.hidden.some((own) => isSameFile(own, stats));
  }

  /** What is at a path, unless that is or leads through a link. */
  async look(path: string): Promise<BigIntStats | undefined> {
    return (await this.#isThere(posix.dirname(path))) ? this.#look(path) : undefined;
  }

  /** One level at a time, so that each is seen not to be a link. */
  make(folder: string): Promise<void> {
    const make = async (): Promise<void> => {
      await this.make(posix.dirname(folder));
      try {
        await mkdir(this.resolve(folder));
        this.unsynced.add(posix.dirname(folder));
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') throw error;
        await this.#look(folder);
      }
      this.#folders.set(folder, Promise.resolve(true));
    };
    if (!this.#made.has(folder)) this.#made.set(folder, make());
    return this.#made.get(folder)!;
  }

  refuse(path: string, why: string): ToolError {
    return refused(this.kind, `${JSON.stringify(path.slice(-200))} ${why}.`);
  }

  /** Says what an error of the file system means here. */
  readonly explain = (error: unknown): never => {
    const [code, { kind }] = [String(codeOf(error)), this];
    if (!/^E[A-Z]+$/.test(code) || (error as Error).name === 'NetworkError') throw error;
    if (kind === 'upload') throw unreadable(code);
    if (isDiskFull(error)) {
      const message = 'The disk of the download root has no room for this file.';
      throw failure('disk_full', message, 'Free some space there, then try again.');
    }
    if (/^E(ACCES|PERM|ROFS)$/.test(code)) {
      const message = `The worker cannot write there (${code}).`;
      throw failure('not_writable', message, "Ask the operator to check the folder's permissions.");
    }
    const ofPath = /^E(NOTDIR|ISDIR|NAMETOOLONG|LOOP|XDEV|ILSEQ|INVAL)$/.test(code);
    throw ofPath ? refused(kind, `That path cannot be written (${code}).`) : error;
  };

  /** From the top down, so that nothing is remembered of what is under a missing folder. */
  async #isThere(folder: string): Promise<boolean> {
    if (this.#folders.has(folder)) return this.#folders.get(folder)!;
    for (const { index } of `${folder}/`.matchAll(/\//g)) {
      const level = folder.slice(0, index);
      if (!this.#folders.has(level)) this.#folders.set(level, this.#look(level).then(Boolean));
      if (!(await this.#folders.get(level))) return false;
    }
    return true;
  }

  async #look(path: string): Promise<BigIntStats | undefined> {
    const found = await lstat(this.resolve(path));
    if (found?.isSymbolicLink()) throw this.refuse(path, 'is a symbolic link');
    if (found && this.hides(found)) throw this.#inOwnData();
    return found;
  }

  #inOwnData(): ToolError {
    return refused(this.kind, "That path is in Longhaul's own data.");
  }
}

export function refused(kind: RootKind, message: string): ToolError {
  const other = kind === 'upload' ? ', or send the file with create_upload' : '';
  return failure(
    'path_not_allowed',
    message,
    `Name a path under the operator's --${kind}-root${other}.`,
  );
}

export function unreadable(code: string): ToolError {
  if (code !== 'ENOENT' && code !== 'ENOTDIR') {
    const message = `The worker cannot read that path (${code}).`;
    return failure('unreadable', message, 'Check the path and its permissions.');
  }
  const nextStep = 'Check the path. It is relative to the upload root.';
  return failure('not_found', 'There is no such file under the upload root.', nextStep);
}

export function mismatch(kind: RootKind): ToolError {
  return failure(
    'store_mismatch',
    `A worker does not see the ${kind} root, or not the one that the others do.`,
    `Ask the operator to mount one folder as --${kind}-root on every worker of the pool.`,
  );
}
