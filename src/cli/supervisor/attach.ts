import { spawn } from 'node:child_process';
import { closeSync, existsSync, openSync, renameSync, statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, messageOf, SetupError } from '../../base/errors.js';
import { retry } from '../../base/retry.js';
import { FORMAT } from '../../task/record.js';
import type { Launch } from '../lifetime.js';
import { ENTRY, privateRedisUrl, startMarker } from '../paths.js';
import { refuseOtherRelease } from './other-release.js';
import {
  type Adoption,
  type AttachReply,
  type AttachRequest,
  connectToSupervisor,
  hasSupervisor,
  readMessage,
  sendMessage,
  takeLock,
} from './socket.js';

const MAX_STARTS = 5;
/** Longer than a supervisor that could not start Redis stays to say so. */
const REATTACH_DELAY = 5000;
const MAX_LOG_SIZE = 16 * 1024 * 1024;

/** The supervisor closed the socket without a reply, as it does while it stops. */
class SupervisorStopping extends Error {}

/** Where, and with what, this process's workers are to run. */
export function attachRequest({ asVariables }: Launch): AttachRequest {
  return { cwd: process.cwd(), env: { ...process.env, ...asVariables } };
}

/** What `attachToRedis` will return, without waiting for a Redis to start. */
export async function expectedRedisUrl(launch: Launch): Promise<string> {
  const { dataDir } = launch.settings;
  // A `start` may have been given another Redis than the private one.
  if (existsSync(startMarker(dataDir)) && (await hasSupervisor(dataDir)))
    return attachToRedis(launch);
  // Taking a lock is what finds out that the sockets have to be elsewhere.
  (await takeLock(dataDir, 'probe').catch(ignore))?.close();
  return privateRedisUrl(dataDir);
}

/** Returns the URL of the data directory's Redis, which then runs for as long as this process. */
export function attachToRedis(launch: Launch): Promise<string> {
  return attach(launch, undefined);
}

/**
 * Attaches this process to the supervisor of its data directory, or of a configuration in it. It
 * starts one if there is none, and again if that one dies. Returns the URL of Redis once the
 * workers are ready, if there is a `request` for any.
 */
export async function attach(
  launch: Launch,
  request: AttachRequest | undefined,
  configuration?: string,
): Promise<string> {
  const attachOnce = async (): Promise<string> => {
    await refuseOtherRelease(launch.settings.dataDir);
    const socket = await connectOrStart(launch, configuration);
    sendMessage(socket, { format: FORMAT, workers: request });
    const reply = await readMessage<AttachReply>(socket);
    if (!reply) throw new SupervisorStopping();
    if ('failed' in reply) {
      socket.destroy();
      throw new SetupError(reply.failed);
    }
    socket.once('close', () => void reattach(launch, request, configuration));
    return reply.redisUrl;
  };
  return retry(attachOnce, { when: (error) => error instanceof SupervisorStopping, delay: 100 });
}

/** Tries for as long as this process lives, since its tasks wait for what the supervisor runs. */
function reattach(
  launch: Launch,
  request?: AttachRequest,
  configuration?: string,
): Promise<string> {
  const when = (error: unknown): boolean => {
    launch.log.error(messageOf(error));
    return true;
  };
  const again = (): Promise<string> => attach(launch, request, configuration);
  return retry(again, { when, delay: REATTACH_DELAY, ref: false });
}

export async function requestAdoption(
  dataDir: string,
  configuration: string,
  adoption: Adoption,
): Promise<void> {
  const socket = await connectToSupervisor(dataDir, configuration);
  if (socket) sendMessage(socket.resume(), adoption);
}

async function connectOrStart(launch: Launch, configuration?: string): Promise<Socket> {
  const { dataDir } = launch.settings;
  const own = configuration ? ['--configuration', configuration] : [];
  const logFile = join(dataDir, 'supervisor.log');
  let starting = false;
  for (let starts = 0; ; await sleep(25)) {
    const socket = await connectToSupervisor(dataDir, configuration);
    if (socket) return socket;
    if (starting) continue;
    if (++starts > MAX_STARTS)
      throw new SetupError('The supervisor does not start.', `See ${logFile}.`);
    starting = true;
    const log = openLog(logFile);
    // Several hosts may do this at once: all but the one that takes the lock exit.
    spawn(process.execPath, [ENTRY, 'supervise', '--data-dir', dataDir, ...own], {
      cwd: dataDir,
      env: attachRequest(launch).env,
      stdio: ['ignore', log, log],
      detached: true,
    })
      .on('close', () => (starting = false))
      .on('error', () => (starting = false))
      .unref();
    closeSync(log);
  }
}

function openLog(path: string): number {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  if (size > MAX_LOG_SIZE) renameSync(path, `${path}.old`);
  return openSync(path, 'a', 0o600);
}
