import type { Command } from 'commander';
import type { JsonObject } from '../../base/json.js';
import { didYouMean } from '../../base/suggestion.js';
import { type CallReply, callTool, inputSchemas, type ToolCall } from '../../client/call-tool.js';
import type { Connection } from '../../client/connection.js';
import { addClientFlags, type ClientFlags, CommandError, connect } from '../client/client.js';
import { follow } from '../client/follow.js';
import { printEnding, printJson, printResult, withoutEnvelope } from '../client/output.js';
import { parsePairs } from '../client/pairs.js';
import { Prompt } from '../client/prompt.js';
import { parseTime } from '../client/time.js';
import { watchLifetime } from '../lifetime.js';

const INTERRUPTED = 130;
const RETRY_CREATION_FOR = 10_000;

export type CallFlags = ClientFlags & { detach?: boolean; at?: string; idempotencyKey?: string };

export interface Call {
  name: string;
  /** Makes the arguments, given the tool's input schema. */
  argumentsFor: (schema: unknown) => JsonObject;
  print?: typeof printResult;
}

export function addCallCommand(program: Command): void {
  addCallFlags(program.command('call'))
    .description('run a tool and follow it; Ctrl-C cancels the task')
    .argument('<tool>')
    .argument('[arguments...]', 'as key=value; JSON for arrays and objects, or key.field=value')
    .action((name: string, words: string[], flags: CallFlags) =>
      runCall({ name, argumentsFor: (schema) => parsePairs(words, schema) }, flags),
    );
}

export function addCallFlags(command: Command): Command {
  return addClientFlags(command)
    .option('--detach', 'print the task id and leave the task running')
    .option('--at <time>', 'start no sooner than this: an ISO time, or a duration from now')
    .option(
      '--idempotency-key <key>',
      'if a task already has this key, follow it instead of starting another',
    );
}

/** Calls a tool, follows its task and prints its result. Ctrl-C cancels the task. */
export async function runCall(call: Call, flags: CallFlags): Promise<void> {
  const { print = printResult } = call;
  const startAt = flags.at === undefined ? undefined : parseTime('--at', flags.at);
  const { idempotencyKey } = flags;
  const connection = connect(flags);
  const prompt = new Prompt();
  const reply = await startCall(connection, call, prompt, { startAt, idempotencyKey });
  if (reply.resultType === 'complete') return print(reply, flags.json);
  const { taskId } = reply;
  if (flags.detach) return flags.json ? printJson(withoutEnvelope(reply)) : console.log(taskId);
  await followCall(connection, taskId, flags, prompt, print);
}

/** Follows a task that this command has started, and prints its result. Ctrl-C cancels the task. */
export async function followCall(
  connection: Connection,
  taskId: string,
  flags: ClientFlags,
  prompt = new Prompt(),
  print = printResult,
): Promise<void> {
  const { stop, forceStop } = watchLifetime();
  // Closing the terminal must not cancel the task.
  process.removeAllListeners('SIGHUP');
  console.error(`Task ${taskId}`);
  const ended = await Promise.race([follow(connection, taskId, prompt, flags), stop]);
  if (ended) return printEnding(ended, flags.json, print);

  console.error('\nCancelling; Ctrl-C again leaves without waiting.');
  const cancelled = connection
    .with({ retryFor: Infinity })
    .cancel(taskId)
    .then((task) => printEnding(task, flags.json, print));
  await Promise.race([cancelled, forceStop]);
  process.exitCode = INTERRUPTED;
}

export async function inputSchemaOf(connection: Connection, name: string): Promise<unknown> {
  const schemas = await inputSchemas(connection);
  const inputSchema = schemas.get(name);
  if (inputSchema) return inputSchema;
  const names = [...schemas.keys()];
  throw new CommandError(
    `There is no tool "${name}".${didYouMean(name, names) || ` Use ${names.join(', ')}.`}`,
  );
}

async function startCall(
  connection: Connection,
  { name, argumentsFor }: Call,
  prompt: Prompt,
  terms: Pick<ToolCall, 'startAt' | 'idempotencyKey'>,
): Promise<CallReply> {
  const inputSchema = await inputSchemaOf(connection, name);
  return callTool(connection.with({ retryFor: RETRY_CREATION_FOR }), {
    name,
    arguments: argumentsFor(inputSchema),
    inputSchema,
    ...terms,
    async ask(question) {
      const answer = await prompt.elicit(question);
      if (answer) return answer;
      throw new CommandError(
        'The tool asks a question first. Run it in a terminal, or pipe the answers in.',
      );
    },
  });
}
