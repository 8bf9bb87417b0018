import { isAbsolute, normalize } from 'node:path';
import type { StoredFile } from './files.js';

export interface ExecOptions {
  /** By its name in the working directory: a file's id, or any address that `download` takes. */
  inputs?: Record<string, string>;
  /** Names and globs in the working directory. What they match becomes stored files. */
  outputs?: readonly string[];
  /** A pattern for a printed line, with the groups `done` and, optionally, `total`. */
  progress?: string | RegExp;
  /** Added to a small environment that has nothing of Longhaul's. */
  env?: Record<string, string>;
  /** Without it, the program's input is empty. */
  stdin?: string | Uint8Array;
  /** Default `[0]`. Any other exit code is a tool error of the kind `command_failed`. */
  successCodes?: readonly number[];
}

export interface ExecResult {
  exitCode: number;
  /** The end of what it printed. */
  output: string;
  files: StoredFile[];
  /** What it wrote to `result.json`. */
  result?: unknown;
  /** All that it printed, if that is more than `output`. */
  log?: StoredFile;
}

export function isInsideWorkingDirectory(path: string): boolean {
  return !isAbsolute(path) && !/^\.\.?(\/|$)/.test(normalize(path));
}

/** `undefined` unless it is a regular expression with a group `done`. */
export function progressPatternOf(progress: string | RegExp): RegExp | undefined {
  try {
    const { source, flags } = new RegExp(progress);
    // With `g` or `y`, a match would depend on the one before.
    return source.includes('(?<done>') ? new RegExp(source, flags.replace(/[gy]/g, '')) : undefined;
  } catch {
    return undefined;
  }
}
