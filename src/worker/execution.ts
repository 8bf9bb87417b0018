import { ignore } from '../base/errors.js';
import { newId } from '../base/id.js';
import type { Log } from '../base/log/logger.js';
import { formatSize } from '../base/quantity.js';
import type { FileCatalog } from '../files/file-catalog.js';
import { createFiles } from '../files/files.js';
import type { Process } from '../process/process.js';
import { activeTrace, traceAttempt, traceCleanup } from '../process/tracing.js';
import type { Attempts } from '../redis/attempts.js';
import type { Claim, Fence, Finished } from '../redis/claim.js';
import type { JobData } from '../redis/queue/bullmq.js';
import { scopesOf } from '../redis/sealing.js';
import { type ChildAdmission, StoredWaits } from '../redis/waits.js';
import type { Ending, Journal, Stop } from '../task/attempt.js';
import type { Outcome } from '../task/states.js';
import { backoff } from '../task/timing.js';
import type { Tool } from '../tool/define-tool.js';
import { builtInTool } from '../tool/registry.js';
import { type AttemptInput, runAttempt, runCleanup } from './attempt/attempt.js';
import { Control } from './attempt/control.js';
import { classify, type Exit, resultRefused } from './attempt/ending.js';
import { withFileLinks } from './attempt/file-links.js';
import { ProgressThrottle } from './attempt/progress.js';
import { LogBatcher, type OnMessage } from './attempt/task-log.js';
import { admitChild } from './children.js';
import { Idleness } from './idleness.js';
import { runIsolated } from './isolation/isolated-attempt.js';
import type { HeldTask } from './locks.js';

export interface ExecutionDeps extends Pick<
  Process,
  'id' | 'settings' | 'tools' | 'telemetry' | 'log' | 'files' | 'processes'
> {
  attempts: Attempts;
  /** Whether this worker has no free slot in the pool. */
  isFull(pool: string): boolean;
}

/** A task that has been claimed and decrypted. */
interface Loaded {
  input: AttemptInput;
  catalog: FileCatalog;
  baseUrl?: string;
  trace?: Record<string, string>;
}

/** What a worker does with one job. `run` is the whole path; the other public methods interrupt it. */
export class Execution implements HeldTask {
  readonly fence: Fence;
  readonly #log: Log;
  #stage: 'claiming' | 'loading' | 'running' | 'cleaning' = 'claiming';
  #claim?: Claim;
  #waits?: StoredWaits;
  /** A wait may have been resolved since the claim. */
  #woken = false;
  #control: Control;
  /** The worker's grace period is over, so a cleanup is left to another worker. */
  #leaving = false;

  /** `onWaiting` is called as the tool begins and ends a wait for which it needs no slot. */
  constructor(
    readonly tool: string,
    job: JobData,
    private readonly deps: ExecutionDeps,
    onWaiting: (waiting: boolean) => void,
  ) {
    this.fence = { taskId: job.taskId, generation: job.generation, token: newId() };
    this.#log = deps.log.child({ taskId: job.taskId, tool });
    this.#control = new Control(deps.settings.abortGrace);
    const idleness = new Idleness((waited) => void this.#claim?.idle(waited).catch(ignore));
    this.#control.onWaiting = (waiting) => {
      onWaiting(waiting);
      idleness.set(waiting);
    };
  }

