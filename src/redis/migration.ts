import { setTimeout as sleep } from 'node:timers/promises';
import { SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import { FORMAT } from '../task/record.js';
import { listOf, type LuaList, type Namespace } from './namespace.js';
import type { ProcessInfo } from './processes.js';

const PAGE = 50;
const RECHECK = 250;
/** A process reconnects, and announces itself, within this time. */
const RECONNECT = 1500;

interface Migrated {
  more?: boolean;
  corrupt?: LuaList<string>;
  /** Nothing has been changed, and older processes may be about to come back. */
  wait?: true;
  /** The running processes of another format. Nothing has been changed. */
  others?: (ProcessInfo & { expiresAt: number })[];
  /** The stored format, if it is newer than this release's. */
  newer?: number;
}

/**
 * Migrates a page of what an older release stored, and returns whether there is more. Throws a
 * `SetupError` beside a process of another format, or if the data is a newer release's.
 */
export async function migratePage(
  namespace: Namespace,
  log: Pick<Log, 'error'>,
  batch = PAGE,
): Promise<boolean> {
  const seen = new Map<string, number>();
  for (let waited = false; ;) {
    const reply = await namespace.run<Migrated>('migrate', { batch, waited });
    const { more = false, corrupt, others, newer } = reply;
    for (const taskId of listOf(corrupt))
      log.error({ taskId }, 'A record is corrupt, and has not been migrated');
    if (reply.wait) {
      waited = await sleep(RECONNECT, true);
      continue;
    }
    if (newer) {
      throw new SetupError(
        `A newer Longhaul has stored format ${newer} in this namespace, and this one reads up to ${FORMAT}.`,
        'Upgrade this one, or restore the backup of Redis from before that upgrade.',
      );
    }
    if (!others) return more;
    // A process that was killed stays listed for some seconds. Only a live one renews its entry.
    if (others.some(({ id, expiresAt }) => expiresAt > (seen.get(id) ?? Infinity)))
      throw otherFormat(others);
    for (const { id, expiresAt } of others) seen.set(id, expiresAt);
    await sleep(RECHECK);
  }
}

function otherFormat(others: ProcessInfo[]): SetupError {
  const named = others.map(
    ({ role, host, pid, version }) => `a ${role} of ${version} (pid ${pid} on ${host})`,
  );
  return new SetupError(
    `Processes that store tasks in another format are running: ${named.join(', ')}.`,
    others.some(({ format }) => format > FORMAT)
      ? 'Upgrade this Longhaul to their release.'
      : 'Stop them all, and then start this release. It takes over their tasks: see CHANGELOG.md.',
  );
}
