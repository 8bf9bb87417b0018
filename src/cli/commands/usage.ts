import type { Command } from 'commander';
import { formatDuration, formatSize } from '../../base/quantity.js';
import { USAGE_KEYS, type UsageKey } from '../../task/usage.js';
import { CommandError } from '../client/client.js';
import { printJson, printTable } from '../client/output.js';
import { parseTime } from '../client/time.js';
import { inDeployment } from '../redis/in-deployment.js';
import { addSettings, type Flags } from '../settings.js';

export function addUsageCommand(program: Command): void {
  addSettings(program.command('usage'))
    .description('show how many tasks, seconds and bytes each owner has used')
    .option(
      '--since <time>',
      'a duration such as 30d, or an ISO time; counted in whole UTC days',
      '7d',
    )
    .option('--by <keys>', `what to group by: any of ${USAGE_KEYS.join(', ')}`, 'owner,tool')
    .option('--json', 'print JSON')
    .action(usage);
}

async function usage({ since, by, json, ...flags }: Flags): Promise<void> {
  const keys = keysIn(String(by));
  const from = parseTime('--since', String(since));
  const rows = await inDeployment(flags, (deployment) => deployment.usage(from.getTime(), keys));
  if (json) return printJson({ rows });
  if (rows.length === 0) return console.error('No task has ended in that time.');
  printTable([
    [...keys.map((key) => key.toUpperCase()), 'TASKS', 'FAILED', 'TIME', 'BYTES'],
    ...rows.map((row) => [
      ...keys.map((key) => row[key]!),
      String(row.tasks),
      String(row.failed),
      formatDuration(row.seconds * 1000),
      formatSize(row.bytes),
    ]),
  ]);
}

function keysIn(list: string): UsageKey[] {
  const keys = list.split(',').map((given) => {
    const key = USAGE_KEYS.find((known) => known === given.trim().toLowerCase());
    if (key) return key;
    throw new CommandError(
      `--by: ${JSON.stringify(given)} is not one of ${USAGE_KEYS.join(', ')}. Write a list such as owner,tool.`,
    );
  });
  return [...new Set(keys)];
}
