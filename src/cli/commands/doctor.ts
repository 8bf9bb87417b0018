import type { Command } from 'commander';
import type { Flags } from '../launch.js';
import { addSettings } from '../settings.js';

export function addDoctorCommand(program: Command): void {
  addSettings(program.command('doctor'))
    .description('check a deployment: Redis, workers, secrets and the file store')
    .option('--json', 'print the checks as JSON')
    .action(async (flags: Flags) => (await import('../doctor/report.js')).doctor(flags));
}
