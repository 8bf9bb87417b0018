import { digest, isId } from '../base/id.js';
import { ToolContractError } from '../tool/errors.js';
import type { Draft, Files } from '../tool/files.js';
import { describe, type FileDeps, removeFile, resumeDraft, startDraft } from './draft.js';
import { bytesMissing, granted, refusalError } from './file-errors.js';
import type { FileRecord, Room } from './file-catalog.js';
import { markedId } from './store-mark.js';

/** What only the built-in tools use of `ctx.files`. */
export interface InternalFiles extends Files {
  /**
   * With `file`, from `idFor`, it begins from zero under that id, in place of any draft of this
   * task. It is refused as `in_use` if the id is of a finished file or of another task's draft.
   */
  draft(options?: { size?: number; file?: string }): Promise<Draft>;
  /** Throws an `AbortReason` unless this attempt still holds its task's lock. */
  confirm(): Promise<void>;
  /** A file id that is the same for the same seed, for every task and owner of this deployment. */
  idFor(seed: string): Promise<string>;
  room(): Promise<Room>;
  /**
   * Keeps JSON for a later task of the same owner, for this task's retention from now. `draft` is
   * kept as long, if it is an unfinished draft of this task. It replaces what was under `key`.
   */
  leave(key: string, state: unknown, draft?: string): Promise<void>;
  /** What was left under `key`, unless another task has taken it. Its draft becomes this task's. */
  take(key: string): Promise<unknown>;
  /** The ISO time until which a file or a draft is kept at least. */
  expiresAt(file: string): Promise<string>;
}

/** `ctx.files`, over any blob store and any file catalog. */
export function createFiles(deps: FileDeps): InternalFiles {
  const { store, catalog } = deps;

  async function find(file: string): Promise<FileRecord> {
    if (!isId(file)) throw refusalError({ refused: 'not_found' });
    return granted(await catalog.use(file));
  }

  async function draft({
    size,
    file: chosen,
  }: { size?: number; file?: string } = {}): Promise<Draft> {
    if (size !== undefined && !(Number.isSafeInteger(size) && size >= 0)) {
      throw new ToolContractError(`${size} is not the size of a file.`);
    }
    if (chosen !== undefined && !isId(chosen)) {
      throw new ToolContractError('A draft was begun under something that is not a file id.');
    }
    const file = chosen ?? markedId(await catalog.storeMark());
    const reservation = granted(await catalog.begin(file, size ?? 0, chosen !== undefined));
    return startDraft(deps, file, reservation, size);
  }

  return {
    draft,
    resume: (mark) => resumeDraft(deps, mark),
    get: async (file) => describe(store, await find(file)),

    async read(file, { start = 0, end = Infinity } = {}) {
      const record = await find(file);
      const stream = await store.read(record, { start, end: Math.min(end, record.size) });
      if (!stream) throw bytesMissing();
      return stream;
    },

    async write(name, content, { path } = {}) {
      const whole = await draft();
      try {
        await whole.write(content);
      } catch (error) {
        await removeFile(deps, whole.file);
        throw error;
      }
      return whole.commit({ name, path });
    },

    async delete(file) {
      if (isId(file)) await removeFile(deps, file);
    },

    confirm: async () => void granted(await catalog.confirm()),
    idFor: async (seed) => markedId(await catalog.storeMark(), digest('file', seed)),
    room: () => catalog.room(),
    leave: async (key, state, file) =>
      void granted(await catalog.leave(key, { state, draft: file })),
    take: async (key) => granted(await catalog.take(key)).state,
    expiresAt: async (file) =>
      new Date(granted(await catalog.expiry(file)).keptUntil).toISOString(),
  };
}

/** `ctx.files` over a store that is opened on first use: most tools never touch one. */
export function lazyFiles(open: () => Promise<FileDeps>): InternalFiles {
  let opened: Promise<InternalFiles> | undefined;
  const files = (): Promise<InternalFiles> => (opened ??= open().then(createFiles));
  return {
    get: async (file) => (await files()).get(file),
    read: async (file, range) => (await files()).read(file, range),
    write: async (name, content, options) => (await files()).write(name, content, options),
    draft: async (options) => (await files()).draft(options),
    resume: async (mark) => (await files()).resume(mark),
    delete: async (file) => (await files()).delete(file),
    confirm: async () => (await files()).confirm(),
    idFor: async (seed) => (await files()).idFor(seed),
    room: async () => (await files()).room(),
    leave: async (key, state, draft) => (await files()).leave(key, state, draft),
    take: async (key) => (await files()).take(key),
    expiresAt: async (file) => (await files()).expiresAt(file),
  };
}
