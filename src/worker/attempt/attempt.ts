import { fromJson, toJson } from '../../base/json.js';
import type { Journal, StoredMemo } from '../../task/attempt.js';
import type { Ability } from '../../task/question.js';
import type { ToolResult } from '../../task/result.js';
import type { ClientPath, Outcome } from '../../task/states.js';
import { callDigest, type Wait } from '../../task/wait.js';
import type {
  CallerContext,
  CleanupContext,
  ResumableContext,
  ToolContext,
  ToolLog,
} from '../../tool/context.js';
import { Defaults, type StoredDefaults } from '../../tool/defaults.js';
import { type Tool, waitsInPlace } from '../../tool/define-tool.js';
import { throwIfError, ToolContractError } from '../../tool/errors.js';
import type { Files } from '../../tool/files.js';
import { unwrapRawResult } from '../../tool/raw-result.js';
import { check } from '../../tool/schema.js';
import { exec } from '../exec/exec.js';
import type { Control } from './control.js';
import { endWith, type Exit, exitOf } from './ending.js';
import { Memos } from './memos.js';
import type { OnOutput } from './output-buffer.js';
import { retrace } from './retrace.js';
import { toResult } from './returned.js';
import { Steps } from './steps.js';
import { type OnMessage, withMessagesTo } from './task-log.js';
import { waitMethods } from './wait-methods.js';
import { Waits } from './waits.js';

/** All that an attempt knows of its task, as plain JSON. */
export interface AttemptInput extends CallerContext {
  taskId: string;
  path: ClientPath;
  resumable: boolean;
  attempt: number;
  /** How many ancestors it has. */
  depth: number;
  /** Whether it counts towards a cap on running tasks. */
  capped: boolean;
  arguments: unknown;
  defaults?: StoredDefaults;
  /** Created by an earlier release, so checked less strictly: see `strict` in `TaskInput`. */
  lenient?: boolean;
  prepared?: unknown;
  askable: Ability[];
  memos: StoredMemo[];
  /** Whether it is the retry of a failed task, or may be retried itself: see `retrace`. */
  retraces?: boolean;
  maxResultSize: number;
}

/** Nothing here knows of Redis or BullMQ, so an isolated tool and `runTool` can supply their own. */
export interface AttemptDeps {
  journal: Journal;
  control: Control;
  files: Files;
  log: ToolLog;
  /** Told of each message of `ctx.log`, if the task keeps them. */
  onMessage?: OnMessage;
  progress: ToolContext['progress'];
  output: OnOutput;
  /** The built-in `download`, if this process has it. */
  download?: Tool;
  /** Overrides `LINGER`. */
  linger?: number;
  /** Told of each definition that the tool gives `ctx.call` or `ctx.map`. */
  onChildTool?: (tool: Tool) => void;
}

/** How long an inactive tool stays in its worker after a result, while other waits are open: see `Waits`. */
const LINGER = 30_000;
/** How long one attempt at a cleanup may hold its slot. */
const CLEANUP_TIMEOUT = 10 * 60_000;

/** Calls the tool's `run` once. Never throws. */
export async function runAttempt(tool: Tool, task: AttemptInput, deps: AttemptDeps): Promise<Exit> {
  const { control } = deps;
  try {
    const context = contextOf(tool, task, deps);
    const returned = await control.supervise(async () =>
      tool.run(await readInput(tool, task), context),
    );
    // A tool that returns after its signal may have left its loop early: that is no result.
    if (control.reason ?? control.misuse) throw control.reason ?? control.misuse;
    const result = await toResult(tool, returned, deps.log, task.lenient);
    if (task.path === 'child' && !result.isError)
      return endChildWith(
        result,
        returned,
        callDigest(tool.name, task.arguments),
        task.maxResultSize,
      );
    return endWith(result, task.maxResultSize);
  } catch (error) {
    return exitOf(control.misuse ?? error, control.reason, task.maxResultSize);
  }
}

