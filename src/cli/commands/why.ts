import type { Command } from 'commander';
import { printFields, printJson, printTable } from '../client/output.js';
import type { Explanation } from '../redis/explain.js';
import { inDeployment } from '../redis/in-deployment.js';
import { addSettings, type Flags } from '../settings.js';

export function addWhyCommand(tasks: Command): void {
  addSettings(tasks.command('why <id>'))
    .description("show why any owner's task failed; needs the deployment's secret, and is audited")
    .option('--json', 'print JSON')
    .action(why);
}

async function why(id: string, { json, ...flags }: Flags): Promise<void> {
  const explanation = await inDeployment(flags, (deployment) => deployment.explain(id));
  if (json) printJson(explanation);
  else print(explanation);
}

function print(task: Explanation): void {
  const { diagnostics, report, failures = [], failedChildren, log } = task;
  const facts = {
    task: task.taskId,
    owner: task.owner,
    tool: task.tool,
    parent: task.parent,
    outcome: task.outcome ?? `none yet: it is ${task.state}`,
    kind: diagnostics?.kind,
    message: diagnostics?.message,
    'next step': diagnostics?.nextStep,
    report: report && `${report.url} (file ${report.file})`,
    'retried as': task.retriedAs,
  };
  printFields(facts);
  printSection(
    ['FILE', 'KIND', 'MESSAGE'],
    failures.map(({ path, kind, message }) => [path, kind, message]),
  );
  printSection(
    ['FAILED CHILD', 'TOOL', 'ITEM', 'KIND', 'MESSAGE'],
    failedChildren.map(({ taskId, tool, item = '-', diagnostics: { kind, message } }) => [
      taskId,
      tool,
      String(item),
      kind,
      message,
    ]),
  );
  if (task.moreFailedChildren) console.log('More children have failed; these are the latest.');
  printSection(
    ['LOGGED', 'LEVEL', 'MESSAGE'],
    log.map(({ time, level, message }) => [time, level, message]),
  );
}

function printSection(heading: string[], rows: string[][]): void {
  if (rows.length === 0) return;
  console.log();
  printTable([heading, ...rows]);
}
