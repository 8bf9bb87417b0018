import { ignore } from '../../../src/base/errors.js';
import { free } from '../../../src/base/net/wide-reads.js';
import {
  type Content,
  type Entry,
  type Note,
  type Place,
  StartOver,
  type WriteOptions,
} from '../backends/backend.js';
import { algorithmsFor, type Checksum, checksumsOf, verify } from '../checksum.js';
import { failure, kindOf } from '../failures.js';
import { countBytes } from './bandwidth.js';
import { fillWriter } from './fill-writer.js';
import type { Job, PartialCopy } from './job.js';
import { checksumsAt, read, readSmall, SMALL } from './read.js';
import type { State } from './state.js';

/** The fetched file equals the existing one. */
export class Unneeded extends Error {}

/** Where a file goes, and the file that it replaces. */
interface Target {
  to: Place;
  replaces?: Entry;
  isNeeded(found: Checksum[]): Promise<boolean>;
}

/** The copy, and what the source said of itself. */
interface Copied {
  file: Entry;
  source: Entry;
}

/** Moves one file's bytes, checks them and publishes them. */
export class Transfer {
  constructor(
    private readonly job: Job,
    private readonly state: State,
  ) {}

  /** The first request for the file. */
  async open(unless?: string): Promise<Content> {
    const { source, path, refusePages } = this.job;
    const { noRanges, raw } = this.state.value;
    const checked = !!source.checksums?.length || source.size !== undefined;
    const content = await read(this.job, this.job.from, {
      range:
        noRanges || (source.size ?? Infinity) <= SMALL ? undefined : { start: 0, end: Infinity },
      refusePages: checked ? undefined : refusePages,
      savedAs: path,
      unless,
      raw,
      checked,
    });
    this.state.report(0, content.entry.size);
    return content;
  }

