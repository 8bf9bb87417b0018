import { ignore } from '../../../src/base/errors.js';
import { safeName } from '../../../src/files/file-name.js';
import { ToolError } from '../../../src/index.js';
import {
  type Content,
  type Entry,
  Occupied,
  type Place,
  StartOver,
  under,
} from '../backends/backend.js';
import { algorithmsFor, type Checksum, checksumsOf, sha256In } from '../checksum.js';
import { classified, failure, kindOf } from '../failures.js';
import {
  decide,
  type Decision,
  isEqual,
  knownChecksums,
  mayReplace,
  type Source,
} from './decide.js';
import type { Job } from './job.js';
import { checksumsAt, wasEdited } from './read.js';
import { State } from './state.js';
import { Transfer, Unneeded } from './transfer.js';

/** How often a file is looked at again because something else has taken its path meanwhile. */
const MAX_RACES = 3;

/** What became of a file. `file` is the copy, as far as it is known. */
export interface Outcome {
  status: 'copied' | 'skipped';
  replaced?: true;
  file: Entry;
  sha256?: string;
  /** What the source said of itself, if it was asked. */
  source?: Entry;
}

/** The one way in which a file is copied. Its errors are `classified`. */
export async function copyFile(job: Job): Promise<Outcome & { moved: number }> {
  const state = new State(job);
  for (let races = 0; ;) {
    try {
      const outcome = await new FileCopy(job, state, races > 0).run();
      const { status, file, source } = outcome;
      const size = status === 'copied' && !job.dryRun ? (file.size ?? source?.size ?? 0) : 0;
      const moved = state.moved(size);
      await state.discard();
      return { ...outcome, moved };
    } catch (thrown) {
      job.signal.throwIfAborted();
      if (thrown instanceof Occupied && ++races < MAX_RACES) continue;
      if (thrown instanceof StartOver) {
        await state.startOver(thrown.why);
        continue;
      }
      const error = thrown instanceof Occupied ? conflict() : classified(thrown);
      // Credentials can be renewed. What cannot be removed now is left to the task's cleanup.
      if (error instanceof ToolError && !/^(unauthorized|forbidden)$/.test(kindOf(error)!))
        await state.discard().catch(ignore);
      throw error;
    }
  }
}

export function conflict(): ToolError {
  return failure(
    'conflict',
    'A different file is at that path, which Longhaul did not write for you, or which has been changed since. It was left as it is.',
    'Choose another path, or move that file away. Only if its owner agrees to lose it, pass overwrite: "changed".',
  );
}

/** One try at a file. It gathers evidence, cheapest first, until `decide` has an answer, and acts on that. */
class FileCopy {
  readonly #transfer: Transfer;
  readonly #source: Source;
  #content?: Content;
  #to!: Place;
  #existing?: Entry;

  constructor(
    private readonly job: Job,
    private readonly state: State,
    private readonly raced: boolean,
  ) {
    this.#source = { ...job.source };
    this.#transfer = new Transfer(job, state);
  }

