import type { Command } from 'commander';
import { oneLine } from '../../base/log/terminal-text.js';
import { printJson } from '../client/output.js';
import type { Check } from '../doctor/checks.js';
import { deploymentSettings } from '../redis/locate.js';
import { addSettings, type Flags, mistypedVariables } from '../settings.js';

export function addDoctorCommand(program: Command): void {
  addSettings(program.command('doctor'))
    .description('check a deployment: Redis, workers, secrets and the file store')
    .option('--json', 'print JSON')
    .action(doctor);
}

const MARKS = { ok: 'ok', warning: 'warn', fatal: 'FAIL' };

/** Prints every check, and makes a fatal finding the command's failure. */
async function doctor({ json, ...flags }: Flags): Promise<void> {
  // Loaded here, so that other commands start without the Redis client.
  const { runChecks } = await import('../doctor/run-checks.js');
  const checks: Check[] = [];
  const report = (check: Check): void => {
    checks.push(check);
    if (!json) print(check);
  };
  const findings = mistypedVariables().map((problem) => ({
    severity: 'fatal' as const,
    problem,
    fix: 'Correct its name, or unset it.',
  }));
  if (findings.length > 0) report({ name: 'settings', summary: '', findings });
  for await (const check of runChecks(deploymentSettings(flags))) report(check);

  const ok = checks.every((check) => check.findings.every(({ severity }) => severity !== 'fatal'));
  if (!ok) process.exitCode = 1;
  if (!json) return;
  const brief = ({ summary, ...check }: Check): object =>
    check.findings.length > 0 ? check : { ...check, summary };
  printJson({ ok, checks: checks.map(brief) });
}

function print({ name, summary, findings }: Check): void {
  const line = (mark: string, subject: string, text: string): void =>
    console.log(`${mark.padEnd(6)}${subject.padEnd(11)}${oneLine(text)}`);
  if (findings.length === 0) line(MARKS.ok, name, summary);
  for (const { severity, problem, fix } of findings) {
    line(MARKS[severity], name, problem);
    line('', '', `Fix: ${fix}`);
  }
}
