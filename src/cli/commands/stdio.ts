import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lifetime } from '../../../workers/main.js';
import { ignore, messageOf, SetupError, Unavailable } from '../../base/errors.js';
import type { Log } from '../../base/log/logger.js';
import type { ProxySettings } from '../../base/net/proxy.js';
import { parseRedisUrl } from '../../base/net/redis-address.js';
import { openEndpoint, startEndpoint } from '../../front-end/endpoint.js';
import { StdioServer, type WriteLine } from '../../front-end/stdio/stdio-server.js';
import type { FrontEndApi } from '../../front-end/tasks/api.js';
import { Process } from '../../process/process.js';
import { GrowingRegistry, type Registry } from '../../tool/registry.js';
import type { Launch } from '../lifetime.js';
import { loadTools } from '../load-tools.js';
import {
  attach,
  attachRequest,
  attachToRedis,
  expectedRedisUrl,
  requestAdoption,
} from '../supervisor/attach.js';
import { commandFor, CommandSocket } from '../supervisor/command-socket.js';
import { configurationId, configurationOf, inOwnPools } from '../supervisor/configuration.js';

/** How long the host's first requests have the CPU before other processes are started. */
const HEAD_START = 50;

/** Answers the host as soon as the tools have loaded. Redis and the workers start behind that. */
export async function stdio(launch: Launch): Promise<void> {
  const { settings, log, lifetime } = launch;
  process.on('unhandledRejection', (err) => log.error({ err }, 'A promise was left rejected'));
  const write = takeStandardOutput();
  // Before the tools load: a module may change the environment.
  const request = attachRequest(launch);
  const id = configurationId(settings, request.cwd, request.env);
  const configuration = !settings.redisUrl && settings.workers > 0 ? id : undefined;
  const registry = new GrowingRegistry(await loadTools({ ...settings, wrap: undefined }, log));
  const wrap = settings.wrap
    ? await expectWrappedTools(registry, settings.wrap, settings, log)
    : undefined;
  const [, tools] = inOwnPools(configuration, settings, registry);

  const privateUrl = settings.redisUrl ? undefined : await expectedRedisUrl(launch);
  const redisUrl = privateUrl ? parseRedisUrl(privateUrl) : settings.redisUrl;
  const frontEnd = await Process.open('front end', { ...settings, redisUrl }, tools, log);
  const endpoint = openEndpoint(frontEnd);
  endpoint.api.tasks.commandWith = (args) => commandFor(args, settings.dataDir, id);
  if (configuration) offerAdoption(endpoint.api, tools, configuration);
  const env = { ...request.env, ...(privateUrl && { REDIS_URL: privateUrl }) };
  const commands = configuration ? undefined : new CommandSocket(launch, id, { ...request, env });

  const headStart = sleep(HEAD_START);
  const listing = headStart.then(wrap);
  const start = async (): Promise<void> => {
    // All at once, so that Redis does not wait for the supervisor of the workers to ask for it.
    const [url] = await Promise.all([
      privateUrl && attachToRedis(launch),
      privateUrl && attach(launch, request, configuration),
      listing,
    ]);
    if (url !== privateUrl)
      throw new SetupError('"longhaul start" has just brought another Redis.');
    await startEndpoint(frontEnd, endpoint);
    await commands?.open();
  };
  const listed = forClient(listing, lifetime);
  const starting = headStart.then(start);
  const started = forClient(starting, lifetime);
  let serving = true;
  starting.catch((error: unknown) => {
    if (!serving) return;
    log.error(couldNotStart(error).message);
    process.exitCode = 1;
  });

  void lifetime.stop.then(() => process.stdin.push(null));
  await new StdioServer(endpoint, write, { listed, started }).serve(process.stdin);
  serving = false;
  await Promise.all([frontEnd.close(), commands?.close()]);
}

/** Reads `mcp.json` now, so that a mistake in it stops the start. Returns what asks its servers. */
async function expectWrappedTools(
  registry: GrowingRegistry,
  path: string,
  settings: ProxySettings,
  log: Log,
): Promise<() => Promise<void>> {
  const { addWrappedTools, readServers } = await import('../wrapped-tools.js');
  const servers = readServers(path, settings);
  for (const { options } of servers) registry.expect(options.pool ?? 'default');
  return () => addWrappedTools(registry, servers, log);
}

/** A stage of the start as requests wait for it: it ends with the process, and says why it failed. */
function forClient(stage: Promise<void>, { stop }: Lifetime): Promise<void> {
  const outcome = new Promise<void>((resolve, reject) => {
    stage.then(resolve, (error: unknown) => reject(couldNotStart(error)));
    void stop.then(() => reject(new Unavailable('Longhaul is stopping.')));
  });
  // No request may ever ask.
  outcome.catch(ignore);
  return outcome;
}

function couldNotStart(error: unknown): Unavailable {
  return new Unavailable(
    `Longhaul could not start: ${messageOf(error)}`,
    'Once that is corrected, restart this MCP server.',
  );
}

/** Tells the configuration's supervisor of each task of another that the host asks for by id. */
function offerAdoption(
  { settings, telemetry }: FrontEndApi,
  tools: Registry,
  configuration: string,
): void {
  const offer = ({ taskId, tool }: { taskId: string; tool: string }): void => {
    const pool = tools.get(tool)?.pool;
    if (!pool || configurationOf(pool) !== configuration) return;
    requestAdoption(settings.dataDir, configuration, { taskId, pool }).catch(ignore);
  };
  telemetry.on('read', ({ id, tool, pool, state }) => {
    if (state !== 'done' && configurationOf(pool) !== configuration) offer({ taskId: id, tool });
  });
  // It may owe a cleanup.
  telemetry.on('cancelled', offer);
}

/** Keeps standard output for the protocol: what a tools module prints goes to standard error. */
function takeStandardOutput(): WriteLine {
  const { stdout, stderr } = process;
  const write = stdout.write.bind(stdout);
  stdout.write = stderr.write.bind(stderr);
  let drained: Promise<unknown> | undefined;
  return async (line) => {
    if (write(`${line}\n`) || !stdout.writable) return;
    drained ??= once(stdout, 'drain')
      .catch(ignore)
      .finally(() => (drained = undefined));
    await drained;
  };
}
