import type { Dirent } from 'node:fs';
import { constants, lstat, open, readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import gitignore from 'ignore';
import { codeOf, ignore, messageOf } from '../../base/errors.js';
import { inexactNumbers } from '../../base/json.js';
import { formatSize } from '../../base/quantity.js';
import type { ErrorKind } from '../../task/error-kinds.js';
import { isToolError, ToolError } from '../../tool/errors.js';
import type { Files, StoredFile } from '../../tool/files.js';
import { stampAt } from './inputs.js';

const MAX_FILES = 1000;
const MAX_RESULT = 1024 * 1024;
const PATTERN = /[*?[]|^!/;

function badOutput(kind: ErrorKind, message: string): ToolError {
  return new ToolError(message, {
    kind,
    nextStep: 'The command has run. Read its output to see why.',
  });
}

/** The files that `outputs` names, in order. No link is followed, and a pattern skips unchanged inputs. */
export async function findOutputs(
  folder: string,
  outputs: readonly string[],
  inputs: Map<string, string>,
): Promise<{ paths: string[]; missing?: ToolError }> {
  if (outputs.length === 0) return { paths: [] };
  const anchored = outputs.map((output) => output.replace(/^(!?)(\.\/)?/, '$1/'));
  const globs = gitignore({ ignorecase: false, allowRelativePaths: true }).add(anchored);
  const named = new Set(
    outputs.filter((output) => !PATTERN.test(output)).map((name) => join(name, '.')),
  );
  const [paths, seen] = [[] as string[], new Map<string, Dirent>()];
  for (const folders = ['']; folders.length > 0;) {
    const inner = folders.pop()!;
    for (const entry of await entriesOf(join(folder, inner))) {
      const path = join(inner, entry.name);
      if (named.has(path)) seen.set(path, entry);
      if (entry.isDirectory()) folders.push(path);
      if (!entry.isFile() || !(named.has(path) || globs.ignores(path))) continue;
      const isInput = inputs.has(path) && inputs.get(path) === (await stampAt(join(folder, path)));
      if (named.has(path) || !isInput) paths.push(path);
    }
    if (paths.length > MAX_FILES)
      throw badOutput(
        'too_many_files',
        `The command left more than ${MAX_FILES} outputs, and none was kept.`,
      );
  }

  const name = [...named].find(
    (path) => !seen.get(path)?.isFile() && !seen.get(path)?.isDirectory(),
  );
  const what = seen.has(name!) ? 'is a link or a device, and was not followed' : 'was not written';
  const missing =
    name === undefined ? undefined : badOutput('missing_output', `The output "${name}" ${what}.`);
  return { paths: paths.toSorted(), missing };
}

/** A program may leave a folder that cannot be read. Any other failure must not pass for no outputs. */
function entriesOf(folder: string): Promise<Dirent[]> {
  return readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    if (/^E(ACCES|NOENT|NAMETOOLONG)$/.test(String(codeOf(error)))) return [];
    throw error;
  });
}

/** Stores all of them, or none. */
export async function storeOutputs(
  folder: string,
  paths: string[],
  files: Files,
): Promise<StoredFile[]> {
  const stored: StoredFile[] = [];
  for (const path of paths) {
    try {
      const handle = await open(join(folder, path), constants.O_RDONLY | constants.O_NOFOLLOW);
      const content = handle.createReadStream({ highWaterMark: 1024 * 1024 });
      const options = path.includes('/') ? { path } : undefined;
      stored.push(
        await files.write(basename(path), content, options).finally(() => content.destroy()),
      );
    } catch (error) {
      for (const { file } of stored) await files.delete(file).catch(ignore);
      if (!isToolError(error)) throw error;
      throw new ToolError(
        `The output "${path}" could not be stored. ${error.message}`,
        error.diagnostics,
      );
    }
  }
  return stored;
}

/** What the command has written to `result.json`, if anything. */
export async function readResult(folder: string): Promise<unknown> {
  const path = join(folder, 'result.json');
  const found = await lstat(path).catch(ignore);
  if (!found?.isFile()) return undefined;
  try {
    if (found.size > MAX_RESULT) throw new Error(`it is over ${formatSize(MAX_RESULT)}`);
    const result: unknown = JSON.parse(new TextDecoder().decode(await readFile(path)));
    const [inexact] = inexactNumbers(result, 1);
    if (inexact !== undefined)
      throw new Error('it has a number beyond 2^53, which must be a string');
    return result;
  } catch (error) {
    throw badOutput('bad_result', `The command's result.json cannot be used: ${messageOf(error)}.`);
  }
}
