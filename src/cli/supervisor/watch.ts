import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../base/errors.js';
import type { Launch } from '../lifetime.js';
import type { Supervisor } from './supervisor.js';

/** Saves that come closer together than this are one change. */
const CHECK_INTERVAL = 200;

/** `start --watch`: deploys the tools again whenever their files change, for as long as it runs. */
export async function reloadOnChange(
  supervisor: Supervisor,
  { settings, log, lifetime }: Launch,
): Promise<void> {
  const stopped = new AbortController();
  void lifetime.stop.then(() => stopped.abort());
  const named = (settings.tools ?? []).concat(settings.commands ?? [], settings.wrap ?? []);
  let files = supervisor.toolFiles;
  let loadedSince = performance.timeOrigin;
  for (;;) {
    await untilChanged([...new Set([...named, ...files])], loadedSince, stopped.signal);
    loadedSince = Date.now();
    try {
      await supervisor.deploy();
      files = supervisor.toolFiles;
      log.info('Reloaded the tools');
    } catch (error) {
      stopped.signal.throwIfAborted();
      // The load did not reach every file, and the one that is missing may be made beside these.
      const reached = [...named, ...supervisor.toolFiles];
      files = [...new Set([...files, ...reached, ...reached.map((file) => dirname(file))])];
      log.error(`The tools were not reloaded, and stay as they were. ${messageOf(error)}`);
    }
  }
}

/**
 * Waits for a change, and then for the files to be still. It polls by path: the system's events
 * follow a file or folder that has been replaced, and do not come from a container's shared folder.
 */
async function untilChanged(paths: string[], since: number, signal: AbortSignal): Promise<void> {
  let before = paths.map(changedAt);
  // A file that was saved during the last load may have been read before that.
  let changed = before.some((time) => time > since && time <= Date.now());
  for (;;) {
    await sleep(CHECK_INTERVAL, undefined, { signal });
    const now = paths.map(changedAt);
    const still = now.every((time, at) => time === before[at]);
    if (changed && still) return;
    changed ||= !still;
    before = now;
  }
}

/** Unlike the time of modification, this also moves when a file is renamed into place. */
function changedAt(path: string): number {
  try {
    return statSync(path).ctimeMs;
  } catch {
    return 0;
  }
}
