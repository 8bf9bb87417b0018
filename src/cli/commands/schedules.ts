import type { Command } from 'commander';
import { oneLine } from '../../base/log/terminal-text.js';
import { type Schedules, schedulesOn } from '../../client/schedules.js';
import type { Run, Schedule, ScheduleDetail } from '../../task/schedule.js';
import {
  addClientFlags,
  type ClientFlags,
  CommandError,
  connect,
  defaultToStdio,
} from '../client/client.js';
import { printJson, printTable } from '../client/output.js';
import { parsePairs } from '../client/pairs.js';
import { followCall, inputSchemaOf } from './call.js';

export function addSchedulesCommand(program: Command): void {
  const schedules = program.command('schedules').description('run tools on cron schedules');
  // Like `call`, `add` must not put work under a host's directory and credentials unasked.
  addClientFlags(schedules.command('add'))
    .description('add a schedule, or replace the one of that name')
    .argument('<name>')
    .argument('<tool>')
    .argument('[arguments...]', 'as key=value, like those of "call"')
    .requiredOption('--cron <expression>', "when to run, such as '0 2 * * *' for 02:00 each day")
    .option('--tz <zone>', 'the time zone, such as Europe/Berlin (default: UTC)')
    .action(add);
  const command = (usage: string, description: string): Command =>
    addClientFlags(schedules.command(usage))
      .description(description)
      .hook('preAction', defaultToStdio);

  command('list', 'list the schedules, with the next time and last run of each').action(list);
  command('show <name>', "show a schedule's arguments, next times and last runs").action(show);
  command('run <name>', 'run a schedule now, and follow the task; Ctrl-C cancels the task')
    .option('--detach', 'print the task id and leave the task running')
    .action(run);
  command('pause <name>', 'pause a schedule').action(pause);
  command('resume <name>', 'resume a paused schedule').action(resume);
  command('remove <name>', 'remove a schedule; a run in progress continues').action(remove);
}

async function add(
  name: string,
  tool: string,
  words: string[],
  flags: ClientFlags & { cron: string; tz?: string },
): Promise<void> {
  const { cron, tz: timeZone } = flags;
  // Without quotes, its second field would be reported as an unknown tool.
  if (!/[\s@]/.test(cron))
    throw new CommandError("--cron needs five fields, in quotes, such as '0 2 * * *'.");
  const connection = connect(flags);
  const input = parsePairs(words, await inputSchemaOf(connection, tool));
  const schedule = await schedulesOn(connection).put(name, { cron, timeZone, tool, input });
  if (flags.json) return printJson(schedule);
  if (schedule.paused) return console.log(oneLine(`Saved ${name}. It is still paused.`));
  console.log(oneLine(`Saved ${name}. Its next runs, in ${schedule.timeZone}:`));
  for (const time of schedule.upcoming) console.log(`  ${timeIn(schedule, time)}`);
}

async function list(flags: ClientFlags): Promise<void> {
  const schedules = await schedulesAt(flags).list();
  if (flags.json) return printJson({ schedules });
  if (schedules.length === 0) return console.error('No schedules.');
  const rows = schedules.map((schedule) => {
    const { name, tool, cron, timeZone, runs } = schedule;
    // A skipped time would hide how the run before it ended.
    const last = runs.find(({ outcome }) => outcome !== 'skipped') ?? runs[0];
    const ending = last ? [timeIn(schedule, last.at), last.outcome] : ['-', '-'];
    return [name, tool, cron, timeZone, timeIn(schedule, schedule.next), ...ending];
  });
  printTable([['NAME', 'TOOL', 'CRON', 'ZONE', 'NEXT', 'LAST RUN', 'OUTCOME'], ...rows]);
}

async function show(name: string, flags: ClientFlags): Promise<void> {
  const schedule = await schedulesAt(flags).get(name);
  if (flags.json) printJson(schedule);
  else printDetail(schedule);
}

function printDetail(schedule: ScheduleDetail): void {
  const { name, tool, input, cron, timeZone, upcoming, runs } = schedule;
  printTable([
    ['name', name],
    ['tool', tool],
    ['arguments', JSON.stringify(input)],
    ['cron', cron],
    ['zone', timeZone],
    ['next', upcoming.map((time) => timeIn(schedule, time)).join(', ') || 'paused'],
  ]);
  if (runs.length === 0) return;
  console.log();
  const rows = runs.map((one) => [
    timeIn(schedule, one.at),
    one.outcome,
    one.taskId ?? '-',
    noteOn(one, schedule),
  ]);
  printTable([['RUN', 'OUTCOME', 'TASK', 'NOTE'], ...rows]);
}

function noteOn({ outcome, error, manual, missedSince }: Run<string>, schedule: Schedule): string {
  const notes = [
    error?.kind ?? error?.class,
    outcome === 'skipped' && 'the previous run had not ended',
    manual && 'started by hand',
    missedSince && `times since ${timeIn(schedule, missedSince)} were missed`,
  ];
  return notes.filter(Boolean).join('; ');
}

async function run(name: string, flags: ClientFlags & { detach?: boolean }): Promise<void> {
  const connection = connect(flags);
  const { id: taskId } = await schedulesOn(connection).run(name);
  if (!flags.detach) await followCall(connection, taskId, flags);
  else if (flags.json) printJson({ taskId });
  else console.log(taskId);
}

async function pause(name: string, flags: ClientFlags): Promise<void> {
  report(flags, await schedulesAt(flags).pause(name), `Paused ${name}.`);
}

async function resume(name: string, flags: ClientFlags): Promise<void> {
  const schedule = await schedulesAt(flags).resume(name);
  const next = `${timeIn(schedule, schedule.next)} in ${schedule.timeZone}`;
  report(flags, schedule, `Resumed ${name}. Its next run is at ${next}.`);
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await schedulesAt(flags).remove(name);
  report(flags, { name, removed: true }, `Removed ${name}.`);
}

function report({ json }: ClientFlags, value: object, text: string): void {
  if (json) printJson(value);
  else console.log(oneLine(text));
}

function schedulesAt(flags: ClientFlags): Schedules {
  return schedulesOn(connect(flags));
}

/** Swedish writes a time as 2030-01-31 09:00:00. */
function timeIn({ timeZone }: Schedule, time: string | undefined): string {
  return time ? new Date(time).toLocaleString('sv', { timeZone }) : 'paused';
}
