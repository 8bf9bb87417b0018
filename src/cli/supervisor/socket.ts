import { once } from 'node:events';
import { mkdirSync, rmSync, statSync } from 'node:fs';
import { createConnection, createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, ignore } from '../../base/errors.js';
import { moveSockets, socketPath } from '../paths.js';
import type { Environment } from '../settings.js';

/** Taking the lock takes milliseconds, so a mutex this old was left by a dead process. */
const STALE_MUTEX = 10_000;

/** How file systems that cannot hold a socket say so: FAT, and folders shared with a machine. */
const NO_SOCKETS = new Set<unknown>(['EPERM', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EINVAL']);

/**
 * The lock of a data directory, or of a configuration in it, is a socket that its supervisor
 * listens on. The system releases it however the process ends, and `stdio` clients attach through
 * it. `undefined` if it is taken.
 */
export function takeLock(dataDir: string, configuration?: string): Promise<Server | undefined> {
  return listenAlone(dataDir, configuration).catch((error: unknown) => {
    if (!NO_SOCKETS.has(codeOf(error))) throw error;
    moveSockets(dataDir);
    return listenAlone(dataDir, configuration);
  });
}

async function listenAlone(dataDir: string, configuration?: string): Promise<Server | undefined> {
  const path = socketPath(dataDir, configuration ?? 'supervisor');
  // Finding a socket dead and replacing it are two steps, so a directory serves as a mutex.
  const mutex = `${path}.turn`;
  while (!tryMutex(mutex)) await sleep(20);
  try {
    if (await hasSupervisor(dataDir, configuration)) return undefined;
    rmSync(path, { force: true });
    const server = createServer();
    await once(server.listen(path), 'listening');
    return server;
  } finally {
    rmSync(mutex, { recursive: true, force: true });
  }
}

export async function connectToSupervisor(
  dataDir: string,
  configuration?: string,
): Promise<Socket | undefined> {
  const socket = createConnection(socketPath(dataDir, configuration ?? 'supervisor'));
  return once(socket, 'connect').then(
    () => socket.on('error', ignore),
    () => undefined,
  );
}

export async function hasSupervisor(dataDir: string, configuration?: string): Promise<boolean> {
  const socket = await connectToSupervisor(dataDir, configuration);
  socket?.destroy();
  return socket !== undefined;
}

function tryMutex(mutex: string): boolean {
  try {
    mkdirSync(mutex);
    return true;
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
    const since = statSync(mutex, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Date.now() - since > STALE_MUTEX) rmSync(mutex, { recursive: true, force: true });
    return false;
  }
}

/** Where, and with what, a client's workers are to run. */
export interface AttachRequest {
  cwd: string;
  env: Environment;
}

/** The format that a process stores. A supervisor and its clients must agree on it. */
export interface Identity {
  format: number;
}

/** What a client sends as it attaches. Without `workers`, it needs only Redis while it stays. */
interface Attachment extends Identity {
  workers?: AttachRequest;
}

/** Asks a configuration's supervisor to run, in `pool`, a task that may have lost its own. */
export interface Adoption {
  taskId: string;
  pool: string;
}

/** `null` asks for the supervisor's identity: it is the one request that starts nothing in any release. */
export type SupervisorRequest = Attachment | Adoption | null;

export type AttachReply = { redisUrl: string } | { failed: string };

export function sendMessage(
  socket: Socket,
  message: SupervisorRequest | AttachReply | Identity,
): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

/** The peer's one line, or `undefined` if it closes the socket first. */
export function readMessage<Message>(socket: Socket): Promise<Message | undefined> {
  return new Promise<string | undefined>((resolve) => {
    createInterface(socket).once('line', resolve).on('error', ignore);
    socket.once('close', () => resolve(undefined));
  }).then((line) => (line === undefined ? undefined : (JSON.parse(line) as Message)));
}
