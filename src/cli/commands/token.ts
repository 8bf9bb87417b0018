import type { Command } from 'commander';
import { SetupError } from '../../base/errors.js';
import { sharedToken, tokenOfSettings } from '../local-token.js';
import { addSettings, type Flags, readSettings } from '../settings.js';

export function addTokenCommand(program: Command): void {
  addSettings(program.command('token'))
    .description('print the token that clients need when no other authentication is set up')
    .action((flags: Flags) => console.log(findToken(flags)));
}

/** Prefers the server that a flag names, then this directory's, and then the one on the default port. */
function findToken(flags: Flags): string {
  const { settings } = readSettings(flags);
  const [own, running] = [tokenOfSettings(settings), sharedToken(String(settings.port))];
  const token =
    flags.dataDir || flags.secret ? own : flags.port ? (running ?? own) : (own ?? running);
  if (token) return token;
  throw new SetupError(
    `There is no secret in ${settings.dataDir} to derive the token from.`,
    "Start Longhaul first, or give the server's --data-dir or LONGHAUL_SECRET.",
  );
}
