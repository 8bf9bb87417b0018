import { missingPrograms } from '../../../workers/commands/installed.js';
import { loadRemotes, requireRclone } from '../../../workers/transfer/places/remotes.js';
import { messageOf, SetupError, Unavailable } from '../../base/errors.js';
import { describeAddress } from '../../base/net/redis-address.js';
import { openStore, storeOptions } from '../../files/blobs/open-store.js';
import { Issuer } from '../../front-end/auth/issuer.js';
import { probeStore } from '../../process/store-probe.js';
import { connectToListen } from '../../redis/connection.js';
import { RedisFault, reportableFaultOf } from '../../redis/fault.js';
import { Maintenance } from '../../redis/maintenance.js';
import type { Namespace } from '../../redis/namespace.js';
import type { ProcessInfo } from '../../redis/processes.js';
import { fatal, incompatibility, warning } from '../../redis/server-info.js';
import { Subscriber } from '../../redis/subscriber.js';
import type { Settings } from '../../settings/settings.js';
import { readCommands } from '../load-tools.js';
import { Deployment, keyringOf } from '../redis/deployment.js';
import type { CliSettings } from '../settings.js';
import {
  type Check,
  checkPools,
  checkProcesses,
  checkRedis,
  checkSecrets,
  checkStore,
} from './checks.js';

const PROBE_TIMEOUT = 10_000;

/** Yields each check as it is made. */
export async function* runChecks(settings: CliSettings): AsyncGenerator<Check> {
  if (settings.commands) yield checkCommands(settings);
  if (settings.remotes) yield await checkRemotes(settings);
  if (settings.oauthIssuer) yield await checkIssuer(new Issuer(settings.oauthIssuer, settings));
  let deployment: Deployment;
  try {
    deployment = new Deployment(settings);
  } catch (error) {
    return yield failedWith('redis', error);
  }
  const { address, namespace } = deployment;
  const subscriber = new Subscriber(connectToListen(address));
  try {
    const info = await deployment.reach(subscriber.connection);
    yield checkRedis(info, describeAddress(address), settings.allowVolatileRedis);
    if (incompatibility(info)) return;

    const pools = await deployment.pools();
    const processes = deployment.processes.running;
    yield checkProcesses(processes, settings.namespace);
    yield await probeQueues(deployment, pools).then(
      () => checkPools(pools, processes),
      (error: unknown) => failedWith('pools', error),
    );
    const stored = await new Maintenance(namespace).keysInUse();
    yield await keyringOf(settings).then(
      (own) => checkSecrets(stored, processes, own?.ids),
      (error: unknown) => failedWith('secrets', error),
    );
    yield await testStore(settings, { namespace, subscriber }, processes);
  } catch (error) {
    yield failedWith('redis', error);
  } finally {
    subscriber.close();
    await deployment.close();
  }
}

/** What only workers need is a warning, since this may be the machine of a front end. */
function checkCommands(settings: CliSettings): Check {
  try {
    const commands = readCommands(settings);
    const findings = [
      ...commands.flatMap(({ unset }) =>
        unset ? warning(unset.reason, 'Set it on every worker.') : [],
      ),
      ...missingPrograms(commands, process.env.PATH).map((problem) =>
        warning(problem, 'Install it on every worker, or correct "run".'),
      ),
    ];
    return { name: 'commands', summary: commands.map(({ name }) => name).join(', '), findings };
  } catch (error) {
    return failedWith('commands', error);
  }
}

async function checkRemotes(settings: CliSettings): Promise<Check> {
  try {
    const names = loadRemotes(settings).map(({ name }) => name);
    const findings = await requireRclone(settings).then(
      () => [],
      (error: unknown) =>
        error instanceof SetupError
          ? [warning(error.reason, error.fix)]
          : Promise.reject(error as Error),
    );
    return { name: 'remotes', summary: names.join(', '), findings };
  } catch (error) {
    return failedWith('remotes', error);
  }
}

async function checkIssuer(issuer: Issuer): Promise<Check> {
  try {
    const { name, keys } = await issuer.discover();
    await keys.reload();
    if (!keys.jwks()?.keys.length) throw new Error('the set is empty');
    return { name: 'oauth', summary: `${name} gives its signing keys`, findings: [] };
  } catch (error) {
    if (error instanceof SetupError) return failedWith('oauth', error);
    const problem = `The keys of ${issuer.url} cannot be read (${messageOf(error)}).`;
    return failed('oauth', problem, 'Correct --oauth-issuer or --oauth-jwks-url.');
  }
}

/** Before any process has run, the pool that the first one will probably use. */
async function probeQueues(
  { namespace, queues }: Deployment,
  pools: { pool: string }[],
): Promise<void> {
  const names = pools.length > 0 ? pools.map(({ pool }) => pool) : ['default'];
  await namespace.command(() => queues.probe(names));
}

async function testStore(
  settings: Settings,
  redis: { namespace: Namespace; subscriber: Subscriber },
  processes: readonly ProcessInfo[],
): Promise<Check> {
  const options = storeOptions(settings);
  const location =
    options.kind === 'disk' ? options.directory : `s3://${options.bucket}/${options.prefix}`;
  try {
    const store = await openStore(options);
    const ids = processes.map(({ id }) => id);
    const replies = await probeStore({ ...redis, store }, ids, PROBE_TIMEOUT).finally(() =>
      store.close(),
    );
    return checkStore(location, processes, replies);
  } catch (error) {
    if (error instanceof Unavailable || error instanceof RedisFault) throw error;
    if (error instanceof SetupError) return failedWith('store', error);
    const problem = `A file cannot be written to ${location} (${messageOf(error)}).`;
    return failed(
      'store',
      problem,
      'Allow this user to write there, make room, or correct --store.',
    );
  }
}

function failed(name: Check['name'], problem: string, fix: string): Check {
  return { name, summary: '', findings: [fatal(problem, fix)] };
}

function failedWith(name: Check['name'], thrown: unknown): Check {
  const error = reportableFaultOf(thrown) ?? thrown;
  if (!(error instanceof SetupError || error instanceof Unavailable)) throw error;
  return failed(name, error.reason, error.fix);
}
