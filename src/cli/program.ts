import { Command, CommanderError } from 'commander';
import { oneLine } from '../base/log/terminal-text.js';
import { VERSION } from '../base/version.js';
import { addCallCommand } from './commands/call.js';
import { addCopyCommand } from './commands/copy.js';
import { addDoctorCommand } from './commands/doctor.js';
import { addFilesCommand } from './commands/files.js';
import { addInitCommand } from './commands/init.js';
import { addPoolsCommand } from './commands/pools.js';
import { addSchedulesCommand } from './commands/schedules.js';
import { addServerCommands } from './commands/servers.js';
import { addTasksCommand } from './commands/tasks.js';
import { addTokenCommand } from './commands/token.js';
import { addUsageCommand } from './commands/usage.js';
import { loadEnvFile } from './env-file.js';
import { tellSupervisor } from './lifetime.js';
import { dropServiceLinks } from './settings.js';

/** Errors whose message is all that a user needs. Going by name also covers a second copy of them. */
const EXPECTED = new Set(['SetupError', 'CommandError', 'ClientError', 'Unavailable']);

/** Runs a command line, and returns its exit code. A command may set `process.exitCode`. */
export async function runProgram(args: string[]): Promise<number> {
  try {
    dropServiceLinks();
    loadEnvFile();
    await createProgram().parseAsync(args, { from: 'user' });
    return Number(process.exitCode ?? 0);
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    await report(error);
    return 1;
  }
}

export function createProgram(): Command {
  const program = new Command('longhaul')
    .description('Run slow MCP tool calls as durable tasks.')
    .version(VERSION)
    .exitOverride()
    .configureOutput({
      outputError: (text, write) => {
        const message = text
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' ');
        write(`longhaul: ${oneLine(message)}${message.endsWith(')') ? '' : '. See --help.'}\n`);
      },
    });
  addServerCommands(program);
  addTokenCommand(program);
  addCallCommand(program);
  addCopyCommand(program);
  addTasksCommand(program);
  addSchedulesCommand(program);
  addPoolsCommand(program);
  addUsageCommand(program);
  addDoctorCommand(program);
  addFilesCommand(program);
  addInitCommand(program);
  return program;
}

async function report(error: unknown): Promise<void> {
  if (!(error instanceof Error && EXPECTED.has(error.name))) console.error(error);
  else if (!(await tellSupervisor({ failed: error.message }))) {
    console.error(`longhaul: ${oneLine(error.message)}`);
  }
}
