import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import {
  type Checkpoint,
  type ResumableContext,
  RetryLater,
  ToolError,
} from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import type { Place } from '../backends/backend.js';
import { paceOf } from '../file/bandwidth.js';
import { copyFile } from '../file/copy-file.js';
import { OVERWRITE } from '../file/decide.js';
import { confirmer, FILE_STATE, type Job } from '../file/job.js';
import { advance, asTransient, firstTry, type Hosts, TRIES, waitAfter } from '../file/retries.js';
import { settlePartial } from '../file/state.js';
import type { Places } from '../places/places.js';
import { Notes } from './notes.js';
import { countFile, failedLine, type Line, lineOf } from './report.js';
import type { Item } from './work.js';

const MiB = 1024 * 1024;
const FILES_AT_ONCE = 16;
const CONNECTIONS = 4;
/** The memory that a batch's files may take. A file of any size takes about as much as one of `HEAVY`. */
const MEMORY = 14 * MiB;
const HEAVY = 8 * MiB;
/** What a file of unknown size is taken to weigh, until others have shown otherwise. */
const GUESS = 6 * MiB;
/** How often a batch looks whether it has more left than it gets through in this time. */
const SPLIT_INTERVAL = 10_000;
const PROGRESS_INTERVAL = 1000;

export const BATCH_INPUT = z.object({
  /** The task of the whole copy. */
  copy: z.string(),
  /** A range of its stored work. */
  work: z.string(),
  start: z.number(),
  end: z.number(),
  to: z.string().optional(),
  overwrite: OVERWRITE,
  dryRun: z.boolean(),
  revision: z.string().optional(),
  /** The source is one URL, which may well be a folder's or a repository's page. */
  oneUrl: z.boolean().optional(),
  /** The set has more than a few files: its source is known to answer, and its notes are indexed. */
  many: z.boolean(),
  /** How many bytes of report lines its result may have. */
  room: z.number(),
  /** It is a part of another batch, and is not split again. */
  part: z.boolean().optional(),
});
export type BatchInput = z.infer<typeof BATCH_INPUT>;

/** Each by the file's index in the batch. */
const DONE = z.object({
  lines: z.record(z.string(), z.custom<Line>()),
  /** `wait` is what was left of the file's wait when the attempt ended. */
  tries: z.record(z.string(), TRIES.extend({ wait: z.number() })),
  /** The files from this one on have been handed to other batches, of this many files. */
  split: z.object({ at: z.number(), files: z.number() }).optional(),
});
export const FILE_STATES = ['files', z.record(z.string(), FILE_STATE)] as const;

interface Running {
  /** The memory that it takes, and its bytes so far. */
  weight: number;
  done: number;
  /** It only waits for its note to be written. */
  staged?: boolean;
}

/** One attempt at a batch. A file that fails for now waits, and holds up no other. */
export class Batch {
  readonly #saved: Checkpoint<z.infer<typeof DONE>>;
  readonly #state: z.infer<typeof DONE>;
  readonly #savedFiles: Checkpoint<z.infer<(typeof FILE_STATES)[1]>>;
  readonly #files: z.infer<(typeof FILE_STATES)[1]>;
  readonly #notes: Notes;
  readonly #confirm: () => Promise<void>;
  readonly #running = new Map<number, Running>();
  /** When each file that has had to wait is due. */
  readonly #waiting = new Map<number, { due: number; why?: { kind: string; message: string } }>();
  #next = 0;
  #done = { files: 0, bytes: 0 };
  #weighed = { files: 1, bytes: GUESS };
  #fatal?: { error: unknown };
  #wake = ignore;

