import { pino } from 'pino';
import { newId } from '../../base/id.js';
import { fromJson, isJsonObject, type JsonObject, toJson } from '../../base/json.js';
import type { Log } from '../../base/log/logger.js';
import { didYouMean } from '../../base/suggestion.js';
import { parseSettings, SETTINGS } from '../../settings/settings.js';
import { LOCAL_OWNER } from '../../task/owner.js';
import type { Ability, Answer, Question } from '../../task/question.js';
import { errorResult, type ToolResult } from '../../task/result.js';
import type { AttemptEnding, Outcome } from '../../task/states.js';
import { admit, type Admitted } from '../../tool/admit.js';
import { checkAnswer, checkCallback, leavesOpen } from '../../tool/answers.js';
import type { Stored } from '../../tool/context.js';
import { isTool, type Tool } from '../../tool/define-tool.js';
import { describeTool } from '../../tool/describe.js';
import { isToolError } from '../../tool/errors.js';
import type { Files, StoredFile } from '../../tool/files.js';
import { declares } from '../../tool/json-schema.js';
import { enforcedBy } from '../../tool/schema.js';
import { Clock } from './clock.js';
import { type Moment, Moments } from './moments.js';
import { ScratchFiles } from './scratch-files.js';
import { SimulatedTask, type Simulation, type World } from './simulated-task.js';
import { MissingScript } from './simulated-waits.js';

export type { Moment };

/**
 * For a form: its fields, `'decline'` or `'cancel'`. For a URL: `'accept'`, `'decline'` or
 * `'cancel'`. For sampling: the model's text, or a whole result.
 */
export type ScriptedAnswer = JsonObject | string;

interface RecordedLine {
  level: string;
  message?: string;
  /** As they were given: `err` is still the error itself. */
  fields: JsonObject;
}

export interface RunOptions {
  /** By the key of the question. */
  answers?: Record<string, ScriptedAnswer>;
  /** The body that is posted to a callback, by its key. One without a body reaches its timeout. */
  callbacks?: Record<string, unknown>;
  /** The tools that it calls by name. One of these also stands in for a definition of its name. */
  tools?: readonly Tool[];
  /** Kills the worker at this moment, or at each of these. */
  crashAfter?: Moment | Moment[];
  /** Cancels the task at this moment. */
  cancelAfter?: Moment;
  /** Default `local`. */
  owner?: string;
  /** What `ctx.scopes` and `ctx.claims` are. Default `'all'`, and none. */
  scopes?: readonly string[];
  claims?: JsonObject;
}

export interface ToolRun<Output = unknown> {
  outcome: Outcome;
  /** What a client gets, if the outcome is `succeeded` or `tool_error`. */
  result?: ToolResult;
  /** The result's `structuredContent`, if the outcome is `succeeded`. */
  output?: Stored<Output>;
  /** What the tool threw, if the outcome is `failed`. A client is never shown it. */
  error?: unknown;
  /** Every call of `ctx.progress`, unthrottled. */
  progress: { done: number; total?: number; message?: string }[];
  /** What it gave `ctx.output`, over all attempts: the last million characters or so. */
  printed: string;
  /** How each start of `run` ended. */
  attempts: AttemptEnding[];
  /** What was asked and answered, each once. */
  questions: { key: string; params: JsonObject }[];
  /** The owner's files at the end. Their links are dead. */
  files: (StoredFile & { content: Buffer })[];
  logs: RecordedLine[];
  /** Absent if the tool has no `cleanup`, or never started. */
  cleanup?: 'succeeded' | 'failed';
  /** Whether the tool was still running two seconds after its signal. */
  ignoredSignal: boolean;
}

const OPTIONS = [
  'answers',
  'callbacks',
  'tools',
  'crashAfter',
  'cancelAfter',
  'owner',
  'scopes',
  'claims',
];
const FILE_FIELDS = ['name', 'path', 'size', 'sha256', 'url', 'expiresAt'];
const ASKABLE: Ability[] = ['form', 'url', 'sampling', 'sampling_with_tools'];

/**
 * Runs one task of a tool to its end in this process, through the real runner and without Redis.
 * `input` may be a function that first stores the files which the tool is to read.
 * Rejects only for a fault of the test, such as a missing answer or a moment that never came.
 */
export async function runTool<Input, Output>(
  tool: Tool<Input, Output>,
  input: NoInfer<Input | ((files: Files) => Promise<Input>)>,
  options: RunOptions = {},
): Promise<ToolRun<Output>> {
  if (!isTool(tool)) throw new TypeError('runTool needs a tool that defineTool() has made.');
  const stray = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (stray) throw new TypeError(`"${stray}" is not an option.${didYouMean(stray, OPTIONS)}`);
  const { tools = [] } = options;
  if (!Array.isArray(tools) || !tools.every(isTool))
    throw new TypeError('"tools" must be a list of tools that defineTool() has made.');
  // What a front end would refuse to start with.
  if (!tool.internal) describeTool(tool, true);

  const files = new ScratchFiles();
  try {
    const args: unknown =
      input instanceof Function ? asArguments(tool, await input(files.open())) : input;
    const run = await simulate(
      tool,
      JSON.parse(toJson(args ?? {}, { spellNumbers: true })!) as JsonObject,
      options,
      files,
    );
    return { ...run, files: await files.contents() } as ToolRun<Output>;
  } finally {
    await files.remove();
  }
}

