import type { Command } from 'commander';
import { oneLine } from '../../base/log/terminal-text.js';
import type { Connection, ListedTask, TaskFilter } from '../../client/connection.js';
import { ClientError } from '../../client/errors.js';
import { type Answer, questionsIn } from '../../client/questions.js';
import { diagnosticsIn } from '../../task/result.js';
import { OUTCOMES, STATUS_OF, STATUSES } from '../../task/states.js';
import { DIAGNOSTICS_META, outcomeOf, TOOL_META, WORKFLOW_META } from '../../task/wire.js';
import {
  addClientFlags,
  type ClientFlags,
  CommandError,
  connect,
  defaultToStdio,
} from '../client/client.js';
import { follow } from '../client/follow.js';
import {
  printEnding,
  printJson,
  printResult,
  printTable,
  withoutEnvelope,
} from '../client/output.js';
import { parsePairs } from '../client/pairs.js';
import { Prompt } from '../client/prompt.js';
import { wholeId } from '../client/task-id.js';
import { parseTime } from '../client/time.js';
import { addWhyCommand } from './why.js';

type ListFlags = ClientFlags & { [Name in keyof TaskFilter]?: string } & { all?: boolean };

const LIST_LENGTH = 50;
const CHILDREN_SHOWN = 10;

export function addTasksCommand(program: Command): void {
  const tasks = program
    .command('tasks')
    .description('list, inspect, cancel, answer and retry tasks')
    .addHelpText('after', '\nAn <id> may be shortened to its first 4 or more characters.')
    .hook('preAction', defaultToStdio);
  const command = (usage: string, description: string): Command =>
    addClientFlags(tasks.command(usage)).description(description);

  command('list', `list the newest ${LIST_LENGTH} tasks`)
    .option('--status <status>', `one of ${STATUSES.join(', ')}`)
    .option('--outcome <outcome>', `one of ${OUTCOMES.join(', ')}`)
    .option('--tool <name>', 'only the tasks of this tool')
    .option('--since <time>', 'a duration such as 12h, or an ISO time')
    .option('--parent <id>', "list this task's children, which are otherwise left out")
    .option('--all', `list all tasks, not only the newest ${LIST_LENGTH}`)
    .action(list);
  command('show <id>', "show a task's status, questions, children and result").action(show);
  command('watch <id>', 'follow a task until it ends; Ctrl-C leaves it running').action(watch);
  command('cancel <id>', 'cancel a task').action(cancel);
  command(
    'answer <id> [fields...]',
    'answer the questions of a task, with field=value or at a prompt',
  )
    .option('--key <key>', 'which question, if there are several')
    .option('--decline', 'decline to answer')
    .action(answer);
  command('retry <id>', "run a task that did not succeed again, and print the new task's id")
    .option('--force', 'retry even if the work may already have been done')
    .action(retry);
  command('logs <id>', 'print what the tool has logged').action(logs);
  addWhyCommand(tasks);
}

async function list(flags: ListFlags): Promise<void> {
  const filter = filterOf(flags);
  const connection = connect(flags);
  filter.parent &&= await wholeId(connection, filter.parent);
  const { tasks, more } = await newest(connection, filter, flags.all ? Infinity : LIST_LENGTH);
  // Tells a mistyped id from a task that has no children.
  if (filter.parent && tasks.length === 0) await connection.getTask(filter.parent);

  if (flags.json) printJson({ tasks });
  else if (tasks.length === 0) console.error('No tasks.');
  else printTasks(tasks);
  if (more) console.error('There are older tasks; --all lists them.');
}

/** The front end checks the values. An unset shell variable must not pass for "no filter". */
function filterOf(flags: ListFlags): TaskFilter {
  const given = (name: keyof TaskFilter): string | undefined => {
    const value = flags[name]?.trim();
    if (value === '') throw new CommandError(`--${name} is empty. Give it a value.`);
    return value;
  };
  const since = given('since');
  return {
    status: given('status')?.toLowerCase() as TaskFilter['status'],
    outcome: given('outcome')?.toLowerCase() as TaskFilter['outcome'],
    tool: given('tool'),
    since: since && parseTime('--since', since),
    parent: given('parent'),
  };
}

async function newest(
  connection: Connection,
  filter: TaskFilter,
  count: number,
): Promise<{ tasks: ListedTask[]; more: boolean }> {
  const tasks: ListedTask[] = [];
  for await (const task of connection.list(filter)) {
    if (tasks.length === count) return { tasks, more: true };
    tasks.push(task);
  }
  return { tasks, more: false };
}

function printTasks(tasks: ListedTask[]): void {
  const rows = tasks.map(({ taskId, tool, status, createdAt, outcome = '-', ...task }) => [
    taskId,
    tool,
    status,
    createdAt,
    outcome,
    (task.item === undefined ? '' : `Item ${task.item}: `) + (task.failures ?? task.statusMessage),
  ]);
  printTable([['TASK', 'TOOL', 'STATUS', 'CREATED', 'OUTCOME', 'MESSAGE'], ...rows]);
}

