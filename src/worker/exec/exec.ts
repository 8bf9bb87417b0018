import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { open, rm, writeFile } from 'node:fs/promises';
import { constants } from 'node:os';
import { basename } from 'node:path';
import { z } from 'zod';
import { codeOf, ignore } from '../../base/errors.js';
import { withTimeout } from '../../base/timeout.js';
import { OUTPUT_QUOTE } from '../../task/output.js';
import type { ToolContext } from '../../tool/context.js';
import type { Tool } from '../../tool/define-tool.js';
import { isToolError, ToolError, wrongCall } from '../../tool/errors.js';
import {
  type ExecOptions,
  type ExecResult,
  isInsideWorkingDirectory,
  progressPatternOf,
} from '../../tool/exec.js';
import { childEnv } from '../child-env.js';
import { ProcessGroup, startingIn } from '../process-group.js';
import { CommandLog } from './command-log.js';
import { stageInputs } from './inputs.js';
import { findOutputs, readResult, storeOutputs } from './outputs.js';
import { Printed } from './printed.js';
import { makeFolder, removeFolder, withPipe } from './work-folder.js';

/** How long a program has between SIGTERM and SIGKILL. */
const GRACE = 1500;
/** A process that left the group can keep the output open after the group has ended. Wait this long. */
const DRAIN_TIMEOUT = 500;

const INSIDE = z.string().refine(isInsideWorkingDirectory, 'must be inside the working directory');
const CALL = z.object({
  argv: z.array(z.string()).min(1),
  options: z.strictObject({
    inputs: z.record(INSIDE, z.string()).optional(),
    outputs: z.array(INSIDE).optional(),
    progress: z.union([z.string(), z.instanceof(RegExp)]).optional(),
    env: z.record(z.string(), z.string()).optional(),
    stdin: z.union([z.string(), z.instanceof(Uint8Array)]).optional(),
    successCodes: z.array(z.int()).optional(),
  }),
});

export interface ExecDeps {
  ctx: ToolContext<unknown>;
  /** Fires when the attempt is told to stop, or has ended. */
  signal: AbortSignal;
  /** The built-in tool, which fetches inputs that are addresses. */
  download?: Tool;
}

interface ProgramExit {
  exitCode: number;
  signal: NodeJS.Signals | null;
}

/** `ctx.exec`: runs a program in a folder of its own, and leaves neither of them behind. */
export function exec(
  argv: readonly string[],
  options: ExecOptions,
  deps: ExecDeps,
): Promise<ExecResult> {
  const [issue] = CALL.safeParse({ argv, options }).error?.issues ?? [];
  if (issue) throw wrongCall(`ctx.exec's ${issue.path.join('.')} is wrong: ${issue.message}.`);
  const pattern = options.progress === undefined ? undefined : progressPatternOf(options.progress);
  if (options.progress !== undefined && !pattern)
    throw wrongCall("ctx.exec's progress must be a regular expression with a group (?<done>…).");
  if (argv.some((word) => word.includes('\0')))
    throw new ToolError(
      'An argument contains a NUL character, which cannot be passed to a program.',
      {
        kind: 'invalid_arguments',
      },
    );
  return makeFolder().then((folder) =>
    runIn(folder, argv, { ...options, pattern }, deps).finally(() =>
      removeFolder(folder).catch((err: unknown) =>
        deps.ctx.log.warn({ err }, "A command's folder could not be removed"),
      ),
    ),
  );
}

async function runIn(
  folder: string,
  argv: readonly string[],
  options: ExecOptions & { pattern?: RegExp },
  { ctx, signal, download }: ExecDeps,
): Promise<ExecResult> {
  // `ctx.signal` never fires after the tool has returned, and the attempt would wait for the download.
  const inputs = await stageInputs(folder, options.inputs ?? {}, { ...ctx, signal }, download);
  const printed = new Printed(
    {
      output: (text) => ctx.output(text),
      progress: (done, total) => ctx.progress(done, total),
      onSlowPattern: () => ctx.log.warn('The progress pattern is too slow, and is no longer tried'),
    },
    options.pattern,
  );
  const log = new CommandLog(ctx.files, (err) =>
    ctx.log.warn({ err }, "The command's log could not be stored"),
  );
  const exit = await runProgram(folder, argv, options, signal, (chunk) => {
    printed.add(chunk);
    return log.add(chunk);
  }).catch(async (error: unknown) => {
    await log.end(false);
    throw error;
  });
  printed.end();

  const result: ExecResult = { exitCode: exit.exitCode, output: printed.tail, files: [] };
  const whole = await log.end(printed.cut);
  if (whole) result.log = whole;
  let error = failureOf(basename(argv[0]!), exit, options.successCodes ?? [0], printed.tail);
  try {
    const { paths, missing } = await findOutputs(folder, options.outputs ?? [], inputs);
    error ??= missing;
    result.files = await storeOutputs(folder, paths, ctx.files);
    const json = await readResult(folder);
    if (json !== undefined) result.result = json;
  } catch (thrown) {
    if (!isToolError(thrown)) throw thrown;
    error ??= thrown;
  }
  if (error) throw Object.assign(error, { result });
  return result;
}

