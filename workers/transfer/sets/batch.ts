import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import { type ResumableContext, RetryLater, ToolError } from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import type { InternalCheckpoint } from '../../../src/tool/context.js';
import { type Place, under } from '../backends/backend.js';
import { paceOf } from '../file/bandwidth.js';
import { copyFile } from '../file/copy-file.js';
import { confirmer, FILE_STATE, type FileState, type Job } from '../file/job.js';
import { removeFile } from '../file/remove-file.js';
import {
  advance,
  asTransient,
  firstTry,
  type Hosts,
  type Tries,
  TRIES,
  waitAfter,
} from '../file/retries.js';
import { settlePartial } from '../file/state.js';
import type { Places } from '../places/places.js';
import { Notes } from './notes.js';
import { countFile, failedLine, keptLine, type Line, lineOf } from './report.js';
import { Scheduler, type Turn, type Waiting } from './scheduler.js';
import type { BatchInput, Item } from './work.js';

/** A batch is split if it has more files left than it finished in the last interval. */
const SPLIT_INTERVAL = 10_000;
const PROGRESS_INTERVAL = 1000;

/** The records' keys are the files' indexes in the batch. */
const DONE = z.object({
  lines: z.record(z.string(), z.custom<Line>()),
  /** `wait` is what was left of the file's wait when the attempt ended. */
  tries: z.record(z.string(), TRIES.extend({ wait: z.number() })),
  /** The bytes that were moved for the files that have lines. */
  moved: z.number().optional(),
  /** The files from this one on have been handed to other batches, of this many files. */
  split: z.object({ at: z.number(), files: z.number() }).optional(),
});
export const FILE_STATES = ['files', z.record(z.string(), FILE_STATE)] as const;

interface Deps {
  places: Places;
  to: Place;
  hosts: Hosts;
  /** An earlier attempt may have copied some files: its own, or that of the batch that it is a part of. */
  again: boolean;
  /** Starts other batches, of this many files each, for the files from `at` on. */
  handOff(at: number, files: number): void;
}

/** One attempt at a batch. A file that fails for now waits, and holds up no other. */
export class Batch {
  readonly #saved: InternalCheckpoint<z.infer<typeof DONE>>;
  readonly #state: z.infer<typeof DONE>;
  readonly #savedFiles: InternalCheckpoint<Record<string, FileState>>;
  readonly #files: Record<string, FileState>;
  readonly #notes: Notes;
  readonly #confirm: () => Promise<void>;
  readonly #scheduler: Scheduler;
  /** The bytes so far of the files that are under way. */
  readonly #underWay = new Map<number, { done: number; total?: number; moved: number }>();
  /** The files that would begin again if this attempt stopped, though they are large. */
  readonly #unstoppable = new Set<number>();

  constructor(
    private readonly input: BatchInput,
    private readonly items: Item[],
    private readonly ctx: ResumableContext,
    private readonly deps: Deps,
  ) {
    this.#saved = ctx.checkpoint('batch', DONE);
    this.#state = structuredClone(this.#saved.value) ?? { lines: {}, tries: {} };
    this.#savedFiles = ctx.checkpoint(...FILE_STATES);
    this.#files = { ...this.#savedFiles.value };
    this.#notes = new Notes(
      deps.to,
      items.map(({ path }) => path),
    );
    this.#confirm = confirmer(deps.places.files, ctx.signal);