async function show(id: string, flags: ClientFlags): Promise<void> {
  const connection = connect(flags);
  const task = await connection.getTask(await wholeId(connection, id));
  if (flags.json) return printJson(withoutEnvelope(task));
  const outcome = outcomeOf(task);
  const { parent, item, children, batches, failures, waits, retryOf, retriedAs } =
    task._meta?.[WORKFLOW_META] ?? {};
  const diagnostics = task.result?.isError
    ? diagnosticsIn(task.result)
    : task._meta?.[DIAGNOSTICS_META];
  const fields = {
    task: task.taskId,
    tool: task._meta?.[TOOL_META],
    status: outcome ? STATUS_OF[outcome] : task.status,
    outcome,
    kind: diagnostics?.kind,
    message: task.statusMessage,
    failures,
    created: task.createdAt,
    updated: task.lastUpdatedAt,
    // A parked task's message says what it waits for already, unless it has a question.
    waits: waits && !task.statusMessage.includes(waits) && waits,
    parent,
    item: item?.toString(),
    children,
    batches,
    'retry of': retryOf,
    'retried as': retriedAs,
  };
  printTable([
    ...Object.entries(fields).flatMap(([name, text]) => (text ? [[name, text]] : [])),
    ...questionsIn(task).map(({ key, message }) => ['question', `${key}: ${message}`]),
  ]);
  if (children ?? batches) await showChildren(connection, task.taskId);
  if (!task.result || task.result.isError) return;
  console.log();
  printResult(task.result);
}

async function showChildren(connection: Connection, parent: string): Promise<void> {
  try {
    const { tasks, more } = await newest(connection, { parent }, CHILDREN_SHOWN);
    if (tasks.length === 0) return;
    console.log();
    printTasks(tasks);
    if (more)
      console.error(
        `There are older children; "longhaul tasks list --parent ${parent}" lists them.`,
      );
  } catch (error) {
    // An anonymous caller may read a task, but list none.
    if (!(error instanceof ClientError)) throw error;
    console.error(`Its children cannot be listed: ${oneLine(error.message)}`);
  }
}

async function watch(id: string, flags: ClientFlags): Promise<void> {
  const connection = connect(flags);
  // Not retried, so that a wrong --url is reported at once.
  const { taskId } = await connection.getTask(await wholeId(connection, id));
  printEnding(await follow(connection, taskId, new Prompt(), flags), flags.json);
}

async function cancel(id: string, flags: ClientFlags): Promise<void> {
  const connection = connect(flags);
  const task = await connection.cancel(await wholeId(connection, id));
  if (task.status !== 'cancelled')
    throw new CommandError(`The task had already ended: ${task.statusMessage}`);
  if (flags.json) printJson(withoutEnvelope(task));
  else console.log(oneLine(task.statusMessage));
}

async function answer(
  id: string,
  fields: string[],
  flags: ClientFlags & { key?: string; decline?: boolean },
): Promise<void> {
  const connection = connect(flags);
  const task = await connection.getTask(await wholeId(connection, id));
  const questions = questionsIn(task);
  if (questions.length === 0)
    throw new CommandError(`The task has no question for you: ${task.statusMessage}`);
  const chosen = questions.filter(({ key }) => key === (flags.key ?? key));
  if (chosen.length === 0 || (chosen.length > 1 && fields.length > 0)) {
    const keys = questions.map(({ key }) => key);
    throw new CommandError(`Say which question with --key: ${keys.join(', ')}.`);
  }

  const prompt = new Prompt();
  for (const question of chosen) {
    let response: Answer | undefined = { action: 'decline' };
    if (fields.length > 0)
      response = { action: 'accept', content: parsePairs(fields, question.schema) };
    else if (!flags.decline) response = await prompt.elicit(question);
    if (!response)
      throw new CommandError('No answer was given. Pass it as field=value, or use a terminal.');
    await connection.answer(task.taskId, question.key, response);
  }
  if (flags.json) printJson(withoutEnvelope(await connection.getTask(task.taskId)));
  else console.log('Answered.');
}

async function retry(id: string, flags: ClientFlags & { force?: boolean }): Promise<void> {
  const connection = connect(flags);
  const retryOf = await wholeId(connection, id);
  const taskId = await connection.retry(retryOf, flags.force);
  if (flags.json) printJson({ taskId, retryOf });
  else console.log(taskId);
}

async function logs(id: string, flags: ClientFlags): Promise<void> {
  const connection = connect(flags);
  const lines = await connection.logs(await wholeId(connection, id));
  if (flags.json) printJson({ lines });
  else if (lines.length === 0) console.error('The task has logged nothing.');
  else printTable(lines.map(({ time, level, message }) => [time, level, message]));
}