/** Resolves once the program and its children have ended. A promise from `onOutput` pauses the output. */
async function runProgram(
  folder: string,
  [program, ...args]: readonly string[],
  { env, stdin }: ExecOptions,
  signal: AbortSignal,
  onOutput: (chunk: Buffer) => Promise<void> | undefined,
): Promise<ProgramExit> {
  // Python buffers its output unless it goes to a terminal.
  const options = { cwd: folder, detached: true, env: childEnv({ PYTHONUNBUFFERED: '1', ...env }) };
  const input = stdin === undefined ? undefined : await unnamedFile(`${folder}.stdin`, stdin);
  let group: ProcessGroup | undefined;
  try {
    const [exited, output] = await withPipe((fd) => {
      signal.throwIfAborted();
      return startingIn(folder, () => {
        const child: ChildProcess = spawn(program!, args, {
          ...options,
          stdio: [input?.fd ?? 'ignore', fd, fd],
        });
        group = new ProcessGroup(child);
        return once(child, 'exit', { signal }) as Promise<[number | null, NodeJS.Signals | null]>;
      });
    });
    let running = true;
    output.on('data', (chunk: Buffer) => {
      const room = onOutput(chunk);
      if (room && running && output.pause()) void room.then(() => output.resume());
    });
    const closed = once(output, 'close').catch(ignore);
    const [code, killedBy] = await exited.finally(async () => {
      await group!.end(GRACE);
      running = false;
      output.resume();
      await withTimeout(DRAIN_TIMEOUT, closed);
      output.destroy();
    });
    return { exitCode: code ?? 128 + constants.signals[killedBy!], signal: killedBy };
  } catch (error) {
    signal.throwIfAborted();
    throw notStarted(program!, error);
  } finally {
    await input?.close();
  }
}

/** A file and not a pipe, so that a program may read it late, in part, or as `/dev/stdin`. */
async function unnamedFile(path: string, content: string | Uint8Array): ReturnType<typeof open> {
  await writeFile(path, content);
  return open(path).finally(() => rm(path));
}

function notStarted(program: string, cause: unknown): unknown {
  const code = codeOf(cause);
  if (code === 'E2BIG')
    return new ToolError('The arguments are too long for a command.', {
      kind: 'invalid_arguments',
      nextStep: 'Pass large data as a file.',
    });
  if (code !== 'ENOENT' && code !== 'EACCES') return cause;
  const why =
    code === 'ENOENT' ? 'is not installed on this worker' : 'may not be run on this worker';
  return new ToolError(`The program "${program}" ${why}.`, {
    kind: 'not_installed',
    nextStep: 'Ask the operator to install it.',
    cause,
  });
}

function failureOf(
  program: string,
  { exitCode, signal }: ProgramExit,
  successCodes: readonly number[],
  output: string,
): ToolError | undefined {
  if (!signal && successCodes.includes(exitCode)) return undefined;
  const memory =
    exitCode === 128 + constants.signals.SIGKILL ? ', as happens when memory runs out' : '';
  const how = signal ? `was killed by ${signal}` : `exited with code ${exitCode}`;
  // Some hosts show a model only the message.
  const end = output.trimEnd().split('\n').slice(-5).join('\n').slice(-1000);
  return new ToolError(`${program} ${how}${memory}.${end && OUTPUT_QUOTE + end}`, {
    kind: 'command_failed',
    outcome: signal ? 'unknown' : 'failed',
    nextStep: 'Read its output, and deal with the cause before calling the tool again.',
  });
}
