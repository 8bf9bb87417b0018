import { ignore } from '../../base/errors.js';
import { newId } from '../../base/id.js';
import { prefixOf } from '../../files/blobs/ranges.js';
import { type FileDeps, resumeDraft, startDraft } from '../../files/draft.js';
import { granted, refusalError, wrongSize } from '../../files/file-errors.js';
import type { FileService } from '../../files/file-service.js';
import type { UploadOptions, UploadProgress } from '../../files/records.js';
import type { Draft } from '../../tool/files.js';

/** How much of a resumable upload a crash of the front end can lose. */
const SLICE_BYTES = 32 * 1024 * 1024;
const SLICE_TIME = 30_000;
const HOLD = 15_000;

/** The upload is finished, stands at another offset, or has been taken over by a later request. */
export class Conflict extends Error {}

/** All of the upload has arrived, and another request is making a file of it. */
export class Busy extends Error {}

/** One request's hold on an upload that `create_upload` announced. */
export class IncomingUpload {
  readonly #deps: FileDeps;

  private constructor(
    private readonly files: FileService,
    private readonly file: string,
    private readonly actor: { owner: string; writer: string },
    private readonly options: UploadOptions,
    private progress: UploadProgress,
  ) {
    this.#deps = { store: files.store, catalog: files.records.catalog(actor) };
  }

  /** Takes the upload over where it stands, which must be `at`; or, without that, from zero. */
  static async take(
    files: FileService,
    file: string,
    { at, metadata }: { at?: number; metadata?: string } = {},
  ): Promise<IncomingUpload> {
    const writer = newId();
    const upload = await files.records.upload(file, { writer, at, metadata });
    if (!upload) throw refusalError({ refused: 'not_found' });
    if (upload.finished) throw new Conflict('This upload is finished, and its file cannot change.');
    if (upload.busy) throw new Busy('This upload is being finished. Ask again shortly.');
    const { owner, options, progress } = upload;
    if (progress.offset !== (at ?? 0))
      throw new Conflict(`This upload stands at offset ${progress.offset}.`);
    const length = progress.length ?? options.size;
    return new IncomingUpload(files, file, { owner, writer }, options, { ...progress, length });
  }

  get length(): number | undefined {
    return this.progress.length;
  }

  get url(): string {
    return this.options.url;
  }

  /** Refuses, before any byte is sent, a length that differs from an earlier one or has no room. */
  async declare(length: number): Promise<void> {
    if (length !== (this.length ?? length)) throw wrongSize(this.length!, length);
    if (length < this.progress.offset) throw wrongSize(length, 'more');
    granted(await this.#deps.catalog.reserve(this.file, length, length));
    await this.#save({ ...this.progress, length });
  }

  /** Takes all of the file, or none. */
  async whole(body: AsyncIterable<Uint8Array>): Promise<void> {
    const draft = await this.#draft();
    await draft.write(body);
    await this.#commit(draft);
  }

  /** Keeps whatever arrives, even if the body is cut. Returns the new offset. */
  async more(body: AsyncIterator<Uint8Array>): Promise<number> {
    const draft = await this.#draft();
    const room = (): number => (this.length ?? Infinity) - prefixOf(draft.written);
    let ended = false;
    let cut: { error: unknown } | undefined;

    async function* slice(): AsyncGenerator<Uint8Array> {
      const until = performance.now() + SLICE_TIME;
      for (let bytes = 0; bytes < SLICE_BYTES && performance.now() < until;) {
        const next = await body.next().catch((error: unknown) => void (cut = { error }));
        if (!next || next.done) return void (ended = true);
        bytes += next.value.length;
        yield next.value;
      }
    }

    while (!ended) {
      await draft.write(slice());
      if (room() < 0) throw wrongSize(this.length!, 'more');
      // The last offset is never recorded but by the commit, or a client could see an upload
      // that is complete and has no file.
      if (room() > 0) {
        await this.#save({
          ...this.progress,
          offset: prefixOf(draft.written),
          mark: await draft.sync(),
        });
      }
    }
    if (room() === 0) await this.#commit(draft);
    if (cut) throw cut.error;
    return prefixOf(draft.written);
  }

  /**
   * Joining and hashing a large file can outlast the client's timeout. If its next request took
   * over, that work would start again, for ever; so the upload is held for as long as it takes.
   */
  async #commit(draft: Draft): Promise<void> {
    const hold = (holdFor?: number): Promise<unknown> =>
      this.files.records.received(this.actor, this.file, this.progress, holdFor).catch(ignore);
    await hold(HOLD);
    const renewal = setInterval(() => void hold(HOLD), HOLD / 3);
    try {
      await draft.commit(this.options).finally(() => clearInterval(renewal));
    } catch (error) {
      await hold();
      throw error;
    }
  }

  async #draft(): Promise<Draft> {
    const { mark, length } = this.progress;
    if (!mark) {
      const room = granted(await this.#deps.catalog.reserve(this.file, 0, 0));
      return startDraft(this.#deps, this.file, room, length);
    }
    const draft = await resumeDraft(this.#deps, mark);
    if (draft) return draft;
    await this.#save({ offset: 0, length });
    throw new Conflict('What had arrived is lost. This upload stands at offset 0.');
  }

  async #save(progress: UploadProgress): Promise<void> {
    granted(await this.files.records.received(this.actor, this.file, progress));
    this.progress = progress;
  }
}