  constructor(
    private readonly input: BatchInput,
    private readonly items: Item[],
    private readonly ctx: ResumableContext,
    private readonly deps: {
      places: Places;
      to: Place;
      hosts: Hosts;
      handOff(at: number, files: number): void;
    },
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
    for (const line of Object.values(this.#state.lines)) this.#count(line);
    for (const [index, { wait }] of Object.entries(this.#state.tries))
      this.#waiting.set(Number(index), { due: performance.now() + wait });
  }

  /** The lines of the files that it has not handed off. */
  async run(): Promise<Line[]> {
    const { ctx, deps } = this;
    const { split, lines } = this.#state;
    if (split) deps.handOff(split.at, split.files);
    const reporting = setInterval(() => this.#report(), PROGRESS_INTERVAL);
    try {
      await this.#copyAll();
    } finally {
      clearInterval(reporting);
    }
    this.#report();
    if (this.input.many || !deps.to.backend.keepsNotes) await this.#notes.flush();
    await deps.to.backend.sync?.();

    const [soonest] = [...this.#waiting.values()].toSorted((a, b) => a.due - b.due);
    // Handed-off files are waited for by being parked, which is replayed.
    if (soonest || this.#fatal || this.#state.split) await this.#save(soonest?.due);
    if (this.#fatal) throw this.#fatal.error;
    if (!soonest) return Object.values(lines);
    ctx.signal.throwIfAborted();
    const wait = Math.max(1, Math.ceil(soonest.due - performance.now()));
    throw new RetryLater(wait, soonest.why?.message, { kind: soonest.why?.kind });
  }

  /** Returns when no file is under way, and none is due. */
  async #copyAll(): Promise<void> {
    let looked = { at: performance.now(), files: this.#done.files };
    for (this.#startFiles(); this.#running.size > 0; this.#startFiles()) {
      if ([...this.#running.values()].every(({ staged }) => staged))
        this.#notes.flush().catch(ignore);
      const timer =
        this.#waiting.size > 0 || this.#next < this.#end
          ? setTimeout(() => this.#wake(), 250)
          : undefined;
      await new Promise<void>((resolve) => (this.#wake = resolve));
      clearTimeout(timer);
      if (performance.now() - looked.at < SPLIT_INTERVAL) continue;
      await this.#splitIfSlow(this.#done.files - looked.files).catch(
        (error: unknown) => (this.#fatal ??= { error }),
      );
      looked = { at: performance.now(), files: this.#done.files };
    }
  }

  get #end(): number {
    return this.#state.split?.at ?? this.items.length;
  }

  #startFiles(): void {
    const { lines, tries } = this.#state;
    while (!this.#fatal) {
      while (lines[this.#next] || tries[this.#next]) this.#next++;
      // The file that has failed least is the best to find out whether a host is back.
      const now = performance.now();
      const due = (): number | undefined =>
        [...this.#waiting]
          .filter(([, { due: at }]) => at <= now)
          .toSorted(([a], [b]) => tries[a]!.inARow - tries[b]!.inARow)[0]?.[0];
      const index = this.#next < this.#end ? this.#next : due();
      if (index === undefined) return;
      const weight = Math.min(
        this.items[index]!.size ?? Math.min(this.#weighed.bytes / this.#weighed.files, GUESS),
        HEAVY,
      );
      const running = [...this.#running.values()];
      const full = running.reduce((sum, file) => sum + file.weight, weight) > MEMORY;
      if (full || running.filter(({ staged }) => !staged).length >= FILES_AT_ONCE) return;

      if (index === this.#next) this.#next++;
      this.#waiting.delete(index);
      const file = { weight, done: 0 };
      this.#running.set(index, file);
      void this.#tryFile(index, file)
        .catch((error: unknown) => (this.#fatal ??= { error }))
        .finally(() => (this.#running.delete(index), this.#wake()));
    }
  }

  /** What has not been started goes to other batches, each as large as this one's pace allows. */
  async #splitIfSlow(pace: number): Promise<void> {
    const state = this.#state;
    if (this.input.part || state.split || this.#end - this.#next <= pace) return;
    // Files that an earlier attempt has dealt with stay.
    const touched = Object.keys({ ...state.lines, ...state.tries, ...this.#files }).map(Number);
    state.split = { at: Math.max(this.#next - 1, ...touched) + 1, files: Math.max(pace, 1) };
    await this.#save();
    this.deps.handOff(state.split.at, state.split.files);
  }

  async #tryFile(index: number, running: Running): Promise<void> {
    const { ctx, input } = this;
    const { places, to, hosts } = this.deps;
    const item = this.items[index]!;
    const tries = this.#state.tries[index] ?? { ...firstTry(), wait: 0 };
    const postpone = (wait: number, why: { kind: string; message: string }): void => {
      this.#state.tries[index] = tries;
      this.#waiting.set(index, { due: performance.now() + wait, why });
    };
    const startedAt = performance.now();
    let from: Place | undefined;
    try {
      try {
        from = await places.source(item.from, { revision: input.revision });
        const sourceHost = from.backend.host ?? '';
        const paused =
          hosts.waitFor(sourceHost, startedAt) ?? hosts.waitFor(to.backend.host ?? '', startedAt);
        if (paused) return postpone(paused.wait, paused.error);
        const job = await this.#jobOf(index, from, running, (done, restarts) => {
          hosts.answered(sourceHost, startedAt);
          advance(tries, done, restarts);
        });
        const outcome = await copyFile(job);
        for (const host of [sourceHost, to.backend.host ?? '']) hosts.answered(host, startedAt);
        return this.#finish(index, lineOf(item.path, outcome));
      } catch (thrown) {
        if (thrown instanceof ToolError) hosts.answered(from?.backend.host ?? '', startedAt);
        const error = asTransient(thrown, ctx);
        const host =
          error.host && (error.host === to.backend.host ? error.host : from?.backend.host);
        if (host) hosts.failed(host, error, startedAt, performance.now());
        const contacted = input.many || hosts.hasAnswered(host);
        return postpone(waitAfter(error, tries, places.settings.transferRetries, contacted), error);
      }
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      const { partial } = this.#files[index] ?? {};
      if (partial)
        await settlePartial(partial, to.backend, places.files, true).then(
          () => this.#saveFile(index, {}),
          ignore,
        );
      this.#finish(index, failedLine(item, error.diagnostics));
    }
  }

  async #jobOf(
    index: number,
    from: Place,
    running: Running,
    advanced: (done: number, restarts: number) => void,
  ): Promise<Job> {
    const { ctx, input } = this;
    const { places, to } = this.deps;
    const { path, size, version, checksums, existing, from: address } = this.items[index]!;
    let weighed = false;
    const add: Job['notes']['add'] = (file, note) => {
      running.staged = !to.backend.keepsNotes;
      this.#wake();
      return this.#notes.add(file, note);
    };
    return {
      from,
      source: { id: (await places.identify(address)).id, size, version, checksums },
      to,
      path,
      existing,
      again: ctx.attempt > 1,
      overwrite: input.overwrite,
      dryRun: input.dryRun,
      task: input.copy,
      notes: { add, find: (file) => this.#notes.find(file) },
      state: { value: this.#files[index], save: (state) => this.#saveFile(index, state) },
      files: places.files,
      connections: CONNECTIONS,
      maxChanges: 3,
      refusePages: input.oneUrl ? 'unnamed' : 'suspect',
      signal: ctx.signal,
      pace: paceOf(places.settings, ctx.signal),
      confirm: this.#confirm,
      progress: (done, total, restarts) => {
        advanced(done, restarts);
        running.done = done;
        running.weight = Math.min(total ?? Math.max(done, 64 * 1024), HEAVY);
        if (weighed) return;
        weighed = true;
        this.#weighed = {
          files: this.#weighed.files + 1,
          bytes: this.#weighed.bytes + running.weight,
        };
        this.#wake();
      },
    };
  }

  #finish(index: number, line: Line): void {
    this.#running.get(index)!.done = 0;
    this.#state.lines[index] = line;
    delete this.#state.tries[index];
    if (!this.input.dryRun) countFile(line.status);
    this.#count(line);
  }

  #count({ status, size = 0 }: Line): void {
    this.#done.files++;
    if (status === 'copied' && !this.input.dryRun) this.#done.bytes += size;
  }

  #report(): void {
    const done = [...this.#running.values()].reduce(
      (sum, file) => sum + file.done,
      this.#done.bytes,
    );
    const detail: InternalDetail = { bytes: { done, total: done } };
    this.ctx.progress(this.#done.files, undefined, detail);
  }

  #saveFile(index: number, state: z.infer<typeof FILE_STATE>): Promise<void> {
    this.#files[index] = state;
    if (Object.values(state).every((value) => value === undefined)) delete this.#files[index];
    return this.#savedFiles.save(this.#files);
  }

  /** The next attempt begins at `resumesAt`. */
  #save(resumesAt = performance.now()): Promise<void> {
    for (const [index, { due }] of this.#waiting)
      this.#state.tries[index]!.wait = Math.max(0, Math.floor(due - resumesAt));
    return this.#saved.save(this.#state);
  }
}
