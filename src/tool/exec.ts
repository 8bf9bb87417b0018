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