  async run(): Promise<Outcome> {
    const { job, state } = this;
    try {
      await state.inherit(job.single ? Infinity : (job.source.size ?? 0));
      const { partial } = state.value;
      this.#to = partial
        ? { ...job.to, path: partial.path }
        : under(job.to, job.path ?? safeName((await this.#open()).entry.name ?? ''));
      const existing = (this.#existing = await this.#look());

      let decision = this.#decide();
      if (job.verify && existing && decision !== 'done' && job.overwrite !== 'always')
        decision = await this.#verify(existing);
      if (decision === 'compare' && this.#source.checksums?.length)
        decision = await this.#hashCopy();
      if (decision === 'compare' && !partial && !this.#source.version) {
        await this.#open();
        decision = this.#decide();
      }
      const asOwn = job.overwrite === 'own' && /^(copy|compare)$/.test(decision);
      if (asOwn && existing?.note?.task && (await wasEdited(job, this.#to, existing))) {
        existing.note = undefined;
        decision = this.#source.checksums?.length ? await this.#hashCopy() : this.#decide();
      }
      if (decision === 'compare' && (job.dryRun || !mayReplace(existing!, job.overwrite, job.task)))
        decision = await this.#hashBoth();

      if (decision === 'conflict') throw conflict();
      if (decision === 'skip' || decision === 'done') return await this.#leave(decision);
      return await this.#copy(decision === 'compare');
    } finally {
      this.#content?.close();
    }
  }

  #decide(): Decision {
    return decide(this.#source, this.#existing, this.job.overwrite, this.job.task);
  }

  /** What is at the path, with its note. */
  async #look(): Promise<Entry | undefined> {
    const { existing: planned, overwrite, notes, again } = this.job;
    const { backend, path } = this.#to;
    const lacksNote = planned && !planned.note && backend.keepsNotes;
    if (planned !== undefined && !lacksNote && !this.raced && !again)
      return planned ? { path, ...planned } : undefined;
    const found = await backend.stat(path);
    // Without the right to look, a conditional write shows whether a file is there.
    if (!found?.stamp)
      return this.raced || /^(changed|always)$/.test(overwrite) ? found : undefined;
    if (found.stamp === planned?.stamp) found.note ??= planned.note;
    if (!backend.keepsNotes) found.note ??= await notes.find(found);
    return found;
  }

  /** The request is conditional if the existing file is a copy of a known version of the source. */
  async #open(): Promise<Content> {
    if (this.#content) return this.#content;
    const { note } = this.#existing ?? {};
    const unless =
      note?.source === this.#source.id && this.#decide() === 'compare' ? note.version : undefined;
    const content = (this.#content = await this.#transfer.open(unless));
    const { size = this.#source.size, version } = content.entry;
    Object.assign(this.#source, { size, version });
    return content;
  }

  /** Reads the copy, and the source too unless that has a checksum. A note only says whose the copy is. */
  async #verify(existing: Entry): Promise<Decision> {
    const { job } = this;
    await this.#hashCopy();
    const note = (await wasEdited(job, this.#to, existing)) ? undefined : existing.note;
    existing.note = note && { ...note, version: undefined, checksums: [] };
    const { size = existing.size, checksums } = this.#source;
    if (!checksums?.length && size === existing.size) {
      await this.#hashBoth();
      this.#content!.close();
      this.#content = undefined;
    }
    if (isEqual(this.#source, existing)) return 'skip';
    return mayReplace(existing, job.overwrite, job.task) ? 'copy' : 'conflict';
  }

  async #hashCopy(): Promise<Decision> {
    const existing = this.#existing!;
    existing.checksums = await checksumsAt(
      this.job,
      this.#to,
      existing,
      algorithmsFor(this.#source.checksums),
    );
    return this.#decide();
  }

  async #hashBoth(): Promise<Decision> {
    const { chunks, entry, end } = await this.#open();
    if (end < (entry.size ?? 0)) this.#content!.close();
    const whole =
      end < (entry.size ?? 0)
        ? checksumsAt(this.job, this.job.from, entry, ['sha256'])
        : checksumsOf(chunks, ['sha256']);
    const [checksums] = await Promise.all([whole, this.#copySha256()]);
    this.#source.checksums = checksums;
    return this.#decide();
  }

  async #copySha256(): Promise<string | undefined> {
    const existing = this.#existing!;
    if (!sha256In(knownChecksums(existing)))
      existing.checksums = await checksumsAt(this.job, this.#to, existing, ['sha256']);
    return sha256In(knownChecksums(existing));
  }

  /** Keeps the existing file, and notes any new hash or version so that the next call need not read it. */
  async #leave(decision: 'skip' | 'done'): Promise<Outcome> {
    const { job } = this;
    const file = this.#existing!;
    const { note: before, stamp } = file;
    if (job.single && (job.overwrite !== 'never' || decision === 'done')) await this.#copySha256();
    const checksums = knownChecksums(file);
    const { id: source, version = before?.source === source ? before.version : undefined } =
      this.#source;
    const hasNewFacts = file.checksums !== undefined || version !== before?.version;
    const unindexed = job.to.backend.keepsNotes && before !== job.existing?.note;
    if (
      decision === 'skip' &&
      job.overwrite !== 'never' &&
      !job.dryRun &&
      (hasNewFacts || unindexed)
    )
      await job.notes.add(file, {
        task: before?.task,
        source,
        version,
        checksums,
        replaces: stamp,
      });
    else if (decision === 'done' && unindexed) await job.notes.add(file, before!);
    const replaced = (decision === 'done' && before?.replaces !== undefined) || undefined;
    const status = decision === 'done' ? 'copied' : 'skipped';
    return { status, replaced, file, sha256: sha256In(checksums), source: this.#content?.entry };
  }

  /** With `compare`, the file is fetched, and replaces what is there only if it differs. */
  async #copy(compare: boolean): Promise<Outcome> {
    const { job } = this;
    const existing = this.#existing;
    const replaced = existing?.stamp === undefined ? undefined : true;
    if (job.dryRun)
      return { status: 'copied', replaced, file: { path: this.#to.path, size: this.#source.size } };

    const isNeeded = async (found: Checksum[]): Promise<boolean> => {
      // A copy of Longhaul's own that has no hash was made by the server, and is not worth reading.
      if (!compare || (existing?.note?.task && !sha256In(knownChecksums(existing)))) return true;
      return sha256In(found) !== (await this.#copySha256());
    };
    try {
      const { file, source } = await this.#transfer.run(
        { to: this.#to, replaces: existing, isNeeded },
        this.#content,
      );
      return { status: 'copied', replaced, file, sha256: sha256In(file.checksums), source };
    } catch (error) {
      if (!(error instanceof Unneeded)) throw error;
      return this.#leave('skip');
    }
  }
}
