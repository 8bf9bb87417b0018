import { isId } from '../base/id.js';
import { ToolContractError } from '../tool/errors.js';
import type { Draft, Files } from '../tool/files.js';
import { describe, type FileDeps, removeFile, resumeDraft, startDraft } from './draft.js';
import { bytesMissing, granted, refusalError } from './file-errors.js';
import type { FileRecord } from './file-index.js';
import { markedId } from './store-mark.js';

/** `ctx.files`, over any blob store and any file index. */
export function createFiles(deps: FileDeps): Files {
  const { store, index } = deps;

  async function find(file: string): Promise<FileRecord> {
    if (!isId(file)) throw refusalError({ refused: 'not_found' });
    return granted(await index.use(file));
  }

  async function draft({ size }: { size?: number } = {}): Promise<Draft> {
    if (size !== undefined && !(Number.isSafeInteger(size) && size >= 0)) {
      throw new ToolContractError(`${size} is not the size of a file.`);
    }
    const file = markedId(await index.storeMark());
    const reservation = granted(await index.begin(file, size ?? 0));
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
  };
}

/** `ctx.files` over a store that is opened on first use: most tools never touch one. */
export function lazyFiles(open: () => Promise<FileDeps>): Files {
  let opened: Promise<Files> | undefined;
  const files = (): Promise<Files> => (opened ??= open().then(createFiles));
  return {
    get: async (file) => (await files()).get(file),
    read: async (file, range) => (await files()).read(file, range),
    write: async (name, content, options) => (await files()).write(name, content, options),
    draft: async (options) => (await files()).draft(options),
    resume: async (mark) => (await files()).resume(mark),
    delete: async (file) => (await files()).delete(file),
  };
}