  /** `first` is the open file, if deciding took that. It is not thrown away: some links work only once. */
  async run(target: Target, first?: Content): Promise<Copied> {
    let content = first;
    try {
      const copied = (await this.#resume(target)) ?? (await this.#onServer(target));
      if (copied) return copied;
      content ??= await this.open();
      const source = this.#expected(content.entry);
      if (source.size !== undefined) this.#checkSize(source.size);
      const report = (done: number): void => this.state.report(done, source.size);
      const small = target.to.backend.put && (await readSmall(this.job, content, report));
      if (small)
        return { file: await this.#put(target, source, small).finally(() => free(small)), source };
      if (await this.state.inherit(source.size ?? Infinity)) {
        content.close();
        return await this.run(target);
      }

      const verifiable = source.version !== undefined || source.checksums!.length > 0;
      const resumable = verifiable && content.ranges !== 'no' && !this.state.value.noRanges;
      const partial = {
        key: this.state.key,
        path: target.to.path,
        source,
        resumable,
        saved: undefined,
        bytes: 0,
      };
      return (await this.#write(target, partial, content))!;
    } catch (error) {
      if (!/^(checksum|size)_mismatch$/.test(kindOf(error) ?? '')) throw error;
      if (content?.entry.hints?.decoded) throw new StartOver('decoded');
      // The cause may be a bad join rather than a wrong checksum.
      throw this.state.value.partial?.doubtful ? new StartOver('bad_ranges') : error;
    } finally {
      content?.close();
    }
  }

  async #resume(target: Target): Promise<Copied | undefined> {
    const { partial } = this.state.value;
    const usable = partial && (partial.resumable || partial.bytes === partial.source.size);
    const copied = usable
      ? await this.#write(target, { ...structuredClone(partial), key: this.state.key })
      : undefined;
    if (!copied) await this.state.discard();
    return copied;
  }

  /** No bytes pass through the worker, so none can be hashed. */
  async #onServer(target: Target): Promise<Copied | undefined> {
    const { from, source: listed, single } = this.job;
    const { backend, path } = target.to;
    if (single || listed.checksums?.length || !backend.copiesFrom?.(from.backend)) return undefined;
    const source = await from.backend.stat(from.path);
    if (!source?.stamp) return undefined;
    this.#checkSize(source.size!);
    const partial = { key: '', path, source, resumable: false, bytes: 0 };
    const save = (saved: unknown): Promise<void> =>
      this.state.save({ partial: { ...partial, saved } });
    const options = this.#options(target, source, () => Promise.resolve([]));
    const file = await backend.copy!({ ...from, save }, path, options);
    if (!file) return void (await this.state.discard());
    return { file: await this.#published(target, file, source, []), source };
  }

  async #put(target: Target, source: Entry, bytes: Buffer): Promise<Entry> {
    const { backend, path } = target.to;
    const found = await checksumsOf([bytes], algorithmsFor(source.checksums), bytes.length);
    await this.#check(target, source, bytes.length, found);
    const options = this.#options(target, source, () => Promise.resolve(found), found);
    const file = await backend.put!(path, bytes, options);
    if (backend.host) countBytes('upload', bytes.length);
    return this.#published(target, file, source, found);
  }

  /** Without `first`, it goes on from the partial copy. `undefined` if that is lost. */
  async #write(target: Target, partial: PartialCopy, first?: Content): Promise<Copied | undefined> {
    const { from, signal } = this.job;
    const { backend, path } = target.to;
    const { source } = partial;
    const algorithms = algorithmsFor(source.checksums);
    // A local source is hashed in a separate read, so that its parts can be sent in any order.
    const hashesSource = !from.backend.host && !!backend.host;
    const stop = new AbortController();
    let hashing: Promise<Checksum[]> | undefined;
    let found: Checksum[] = [];
    const options = this.#options(target, source, async (file) => {
      found = (await hashing) ?? file.checksums!;
      await this.#check(target, source, file.size!, found);
      return found;
    });
    const writer = await backend.begin!(
      path,
      { ...options, algorithms: hashesSource ? [] : algorithms },
      partial.saved,
    );
    if (!writer) return undefined;
    try {
      hashing = hashesSource
        ? checksumsAt({ signal: AbortSignal.any([signal, stop.signal]) }, from, source, algorithms)
        : undefined;
      hashing?.catch(ignore);
      await fillWriter(this.job, this.state, writer, partial, first);
      const file = await writer.commit();
      return { file: await this.#published(target, file, source, found), source };
    } finally {
      stop.abort();
      await writer.close?.();
    }
  }

  /** `check` gives the file's checksums, or throws if it is not to be published. */
  #options(
    { to, replaces }: Target,
    source: Entry,
    check: (file: Entry) => Promise<Checksum[]>,
    checksums = source.checksums,
  ): WriteOptions {
    const { notes, pace } = this.job;
    const approve = async (file: Entry): Promise<void> => {
      const found = await check(file);
      // The note comes first, so that no crash makes Longhaul's own copy look foreign.
      if (file.stamp && !to.backend.keepsNotes)
        await notes.add(file, this.#note(source, found, replaces));
      await this.job.confirm();
    };
    return {
      source,
      replaces,
      approve,
      pace,
      algorithms: [],
      note: this.#note(source, checksums ?? [], replaces),
    };
  }

  async #published(
    target: Target,
    file: Entry,
    source: Entry,
    checksums: Checksum[],
  ): Promise<Entry> {
    if (this.job.to.backend.keepsNotes)
      await this.job.notes.add(file, this.#note(source, checksums, target.replaces));
    await this.state.forget();
    return Object.assign(file, { checksums });
  }

  #note({ version }: Entry, checksums: Checksum[], replaces: Entry | undefined): Note {
    const { task, source } = this.job;
    // S3 takes 2 KB of metadata.
    return {
      task,
      source: source.id,
      version: version && version.length <= 256 ? version : undefined,
      checksums,
      replaces: replaces?.stamp,
    };
  }

  async #check(target: Target, source: Entry, size: number, found: Checksum[]): Promise<void> {
    this.#checkSize(size);
    verify(source.checksums ?? [], found);
    if (!(await target.isNeeded(found))) throw new Unneeded();
    if (!source.mayBeCut || !target.replaces) return;
    const message =
      'The origin gave no length, and a second request did not confirm that the file is whole, so it replaced nothing.';
    throw failure('unconfirmed', message, 'Pass its checksum, or choose another path.');
  }

  /** A size that was listed with a version is not binding: the file may have a newer version. */
  #checkSize(size: number): void {
    const { size: listed = size, version } = this.job.source;
    if (size === listed || version !== undefined) return;
    const message = `The file has ${size} bytes, and was listed with ${listed}. It was not kept.`;
    throw failure(
      'size_mismatch',
      message,
      'If the source has changed since it was listed, copy it again.',
    );
  }

  /** Adds to the source's own entry what the caller has said of it. */
  #expected(entry: Entry): Entry {
    const { source, contentType } = this.job;
    entry.checksums = [...new Set([...(source.checksums ?? []), ...(entry.checksums ?? [])])];
    if (contentType)
      entry.attributes = { ...entry.attributes, headers: { 'content-type': contentType } };
    return entry;
  }
}
