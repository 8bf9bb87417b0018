import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { Command } from './config.js';

/** A sentence for each command whose program cannot be run on this machine. */
export function missingPrograms(commands: Command[], path = '/usr/bin:/bin'): string[] {
  return commands.flatMap(({ name, program, exec, unset }) => {
    const folders = (exec.env?.PATH ?? path).split(delimiter);
    if (unset || folders.some((folder) => canRun(resolve(folder, program)))) return [];
    const hint = /\s/.test(program) ? ' In "run", each word is a string of its own.' : '';
    return `The program "${program}" of the command "${name}" is not installed here, or may not be run.${hint}`;
  });
}

function canRun(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