  async run(): Promise<void> {
    const tool = this.deps.tools.get(this.tool);
    const claim = (this.#claim = await this.#claimTask(tool));
    if (!claim || !tool) return;
    this.#stage = 'loading';
    await claim.load();
    if (this.#control.reason?.kind === 'lock_lost') return;
    if (this.#control.reason?.kind === 'shutdown') return claim.release();
    // A task that has its outcome is queued only for its cleanup.
    if (claim.task.outcome) return this.#cleanUp(tool, claim, claim.task.outcome);

    this.#stage = 'running';
    const { outcome, cleanUp } = await traceAttempt(claim, async () => {
      const loaded = this.#open(claim);
      const exit = await this.#runTool(tool, claim, loaded);
      const timeLeft = claim.task.deadline - this.deps.processes.now();
      const ending = classify(exit, tool, { timeLeft, ...claim.task }, this.#log);
      const finished = await this.#commit(claim, ending);
      return { ending: finished.lost ? 'died' : (finished.outcome ?? ending.kind), ...finished };
    });
    if (outcome && cleanUp) await this.#cleanUp(tool, claim, outcome);
  }

  get claimed(): boolean {
    return this.#stage !== 'claiming';
  }

  stop(stop: Stop): void {
    // A cleanup runs because the task has ended, so only a lost lock stops it.
    const forCleanup = this.#stage === 'cleaning' || this.#claim?.task.outcome !== undefined;
    if (!forCleanup || stop === 'lock_lost') this.#control.applyStop(stop);
  }

  wake(): void {
    this.#waits?.markStale();
    this.#woken = true;
    this.#control.onWake?.();
  }

  resync(): void {
    this.#waits?.distrust();
    this.wake();
  }

  /** The worker is draining: stops the work, if another worker can take it over. */
  handOff(): void {
    const movable =
      this.#stage === 'running' ? this.#claim?.task.resumable : this.#stage !== 'cleaning';
    if (movable) this.#control.stop('shutdown');
  }

  /** The grace period is over: stops any work, and waits `timeoutMs` for it. */
  shutDown(timeoutMs: number): void {
    this.#leaving = true;
    this.#control.stop('shutdown', timeoutMs);
  }

  #claimTask(tool: Tool | undefined): Promise<Claim | undefined> {
    const { id, settings, attempts } = this.deps;
    const options = {
      worker: id,
      lockDuration: settings.lockDuration,
      replicas: settings.redisReplicas,
      hasTool: tool !== undefined,
      resumable: tool?.resumable ?? false,
      maxRunning: tool?.maxRunning,
      rateLimit: tool?.rateLimit,
      maxRunningPerOwner: settings.maxRunningPerOwner,
    };
    return attempts.claim(this.fence, options, () => {
      this.#log.warn('Too few Redis replicas answer (--redis-replicas), so the task waits');
      return !this.#control.reason;
    });
  }

  /** `undefined` if what is stored cannot be decrypted. */
  #open(claim: Claim): Loaded | undefined {
    const { settings, files, attempts } = this.deps;
    const { id: taskId, owner, path, attempt, resumable = false, depth = 0, caps } = claim.task;
    try {
      const stored = claim.input();
      const { baseUrl, trace, prepared, askable } = stored;
      const { keepFailed, retryOf } = claim.task;
      return {
        input: {
          taskId,
          owner,
          scopes: scopesOf(owner, stored),
          claims: stored.claims ?? {},
          path,
          attempt,
          resumable,
          depth,
          capped: caps !== undefined,
          retraces: resumable && (keepFailed ?? retryOf !== undefined),
          arguments: stored.arguments,
          defaults: stored.defaults,
          lenient: !stored.strict,
          prepared,
          askable,
          memos: claim.memos(),
          maxResultSize: settings.maxResultSize,
        },
        catalog: files.catalogFor({
          namespace: attempts.namespace,
          fence: this.fence,
          owner,
          baseUrl,
        }),
        baseUrl,
        trace,
      };
    } catch (err) {
      this.#log.error({ err }, 'The stored task cannot be read');
      return undefined;
    }
  }

  async #runTool(tool: Tool, claim: Claim, loaded: Loaded | undefined): Promise<Exit> {
    const { telemetry, settings, files, attempts } = this.deps;
    const [control, log] = [this.#control, this.#log];
    const { id: taskId, owner, pool, attempt } = claim.task;
    const about = { taskId, owner, tool: tool.name };
    telemetry.emit('attemptStarted', { pool, queueWait: claim.queueWait, ...about });
    log[attempt === 1 ? 'debug' : 'info']({ attempt }, 'Attempt started');
    if (!loaded) return { kind: 'failed', final: true, message: 'The stored task is corrupt.' };

    const startedAt = performance.now();
    const { input, catalog } = loaded;
    const throttle = new ProgressThrottle((update) =>
      claim.progress(update).then(
        (stop) => control.applyStop(stop),
        (err: unknown) => log.warn({ err }, 'Progress could not be recorded'),
      ),
    );
    const { batcher, onMessage } = this.#taskLog(claim);
    const journal = this.#journal(claim, loaded);
    const deps = {
      journal,
      control,
      log,
      onMessage,
      output: batcher.print,
      progress: throttle.report,
    };
    const exit = await (tool.isolate
      ? runIsolated(tool, input, { ...deps, catalog, settings })
      : runAttempt(tool, input, {
          files: createFiles({ store: files.store, catalog }),
          download: builtInTool(this.deps.tools, 'download'),
          ...deps,
        }));
    throttle.close();
    await batcher.close();

    const now = performance.now();
    const reason = control.reason?.kind;
    if (reason) log.info({ reason }, 'The tool was told to stop');
    if (reason === 'cancelled')
      telemetry.emit('stopped', { ...about, duration: now - control.stoppedAt });
    if (control.abandoned) {
      log.warn('The tool ignored its signal. It may still be running, but has lost its slot');
      telemetry.emit('abandoned', about);
    }
    telemetry.emit('attemptEnded', { duration: now - startedAt, ...about });
    return withFileLinks(exit, input, files.finderFor(attempts.namespace, owner), log);
  }

  #journal(claim: Claim, { input, baseUrl, trace }: Loaded): Journal {
    const { tools, settings } = this.deps;
    const { owner, scopes, claims, lenient } = input;
    const { maxArgumentsSize, maxChildrenPerOwner: maxChildren } = settings;
    // Taken here, within the attempt's span, so that its children's spans go under that.
    const caller = { scopes, claims, baseUrl, trace: activeTrace() ?? trace };
    const childDeps = { owner, scopes, claims, lenient, tools, maxArgumentsSize, log: this.#log };
    const admit: ChildAdmission['admit'] = (tool, args) => admitChild(tool, args, childDeps);
    const waits = (this.#waits = new StoredWaits(claim, { caller, maxChildren, admit }));
    if (this.#woken) waits.markStale();
    return {
      remember: (memoId, value, mayStop) =>
        claim.remember(memoId, value, mayStop && this.deps.isFull(claim.task.pool)),
      forget: (memoIds) => claim.forget(memoIds),
      sync: (begun) => waits.sync(begun),
    };
  }

  #taskLog(claim: Claim): { batcher: LogBatcher; onMessage?: OnMessage } {
    const onError = (err: unknown): void =>
      this.#log.warn({ err }, 'Messages or output could not be kept');
    const batcher = new LogBatcher(
      (lines, output) => claim.log(lines, output).catch(onError),
      () => this.deps.processes.now(),
    );
    return { batcher, onMessage: claim.task.taskLogs && batcher.add };
  }

  async #commit(claim: Claim, ending: Ending): Promise<Finished> {
    const { settings } = this.deps;
    const leaving = this.#leaving;
    const seen = this.#waits?.seen;
    const budget = { all: settings.maxResultBytes, owner: settings.maxResultBytesPerOwner };
    const finished = await claim.finish(ending, { leaving, budget, seen });
    if (finished.lost) this.#log.warn('The lock was lost, so this attempt counts for nothing');
    if (!finished.overBudget) return finished;

    const limit = {
      all: `${formatSize(budget.all)} (--max-result-bytes)`,
      owner: `${formatSize(budget.owner)} (--max-result-bytes-per-owner)`,
      quota: 'room in Redis (--max-redis-bytes-per-owner)',
    }[finished.overBudget];
    const because = `its result would take stored results past their limit of ${limit}`;
    return claim.finish(resultRefused('result_budget', because), { leaving });
  }

  async #cleanUp(tool: Tool, claim: Claim, outcome: Outcome): Promise<void> {
    this.#stage = 'cleaning';
    const control = (this.#control = new Control(this.deps.settings.abortGrace));
    const loaded = this.#open(claim);
    const { batcher, onMessage } = this.#taskLog(claim);
    const ending = await traceCleanup(claim, async () => {
      if (!loaded) return 'failed';
      const files = createFiles({ store: this.deps.files.store, catalog: loaded.catalog });
      return runCleanup(tool, loaded.input, outcome, {
        journal: claim,
        control,
        files,
        log: this.#log,
        onMessage,
      });
    });
    await batcher.close();
    await claim.cleaned(ending, backoff((claim.task.failures ?? 0) + 1));
  }
}
