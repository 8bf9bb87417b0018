// Where commands run: a private folder for this process, with a folder and a pipe for each command.
import { execFile } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { chmod, lstat, mkdir, readdir, rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { codeOf, ignore } from '../../base/errors.js';
import { digest, newId } from '../../base/id.js';
import { removeOnExit } from '../process-group.js';

/** Machines may share a temporary directory, and a process's id means something only on its own. */
const PREFIX = `longhaul-exec-${digest(hostname()).slice(0, 8)}-`;
const OWN = `${PREFIX}${process.pid}-${newId().slice(0, 12)}`;

/** Pipes that no process has open. They are reused because `mkfifo` costs as much as a command. */
let sparePipes: string[] = [];

/** Makes an empty folder. Its parent is made again if a cleaner of temporary files has removed it. */
export async function makeFolder(): Promise<string> {
  const root = join(tmpdir(), OWN);
  if (await mkdir(root, { mode: 0o700, recursive: true })) {
    sparePipes = [];
    removeOnExit(root);
  }
  const { uid } = await lstat(root);
  if (uid !== process.getuid?.()) throw new Error(`${root} belongs to another user.`);
  const folder = join(root, newId());
  await mkdir(folder);
  return folder;
}

export async function removeFolder(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  // Archives and package managers leave folders that may not be written to.
  await remove().catch(() => makeWritable(folder).then(remove));
}

async function makeWritable(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for (const entry of await readdir(folder, { withFileTypes: true }))
    if (entry.isDirectory()) await makeWritable(join(folder, entry.name));
}

/** Removes the folders of processes that died along with their watcher, as in a power cut. */
export async function removeStaleFolders(): Promise<void> {
  for (const name of await readdir(tmpdir()).catch(() => [])) {
    if (!name.startsWith(PREFIX) || name === OWN) continue;
    const [folder, pid] = [join(tmpdir(), name), Number.parseInt(name.slice(PREFIX.length))];
    const found = await lstat(folder).catch(ignore);
    const ours = found?.isDirectory() && found.uid === process.getuid?.();
    if (ours && (pid === process.pid || !isRunning(pid))) await removeFolder(folder).catch(ignore);
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== 'ESRCH';
  }
}

/**
 * Gives `start` the writing end of a real pipe, and returns the reading end. Node's own "pipes" are
 * sockets, on which a script's `> /dev/stderr` fails.
 */
export async function withPipe<T>(start: (fd: number) => T): Promise<[T, Socket]> {
  let path = sparePipes.pop();
  if (!path || !(await lstat(path).catch(ignore)))
    await promisify(execFile)('mkfifo', [(path = join(tmpdir(), OWN, `${newId()}.pipe`))]);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const writing = openSync(path, constants.O_WRONLY);
  const reader = new Socket({ fd, readable: true, writable: false });
  // Reused only after end of file, which proves that no process can still write to it.
  reader.on('close', () => (reader.readableEnded ? sparePipes.push(path) : rm(path).catch(ignore)));
  try {
    return [start(writing), reader];
  } catch (error) {
    reader.destroy();
    throw error;
  } finally {
    closeSync(writing);
  }
}
