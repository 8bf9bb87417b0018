import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../base/errors.js';
import { parseRedisUrl } from '../../base/net/redis-address.js';
import { generatedSecret } from '../../base/secret/generated.js';
import { Keyring } from '../../base/secret/keyring.js';
import { connect, type Connection } from '../../redis/connection.js';
import { Namespace } from '../../redis/namespace.js';
import type { Launch } from '../lifetime.js';
import { Supervisor } from '../supervisor/supervisor.js';

/** A host that restarts is back within this long, and finds its workers warm. */
const LINGER = 3000;
const CHECK_INTERVAL = 250;

/**
 * A supervisor behind `stdio`: of the data directory's Redis, or of one configuration's workers.
 * It exits once it has no client and no task left to finish.
 */
export async function supervise(launch: Launch, configuration?: string): Promise<void> {
  const supervisor = await Supervisor.claim(launch, configuration);
  if (!supervisor) return;
  launch.log.info({ configuration }, 'Supervisor started');
  const watch = async (): Promise<void> => {
    // If Redis cannot start, clients are told why as they attach.
    const url = await supervisor.startRedis().catch(() => undefined);
    if (url === undefined) return sleep(LINGER);
    const connection = connect(parseRedisUrl(url), 'fail');
    await untilIdle(
      supervisor,
      configuration
        ? await watchBacklog(supervisor, connection, launch, configuration)
        : () => hasTimers(connection, supervisor.namespaces),
    );
  };
  try {
    await Promise.race([watch(), launch.lifetime.stop]);
  } finally {
    await supervisor.stop();
  }
}

async function untilIdle(supervisor: Supervisor, hasWork: () => Promise<boolean>): Promise<void> {
  do {
    for (let aloneFor = 0; aloneFor < LINGER; await sleep(CHECK_INTERVAL)) {
      aloneFor = supervisor.clients > 0 ? 0 : aloneFor + CHECK_INTERVAL;
    }
  } while ((await hasWork().catch(() => true)) || supervisor.clients > 0);
}

async function hasTimers(connection: Connection, namespaces: Set<string>): Promise<boolean> {
  for (const name of namespaces) {
    const namespace = new Namespace(connection, name, ignore);
    if (await namespace.command((redis) => redis.exists(namespace.key('task-timers')))) return true;
  }
  return false;
}

/** Keeps adopted tasks queued. Returns the test of whether the configuration has work. */
async function watchBacklog(
  supervisor: Supervisor,
  connection: Connection,
  { settings, log }: Launch,
  configuration: string,
): Promise<() => Promise<boolean>> {
  // Loaded here, so that the supervisor of Redis starts without BullMQ.
  const [{ Backlog }, { Periodic }, { Faults }] = await Promise.all([
    import('../supervisor/backlog.js'),
    import('../../process/periodic.js'),
    import('../../process/faults.js'),
  ]);
  const backlog = new Backlog(
    configuration,
    settings.dataDir,
    new Namespace(connection, settings.namespace, ignore),
    new Keyring(settings.secret ?? [await generatedSecret(settings.dataDir)]),
  );
  supervisor.onAdoption = (adoption) => backlog.adopt(adoption);
  const deps = { log, faults: new Faults(log) };
  void new Periodic('adoption', CHECK_INTERVAL, () => backlog.enqueueAdopted(), deps);
  // If its workers could not start, nothing here would ever finish the tasks.
  return async () => supervisor.namespaces.size > 0 && !(await backlog.isEmpty());
}