/** Calls the tool's `cleanup` once. `control` must be a fresh one. Never throws. */
export async function runCleanup(
  tool: Tool,
  task: AttemptInput,
  outcome: Outcome,
  {
    journal,
    control,
    files,
    log,
    onMessage,
  }: Pick<AttemptDeps, 'control' | 'files' | 'log' | 'onMessage'> & {
    journal: Pick<Journal, 'remember'>;
  },
): Promise<'succeeded' | 'failed' | 'handed_off'> {
  const remember: Journal['remember'] = async (memoId, value) => {
    // The reply says that the task has ended, which must not stop its cleanup.
    const stop = await journal.remember(memoId, value);
    return stop === 'lock_lost' ? stop : undefined;
  };
  const memos = new Memos(task.memos, { remember }, control, task.lenient);
  const context: CleanupContext<unknown> = {
    taskId: task.taskId,
    owner: task.owner,
    scopes: task.scopes,
    claims: task.claims,
    prepared: task.prepared,
    outcome,
    log: withMessagesTo(onMessage, log),
    files,
    signal: control.signal,
    checkpoint: (key, schema) => memos.checkpoint(key, schema),
  };
  const timer = setTimeout(() => control.stop('timed_out'), CLEANUP_TIMEOUT);
  try {
    await control.supervise(async () =>
      throwIfError(await tool.cleanup?.(await readInput(tool, task), context)),
    );
    if (control.reason) throw control.reason;
    return 'succeeded';
  } catch (err) {
    if (control.reason?.kind === 'shutdown') return 'handed_off';
    log.warn({ err, outcome }, 'The cleanup threw');
    return 'failed';
  } finally {
    clearTimeout(timer);
  }
}

/** The front end checked the arguments, but a deploy may have changed the schema since. */
async function readInput(tool: Tool, task: AttemptInput): Promise<unknown> {
  const input = await check(tool.inputSchema, task.arguments, new Defaults(task.defaults));
  if (input.ok) return input.value;
  const shown = "The task's arguments no longer fit the tool's inputSchema.";
  throw new ToolContractError(`${shown} ${input.problems}.`, shown);
}

function contextOf(tool: Tool, task: AttemptInput, deps: AttemptDeps): ResumableContext<unknown> {
  const { journal, control, log, files } = deps;
  const remember: Journal['remember'] = (...args) => {
    waits.noteActivity();
    return journal.remember(...args);
  };
  const memos = new Memos(task.memos, { remember }, control, task.lenient);
  const steps = new Steps(memos, control);
  // A task that lingers still counts towards its caps, which its own children may be held by.
  const linger = (open: Wait[]): number =>
    task.capped && open.some(({ kind }) => kind === 'children') ? 0 : (deps.linger ?? LINGER);
  const parks = task.resumable && !waitsInPlace(tool);
  const waits: Waits = new Waits(steps, journal, control, parks ? linger : undefined);
  if (task.resumable) steps.deliveries = waits;
  if (task.retraces) waits.beforeGiving = (wait, update) => retrace(memos, journal, wait, update);
  const ctx: ResumableContext<unknown> = {
    taskId: task.taskId,
    owner: task.owner,
    scopes: task.scopes,
    claims: task.claims,
    attempt: task.attempt,
    prepared: task.prepared,
    log: withMessagesTo(deps.onMessage, log),
    files,
    get signal() {
      return control.signal;
    },
    progress(done, total, detail) {
      waits.noteActivity();
      deps.progress(done, total, detail);
    },
    output(text: unknown) {
      waits.noteActivity();
      // A tool in JavaScript may pass a number or a Buffer.
      deps.output(String(text));
    },
    exec: (argv, options = {}) =>
      control.track((signal) => exec(argv, options, { ctx, signal, download: deps.download })),
    step: (key, work) => steps.run(key, work) as never,
    checkpoint: (key, schema) => memos.checkpoint(key, schema),
    ...waitMethods(waits, task, deps),
  };
  return ctx;
}

/** No client sees a child's result, so it holds only the value for `ctx.call` and a digest of the call. */
function endChildWith(result: ToolResult, returned: unknown, call: string, maxBytes: number): Exit {
  const own = unwrapRawResult(returned) ? result : returned;
  const json = toJson(result.structuredContent ?? own, { spellNumbers: true });
  const ending = endWith(
    { content: [], structuredContent: { value: fromJson(json), call } },
    maxBytes,
  );
  return ending.kind === 'succeeded'
    ? { ...ending, bytes: Buffer.byteLength(json ?? '') + 1 }
    : ending;
}
