import { newId } from '../../base/id.js';
import { fromJson, toJson } from '../../base/json.js';
import type { Log } from '../../base/log/logger.js';
import type { Ending, Journal, Stop } from '../../task/attempt.js';
import { failureIn } from '../../task/result.js';
import type { AttemptEnding, Outcome } from '../../task/states.js';
import { diagnosticsOf } from '../../task/status-message.js';
import { MAX_CLEANUP_ATTEMPTS, MAX_DEATHS } from '../../task/timing.js';
import type { ChildResult } from '../../task/wait.js';
import type { ToolContext } from '../../tool/context.js';
import type { Tool } from '../../tool/define-tool.js';
import { builtInTool } from '../../tool/registry.js';
import { type AttemptDeps, type AttemptInput, runAttempt, runCleanup } from '../attempt/attempt.js';
import { Control } from '../attempt/control.js';
import { classify } from '../attempt/ending.js';
import { withFileLinks } from '../attempt/file-links.js';
import { OutputBuffer } from '../attempt/output-buffer.js';
import { admitChild } from '../children.js';
import type { Moments, Occurrence } from './moments.js';
import type { ScratchFiles } from './scratch-files.js';
import { type Item, type MissingScript, type Outside, SimulatedWaits } from './simulated-waits.js';

/** What all the tasks of one `runTool` share. */
export interface World extends Omit<Outside, 'admit'> {
  /** Those that may be children, by name. */
  tools: Map<string, Tool>;
  files: ScratchFiles;
  log: Log;
  maxArgumentsSize: number;
  /** A mistake in the test itself, which the tool must not be able to catch. */
  mistake?: unknown;
}

export interface Simulation {
  tool: Tool;
  task: Omit<AttemptInput, 'attempt' | 'memos' | 'resumable' | 'capped'>;
  /** The parent's, for a child. */
  deadline?: number;
  crashes?: Moments;
  cancels?: Moments;
}

/** Short of the five seconds after which test runners give up. */
const ABORT_GRACE = 2000;
/** A dead worker's writes get no reply. */
const never = (): Promise<never> => new Promise(() => {});

const MAX_PRINTED = 1024 * 1024;

/** Plays the part of Redis and of the workers for one task, around the real runner. */
export class SimulatedTask {
  readonly attempts: AttemptEnding[] = [];
  readonly progress: { done: number; total?: number; message?: string }[] = [];
  readonly printed = new OutputBuffer(MAX_PRINTED);
  outcome?: Outcome;
  ending?: Ending;
  /** What the last attempt threw. */
  error?: unknown;
  cleanup?: 'succeeded' | 'failed';
  ignoredSignal = false;

  /** As JSON, so that each attempt gets what a real one would. */
  readonly #memos = new Map<string, string | undefined>();
  readonly #waits: SimulatedWaits;
  readonly #children = new Map<SimulatedTask, Promise<unknown>>();
  readonly #createdAt: number;
  readonly #deadline: number;
  #control = new Control(ABORT_GRACE);
  #wake?: () => void;
  /** How many resolved waits the attempt knows of. */
  #seen = 0;
  #writes = 0;
  #failures = 0;
  #deaths = 0;