/** A stored file may be given as it is, and stands for those of its fields that the tool declares. */
function asArguments(tool: Tool, given: unknown): unknown {
  if (!isJsonObject(given) || !['file', 'sha256', 'url'].every((key) => key in given)) return given;
  const json = enforcedBy(tool.inputSchema);
  const isWanted = (key: string): boolean => !FILE_FIELDS.includes(key) || declares(json, [key]);
  return Object.fromEntries(Object.entries(given).filter(([key]) => isWanted(key)));
}

async function simulate(
  tool: Tool,
  args: JsonObject,
  options: RunOptions,
  files: ScratchFiles,
): Promise<Omit<ToolRun, 'files'>> {
  const {
    answers = {},
    callbacks = {},
    owner = LOCAL_OWNER,
    scopes = 'all',
    claims = {},
  } = options;
  const { maxArgumentsSize, maxResultSize } = parseSettings(SETTINGS, {});
  const seen: Pick<ToolRun, 'questions' | 'logs'> = { questions: [], logs: [] };
  const world: World = {
    clock: new Clock(),
    tools: new Map([tool, ...(options.tools ?? [])].map((known) => [known.name, known])),
    files,
    log: recordingInto(seen.logs),
    maxArgumentsSize,
    answer(question) {
      const answer = answerFrom(answers, question);
      seen.questions.push({ key: question.key, params: roundTrip(question.params) as JsonObject });
      return answer;
    },
    callback({ key, schema }) {
      if (Object.hasOwn(callbacks, key)) return checkCallback(schema, roundTrip(callbacks[key]));
      throw new MissingScript(
        `The tool waits for the callback "${key}". Add that key to "callbacks".`,
      );
    },
  };
  const caller = { owner, scopes, claims, askable: ASKABLE } as const;

  let admitted: Admitted;
  try {
    const askClient = async (questions: Question[]): Promise<Answer[]> =>
      questions.map((question) => world.answer(question));
    admitted = await admit(tool, args, {
      ...caller,
      askClient,
      log: world.log,
      maxArgumentsSize: Infinity,
    });
  } catch (error) {
    if (!isToolError(error)) throw error;
    const unstarted = { progress: [], printed: '', attempts: [], ignoredSignal: false };
    return { ...seen, ...unstarted, outcome: 'tool_error', result: errorResult(error.diagnostics) };
  }

  const crashes = new Moments('crashAfter', options.crashAfter);
  const cancels = new Moments('cancelAfter', options.cancelAfter);
  const input: Simulation['task'] = {
    ...caller,
    taskId: newId(),
    prepared: roundTrip(admitted.prepared),
    arguments: admitted.args,
    defaults: admitted.defaults,
    path: 'tasks_2026',
    depth: 0,
    maxResultSize,
  };
  const task = new SimulatedTask({ tool, task: input, crashes, cancels }, world);
  const outcome = await task.run();
  if (world.mistake) throw world.mistake;
  const { ending, progress, attempts, cleanup, ignoredSignal } = task;
  const error = outcome === 'failed' ? task.error : undefined;
  for (const moments of [crashes, cancels]) {
    moments.assertAllCame(`the task ended as "${outcome}"`, error);
  }
  const result = ending && 'result' in ending ? ending.result : undefined;
  const output = outcome === 'succeeded' ? result?.structuredContent : undefined;
  const printed = task.printed.take().text;
  return {
    ...seen,
    outcome,
    result,
    output,
    error,
    progress,
    printed,
    attempts,
    cleanup,
    ignoredSignal,
  };
}

function roundTrip(value: unknown): unknown {
  return fromJson(toJson(value));
}

/** The test's answer, checked as a front end would. Throws if there is none, or it does not fit. */
function answerFrom(script: Record<string, ScriptedAnswer>, question: Question): Answer {
  const { key } = question;
  const given = Object.hasOwn(script, key) ? script[key] : undefined;
  if (given === undefined) {
    const suggestion = didYouMean(key, Object.keys(script)).replace('Did you mean', 'Rename');
    throw new MissingScript(`The tool asked "${key}". Add that key to "answers".${suggestion}`);
  }
  const answer = checkAnswer(question, { result: roundTrip(asClientResult(question, given)) });
  if (!leavesOpen(question, answer)) return answer;
  throw new MissingScript(`"cancel" does not answer "${key}", which has keepOpen.`);
}

function asClientResult({ kind }: Question, given: ScriptedAnswer): JsonObject {
  if (kind !== 'sampling') {
    return typeof given === 'string' ? { action: given } : { action: 'accept', content: given };
  }
  if (typeof given !== 'string') return given;
  return { role: 'assistant', content: { type: 'text', text: given }, model: 'test' };
}

/** A logger that prints nothing, and keeps its lines. */
function recordingInto(lines: RecordedLine[]): Log {
  return pino(
    {
      level: 'debug',
      hooks: {
        logMethod([first, second]: unknown[], _write, number) {
          const level = pino.levels.labels[number] ?? 'info';
          if (typeof first === 'string')
            return void lines.push({ level, message: first, fields: {} });
          const fields = first instanceof Error ? { err: first } : { ...(first as object) };
          lines.push({ level, message: second as string | undefined, fields });
        },
      },
    },
    { write: () => {} },
  );
}
