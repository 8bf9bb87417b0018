import type { Command } from 'commander';
import { formatDuration } from '../../base/quantity.js';
import { printJson, printTable } from '../client/output.js';
import { inDeployment } from '../redis/in-deployment.js';
import { addSettings, type Flags } from '../settings.js';

export function addPoolsCommand(program: Command): void {
  const pools = program.command('pools').description("list, pause and resume a deployment's pools");
  addSettings(pools.command('list'))
    .description('show each pool, its workers and its jobs')
    .option('--json', 'print JSON')
    .action(list);
  addSettings(pools.command('pause <pool>'))
    .description("stop starting a pool's tasks; running ones finish")
    .action(pause);
  addSettings(pools.command('resume <pool>'))
    .description("start a paused pool's tasks again")
    .action(resume);
}

async function list({ json, ...flags }: Flags): Promise<void> {
  const pools = await inDeployment(flags, (deployment) => deployment.pools());
  if (json) return printJson({ pools });
  const rows = pools.map(({ pool, pausedAt, workers, slots, depth, oldestWait }) => [
    pool,
    ...[workers, slots, depth.active, depth.waiting, depth.held, depth.delayed].map(String),
    depth.waiting > 0 ? formatDuration(oldestWait) : '',
    pausedAt ? new Date(pausedAt).toISOString() : 'no',
  ]);
  printTable([
    ['POOL', 'WORKERS', 'SLOTS', 'ACTIVE', 'WAITING', 'HELD', 'DELAYED', 'OLDEST', 'PAUSED'],
    ...rows,
  ]);
}

async function pause(pool: string, flags: Flags): Promise<void> {
  const changed = await inDeployment(flags, ({ pauses }) => pauses.set(pool, true, 'command'));
  console.log(
    changed
      ? `Paused the pool "${pool}". Running tasks will finish, and the others can still time out.`
      : `The pool "${pool}" was paused already.`,
  );
}

async function resume(pool: string, flags: Flags): Promise<void> {
  const changed = await inDeployment(flags, ({ pauses }) => pauses.set(pool, false, 'command'));
  console.log(changed ? `Resumed the pool "${pool}".` : `The pool "${pool}" was not paused.`);
}