  constructor(
    private readonly simulation: Simulation,
    private readonly world: World,
  ) {
    const { tool, task, deadline = Infinity } = simulation;
    this.#createdAt = world.clock.now;
    this.#deadline = Math.min(world.clock.now + tool.timeout, deadline);
    this.#waits = new SimulatedWaits(
      { ...world, admit: (name, input) => this.#admit(name, input) },
      { id: task.taskId, deadline: this.#deadline, resumable: tool.resumable },
      () => this.#onResolved(),
    );
  }

  /** Runs attempts until the task has an outcome, then ends its children and cleans up. */
  async run(): Promise<Outcome> {
    const { clock } = this.world;
    const cancelTimeout = clock.after(this.#deadline - clock.now, () => this.#timeOut(), true);
    while (!this.outcome) {
      clock.report(this, 'busy');
      const ending = await this.#attempt();
      if (this.world.mistake) this.outcome ??= 'failed';
      if (!this.outcome && ending) await this.#waitForNextAttempt(ending);
    }
    cancelTimeout();
    clock.report(this, 'busy');
    this.#waits.close();
    for (const child of this.#children.keys()) child.#end('cancelled');
    await Promise.all(this.#children.values());
    if (this.simulation.tool.cleanup && !this.world.mistake)
      this.cleanup = await this.#cleanUp(this.outcome);
    clock.report(this, 'over');
    return this.outcome;
  }

  async #waitForNextAttempt(ending: Ending): Promise<void> {
    const { clock } = this.world;
    if (ending.kind === 'parked' && this.#waits.resolved > this.#seen) return;
    let cancel: (() => void) | undefined;
    await new Promise<void>((resolve) => {
      if (ending.kind !== 'parked')
        cancel = clock.after('delay' in ending ? ending.delay : 0, resolve);
      this.#wake = () => (ending.kind === 'parked' || this.outcome) && resolve();
      clock.report(this, 'over');
    });
    cancel?.();
    this.#wake = undefined;
  }

  async #cleanUp(outcome: Outcome): Promise<'succeeded' | 'failed'> {
    for (let tries = 0; tries < MAX_CLEANUP_ATTEMPTS; tries++) {
      const deps = this.#deps(new Control(ABORT_GRACE), () => {});
      const ending = await runCleanup(this.simulation.tool, this.#input(), outcome, deps);
      if (ending === 'succeeded') return ending;
    }
    return 'failed';
  }

  /** `undefined` if the worker died. */
  async #attempt(): Promise<Ending | undefined> {
    const { tool } = this.simulation;
    const { clock, tools, files, log } = this.world;
    const control = (this.#control = new Control(ABORT_GRACE));
    control.onWaiting = (waiting) => control.over || clock.report(this, waiting ? 'idle' : 'busy');
    const progress: ToolContext['progress'] = (done, total, detail) => {
      if (control.over || isDead(control) || !Number.isFinite(done)) return;
      const message = typeof detail === 'object' ? detail.message : detail;
      this.progress.push(JSON.parse(JSON.stringify({ done, total, message })) as { done: number });
      this.#notice({ done });
    };
    const exit = await runAttempt(tool, this.#input(1), {
      ...this.#deps(control, (event) => this.#notice(event)),
      progress,
      output: (text) => control.over || isDead(control) || this.printed.add(text),
      download: builtInTool(tools, 'download'),
      linger: ABORT_GRACE,
      // A tool of the same name in the test's `tools` replaces it.
      onChildTool: (child) => tools.set(child.name, tools.get(child.name) ?? child),
    });
    const task = {
      resumable: tool.resumable,
      failures: this.#failures,
      timeLeft: this.#deadline - clock.now,
    };
    this.error = 'error' in exit ? exit.error : undefined;
    const linked = await withFileLinks(exit, this.simulation.task, files.finder, log);
    const ending = classify(linked, tool, task, log);

    if (isDead(control)) {
      this.attempts.push('died');
      if (!tool.resumable || ++this.#deaths >= MAX_DEATHS) this.outcome ??= 'interrupted';
      return undefined;
    }
    this.ignoredSignal ||= control.abandoned;
    this.attempts.push(this.outcome ?? ending.kind);
    if (ending.kind === 'retried') this.#failures++;
    if (ending.kind === 'postponed') this.#failures = this.#deaths = 0;
    if (ending.final && !this.outcome) [this.outcome, this.ending] = [ending.kind, ending];
    return ending;
  }

  #deps(
    control: Control,
    notice: (event: Occurrence) => void,
  ): Omit<AttemptDeps, 'progress' | 'output'> {
    const { files, log } = this.world;
    const open = new Set<string>();
    const reply = <T>(value: T): Promise<T | Stop> =>
      isDead(control) ? never() : Promise.resolve(this.outcome ?? value);
    const journal: Journal = {
      remember: (memoId, value) => {
        if (isDead(control)) return never();
        this.#memos.set(memoId, toJson(value));
        this.#failures = this.#deaths = 0;
        notice({ id: memoId, write: ++this.#writes });
        return reply(undefined);
      },
      // Only the retry of a failed task forgets, and none is simulated.
      forget: () => reply(undefined),
      sync: async (waits) => {
        const fresh = waits.filter(({ waitId }) => !this.#waits.has(waitId));
        if (fresh.length > 0) this.#failures = this.#deaths = 0;
        // A crash or a cancel at a question comes before its answer, and at any other wait after it is stored.
        for (const { kind, waitId } of fresh) if (kind === 'question') notice({ id: waitId });
        if (control.reason) return reply([]);
        // Time must not pass while a child's `prepare` runs.
        control.onWaiting?.(false);
        try {
          const updates = await this.#waits.sync(waits, open);
          this.#seen = this.#waits.resolved;
          for (const { kind, waitId } of fresh) if (kind !== 'question') notice({ id: waitId });
          return reply(updates);
        } catch (error) {
          this.world.mistake ??= error;
          this.#crash();
          return never();
        }
      },
    };
    const { taskId } = this.simulation.task;
    return { journal, control, log, files: files.open(() => !isDead(control), taskId) };
  }

  async #admit(name: string, given: unknown): Promise<Item> {
    const { tools, log, maxArgumentsSize } = this.world;
    const { task: parent } = this.simulation;
    const { owner, scopes, claims } = parent;
    const deps = { owner, scopes, claims, tools, log, maxArgumentsSize };
    const admitted = await admitChild(name, given, deps);
    if ('error' in admitted) return { ok: false, error: admitted.error };

    const task: Simulation['task'] = {
      ...parent,
      prepared: undefined,
      defaults: undefined,
      ...(JSON.parse(JSON.stringify(admitted.input)) as object),
      taskId: newId(),
      path: 'child',
      depth: parent.depth + 1,
    };
    return async () => {
      const simulation = { tool: tools.get(name)!, task, deadline: this.#deadline };
      const child = new SimulatedTask(simulation, this.world);
      const running = child.run();
      this.#children.set(child, running);
      const outcome = await running;
      this.#children.delete(child);
      return child.#resultFor(outcome);
    };
  }

  #resultFor(outcome: Outcome): ChildResult {
    const { ending, simulation } = this;
    if (ending && 'result' in ending) {
      const { result } = ending;
      return result.isError
        ? { ok: false, error: failureIn(result) }
        : { ok: true, value: result.structuredContent?.value };
    }
    const task = {
      id: simulation.task.taskId,
      resumable: simulation.tool.resumable,
      attempt: this.attempts.length,
      createdAt: this.#createdAt,
      deadline: this.#deadline,
    };
    const reason = ending && 'message' in ending ? ending.message : undefined;
    return { ok: false, error: diagnosticsOf(task, outcome, reason) };
  }

  #onResolved(): void {
    if (!this.#control.over) this.world.clock.report(this, 'busy');
    this.#control.onWake?.();
    this.#wake?.();
  }

  #notice(event: Occurrence): void {
    if (this.simulation.cancels?.take(event)) this.#end('cancelled');
    else if (!this.outcome && this.simulation.crashes?.take(event)) this.#crash();
  }

  /** The signal fires too, only so that the timers and processes of the dead attempt end. */
  #crash(): void {
    this.#control.stop('lock_lost', 0);
  }

  #timeOut(): void {
    this.world.mistake ??= this.#missing().at(-1);
    this.#end('timed_out');
  }

  /** The answers and callbacks that this task or a descendant waits for, and the test does not give. */
  #missing(): MissingScript[] {
    if (!this.#control.over) return [];
    const below = [...this.#children.keys()].flatMap((child) => child.#missing());
    return [...this.#waits.missing.values(), ...below];
  }

  #end(outcome: 'cancelled' | 'timed_out'): void {
    this.outcome ??= outcome;
    this.#control.stop(outcome);
    this.#wake?.();
  }

  #input(starting = 0): AttemptInput {
    const { tool, task } = this.simulation;
    return {
      ...structuredClone(task),
      resumable: tool.resumable,
      capped: tool.maxRunning !== undefined,
      attempt: this.attempts.length + starting,
      memos: [...this.#memos].map(([memoId, json]) => [memoId, fromJson(json)]),
    };
  }
}

function isDead(control: Control): boolean {
  return control.reason?.kind === 'lock_lost';
}