    const { lines, tries, split } = this.#state;
    const unstarted = [...items.keys()]
      .slice(0, split?.at)
      .filter((index) => !lines[index] && !tries[index]);
    this.#scheduler = new Scheduler(unstarted, {
      sizeOf: (index) => items[index]!.size,
      copy: (index, turn) => this.#runFile(index, turn),
      onStaged: () => void this.#notes.flush().catch(ignore),
    });
    for (const [index, saved] of Object.entries(tries))
      this.#postpone(Number(index), saved, saved.wait);
  }

  /** The lines of the files that it has not handed off. */
  async run(): Promise<Line[]> {
    const { ctx, deps } = this;
    const { split, lines } = this.#state;
    if (split) deps.handOff(split.at, split.files);
    let looked = { at: performance.now(), files: Object.keys(lines).length };
    const before = looked.files;
    const copied: InternalCheckpoint<number> = ctx.checkpoint('copied', z.number());
    let splitting: Promise<void> | undefined;
    const ticking = setInterval(() => {
      this.#report();
      const files = Object.keys(lines).length;
      // Small files save no checkpoints, so without this a batch of them could never give up its slot.
      if (files > before) copied.save(files, this.#unstoppable.size === 0).catch(ignore);
      if (performance.now() - looked.at < SPLIT_INTERVAL) return;
      (splitting ??= this.#splitIfSlow(files - looked.files))?.catch(ignore);
      looked = { at: performance.now(), files };
    }, PROGRESS_INTERVAL);
    try {
      await this.#scheduler.run().finally(() => clearInterval(ticking));
      await splitting;
    } catch (error) {
      this.#report();
      await this.#sync()
        .then(() => this.#save())
        .catch(ignore);
      throw error;
    }
    await this.#sync();
    this.#report(this.#scheduler.waiting.size === 0);

    const [soonest] = [...this.#scheduler.waiting.values()].toSorted((a, b) => a.due - b.due);
    // To wait for the files that were handed off, it is parked and then replayed.
    if (soonest || this.#state.split) await this.#save(soonest?.due);
    if (!soonest) return Object.values(lines);
    ctx.signal.throwIfAborted();
    const wait = Math.max(1, Math.ceil(soonest.due - performance.now()));
    throw new RetryLater(wait, soonest.why?.message, { kind: soonest.why?.kind });
  }

  /** What has not been started goes to other batches, each as large as this one's pace allows. */
  #splitIfSlow(pace: number): Promise<void> | undefined {
    const { unstarted } = this.#scheduler;
    if (this.input.part || this.#state.split || unstarted.length <= pace) return undefined;
    // The files that an earlier attempt has touched stay, and so do those before them.
    const touched = Object.keys({ ...this.#state.lines, ...this.#state.tries, ...this.#files });
    const at = Math.max(unstarted[0]!, ...touched.map((index) => Number(index) + 1));
    const split = (this.#state.split = { at, files: Math.max(pace, 1) });
    unstarted.length = unstarted.filter((index) => index < at).length;
    return this.#sync()
      .then(() => this.#save())
      .then(() => this.deps.handOff(split.at, split.files));
  }

  async #runFile(index: number, turn: Turn): Promise<void> {
    const { places, to } = this.deps;
    const item = this.items[index]!;
    const line = await this.#try(index, turn).catch(async (error: unknown) => {
      if (!(error instanceof ToolError)) throw error;
      const { partial } = this.#files[index] ?? {};
      if (partial)
        await settlePartial(partial, to.backend, places.files, true).then(
          () => this.#saveFile(index, {}),
          ignore,
        );
      return failedLine(item, error.diagnostics);
    });
    if (!line) return;
    this.#state.lines[index] = line;
    delete this.#state.tries[index];
    this.#state.moved = (this.#state.moved ?? 0) + (this.#underWay.get(index)?.moved ?? 0);
    this.#underWay.delete(index);
    if (!this.input.dryRun) countFile(line.status);
  }

  /** `undefined` if the file is to be tried again. */
  async #try(index: number, turn: Turn): Promise<Line | undefined> {
    const { places, to, hosts } = this.deps;
    const item = this.items[index]!;
    const tries = this.#state.tries[index] ?? firstTry();
    const { revision } = this.input;
    const from = item.from === undefined ? undefined : await places.source(item.from, { revision });
    const [source = '', destination = ''] = [from?.backend.host, to.backend.host];
    const startedAt = performance.now();
    const { taskId } = this.ctx;
    const paused =
      hosts.waitFor(source, taskId, startedAt) ?? hosts.waitFor(destination, taskId, startedAt);
    if (paused) return this.#postpone(index, tries, paused.wait, paused.error);

    const progress: Job['progress'] = (done, total, restarts, moved) => {
      hosts.answered(source, startedAt);
      advance(tries, done, restarts);
      this.#underWay.set(index, { done, total, moved });
      turn.weigh(total ?? done);
    };
    try {
      const line = await (from ? this.#copyFile(index, from, turn, progress) : this.#remove(item));
      for (const host of [source, destination]) hosts.answered(host, startedAt);
      return line;
    } catch (thrown) {
      if (thrown instanceof ToolError) hosts.answered(source, startedAt);
      const error = asTransient(thrown, this.ctx);
      const host = error.host === destination ? destination : source;
      if (error.host) hosts.failed(host, taskId, error, startedAt, performance.now());
      const contacted = this.input.many || hosts.hasAnswered(host);
      return this.#postpone(
        index,
        tries,
        waitAfter(error, tries, places.settings.transferRetries, contacted),
        error,
      );
    }
  }

  async #remove({ path, existing }: Item): Promise<Line> {
    const { dryRun } = this.input;
    const job = { dryRun, signal: this.ctx.signal, confirm: this.#confirm };
    const file = { path, size: existing!.size };
    const place = under(this.deps.to, path);
    if (!(await removeFile(job, place, existing!))) return keptLine(file, 'It has been changed.');
    if (!dryRun) this.#notes.forget(place.path);
    return { ...file, status: 'deleted' };
  }

  async #copyFile(
    index: number,
    from: Place,
    turn: Turn,
    progress: Job['progress'],
  ): Promise<Line> {
    const { ctx, input } = this;
    const { places, to } = this.deps;
    const { path, from: address, size, version, checksums, existing } = this.items[index]!;
    const { id } = await places.identify(address!);
    const add: Job['notes']['add'] = (file, note) => {
      const written = this.#notes.add(file, note);
      if (!to.backend.keepsNotes) turn.stage();
      return written;
    };
    const job: Job = {
      from,
      source: { id, size, version, checksums },
      to,
      path,
      existing,
      again: this.deps.again && !input.dryRun,
      overwrite: input.overwrite,
      dryRun: input.dryRun,
      verify: input.verify,
      task: places.transferId(input.copy),
      notes: { add, find: (file) => this.#notes.find(file) },
      state: { value: this.#files[index], save: (...args) => this.#saveFile(index, ...args) },
      files: places.files,
      refusePages: input.oneUrl ? 'unnamed' : 'suspect',
      signal: ctx.signal,
      pace: paceOf(places.settings, ctx.signal),
      confirm: this.#confirm,
      progress,
    };
    const outcome = await copyFile(job);
    this.#underWay.set(index, { done: 0, ...this.#underWay.get(index), moved: outcome.moved });
    return lineOf(path, outcome);
  }

  #postpone(index: number, tries: Tries, wait: number, why?: Waiting['why']): undefined {
    this.#state.tries[index] = { ...tries, wait };
    // The file that has failed least is the best to find out whether a host is back.
    this.#scheduler.waiting.set(index, { due: performance.now() + wait, rank: tries.inARow, why });
  }

  /** The bytes of skipped, failed and deleted files are left out. */
  #report(final?: boolean): void {
    const { lines, split } = this.#state;
    const own = this.items.slice(0, split?.at);
    const bytes = { done: 0, total: 0 };
    const transfer = { id: 'batch', bytes: this.#state.moved ?? 0, final };
    for (const [index, item] of this.input.dryRun ? [] : own.entries()) {
      const line = lines[index];
      if (line ? line.status !== 'copied' : !item.from) continue;
      const file = this.#underWay.get(index);
      const done = line?.size ?? file?.done ?? 0;
      bytes.done += done;
      bytes.total += line ? done : Math.max(done, file?.total ?? item.size ?? 0);
      transfer.bytes += file?.moved ?? 0;
    }
    const detail: InternalDetail = { bytes, transfer };
    this.ctx.progress(Object.keys(lines).length, own.length, detail);
  }

  #saveFile(index: number, state: FileState, mayStop = false): Promise<void> {
    this.#files[index] = state;
    if (mayStop || !state.partial) this.#unstoppable.delete(index);
    else this.#unstoppable.add(index);
    if (Object.values(state).every((value) => value === undefined)) delete this.#files[index];
    return this.#savedFiles.save(this.#files, mayStop && this.#unstoppable.size === 0);
  }

  /** Makes the files so far, and their notes, survive a power cut. Call it before reporting them as copied. */
  async #sync(): Promise<void> {
    const { backend } = this.deps.to;
    if (this.input.many || !backend.keepsNotes) await this.#notes.flush();
    await backend.sync?.();
  }

  /** The next attempt begins at `resumesAt`. */
  #save(resumesAt = performance.now()): Promise<void> {
    for (const [index, { due }] of this.#scheduler.waiting)
      this.#state.tries[index]!.wait = Math.max(0, Math.floor(due - resumesAt));
    return this.#saved.save(this.#state, false);
  }
}
