import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import { ignore } from '../../base/errors.js';
import { mediaTypeOf, UNKNOWN_TYPE } from '../../base/media-type.js';
import { CODES, RpcError } from '../../base/net/json-rpc.js';
import { formatSize } from '../../base/quantity.js';
import { describe } from '../../files/draft.js';
import { type FileRecord, isRefused } from '../../files/file-catalog.js';
import { bytesMissing } from '../../files/file-errors.js';
import type { FileService } from '../../files/file-service.js';
import { fileIdIn } from '../../files/resource-link.js';
import { LIMITS } from '../../task/limits.js';
import { baseUrlForTask, type Caller } from './caller.js';

/** A smaller file takes about as much memory as its reader's connection does. */
const LARGE_BYTES = 64 * 1024;
/** JSON takes six bytes for each of these, and text seldom has one. */
// oxlint-disable-next-line no-control-regex
const CONTROL = /[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]/;

type Contents = { mimeType: string } & ({ text: string } | { blob: string });

interface Reader {
  caller: Caller;
  /** Set if its client no longer waits for the reply. */
  abandoned: boolean;
  /** Resolves once the reply no longer takes memory. */
  delivered(): Promise<void>;
}

/** Reads stored files as the contents of MCP resources. */
export class FileContents {
  readonly #lastOfOwner = new Map<string, Promise<void>>();

  constructor(private readonly files: FileService) {}

  /** `undefined` if the file is unknown, expired or another owner's. */
  async read(uri: string, reader: Reader): Promise<Contents | undefined> {
    const { files } = this;
    const { caller } = reader;
    const file = fileIdIn(uri);
    const record = file && (await files.records.catalog({ owner: caller.owner }).use(file));
    if (!record || isRefused(record)) return undefined;
    if (record.size < LARGE_BYTES) return this.#load(record);
    if (record.size <= LIMITS.resourceBytes) return this.#loadInTurn(record, reader);

    const { name, url } = await describe(files.store, files.linked(record, baseUrlForTask(caller)));
    const text = `${name} (${formatSize(record.size)}) is too large to read here. Get it from:\n${url}\n`;
    return { mimeType: 'text/plain', text };
  }

  /** An owner's next file waits until the last has been sent, so slow readers cannot fill the memory. */
  #loadInTurn(record: FileRecord, reader: Reader): Promise<Contents> {
    const { owner } = reader.caller;
    const loaded = Promise.resolve(this.#lastOfOwner.get(owner)).then(() => {
      if (reader.abandoned)
        throw new RpcError(CODES.requestCancelled, 'The request was broken off.');
      return this.#load(record);
    });
    const last: Promise<void> = loaded
      .then(() => reader.delivered(), ignore)
      .then(() => {
        if (this.#lastOfOwner.get(owner) === last) this.#lastOfOwner.delete(owner);
      });
    this.#lastOfOwner.set(owner, last);
    return loaded;
  }

  async #load(record: FileRecord): Promise<Contents> {
    const stream = await this.files.store.read(record, { start: 0, end: record.size });
    if (!stream) throw new RpcError(CODES.internalError, bytesMissing().message);
    const bytes = await buffer(stream);
    const type = mediaTypeOf(record.name);
    const text = isUtf8(bytes) ? bytes.toString() : undefined;
    return text === undefined || CONTROL.test(text)
      ? { mimeType: type ?? UNKNOWN_TYPE, blob: bytes.toString('base64') }
      : { mimeType: type ?? 'text/plain', text };
  }
}
