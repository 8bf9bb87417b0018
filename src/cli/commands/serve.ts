import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { SetupError } from '../../base/errors.js';
import { retry } from '../../base/retry.js';
import { usersFile } from '../../base/source-line.js';
import { withTimeout } from '../../base/timeout.js';
import { FrontEnd } from '../../front-end/front-end.js';
import type { Registry } from '../../tool/registry.js';
import { type Launch, tellSupervisor } from '../lifetime.js';
import { loadTools } from '../load-tools.js';
import { shareToken } from '../local-token.js';
import type { CliSettings } from '../settings.js';
import { commandFor, frontEndSocket } from '../supervisor/command-socket.js';
import { inOwnPools } from '../supervisor/configuration.js';

/** What only a supervisor passes. */
export interface ServeFlags {
  configuration?: string;
  /** Serve the command line of this configuration, and listen on no port. */
  socketOf?: string;
  /** Under `start --watch`. One that `replaces` another takes the ports when that one has gone. */
  watched?: 'first' | 'replaces';
}

/** Whoever can open the socket is the user, and so the owner `local`, as over stdio. */
const FOR_SOCKET: Partial<CliSettings> = {
  tokens: undefined,
  oauthIssuer: undefined,
  oauthJwksUrl: undefined,
  oauthAudience: undefined,
  oauthScopes: undefined,
  noAuth: true,
  allowAnonymous: false,
  publicUrl: undefined,
};

const PORT_CHECK = 25;
const RELOAD_TIMEOUT = 20_000;

export async function serve(launch: Launch, flags: ServeFlags): Promise<void> {
  const { log, lifetime } = launch;
  const { configuration, socketOf, watched } = flags;
  const settings = { ...launch.settings, ...(socketOf && FOR_SOCKET) };
  // Tools' `prepare` runs here, and an unhandled rejection in one must not end every client's stream.
  process.on('unhandledRejection', (err) => log.error({ err }, 'A promise was left rejected'));

  const load = (): Promise<Registry> => {
    const loading = loadTools(settings, log);
    return watched === 'replaces' ? inTime(loading) : loading;
  };
  const [, tools] = inOwnPools(
    configuration,
    settings,
    await (watched ? reportingFiles(load) : load()),
  );
  const frontEnd = await FrontEnd.open(settings, tools, log);
  const { dataDir } = settings;
  const { api, toolList } = frontEnd.endpoint;
  if (socketOf) api.tasks.commandWith = (args) => commandFor(args, dataDir, socketOf);
  if (watched) toolList.expectReloads(watched === 'replaces');

  let unshareToken: (() => void) | undefined;
  const listen = async (): ReturnType<FrontEnd['listen']> => {
    const addresses = await frontEnd.listen();
    if (frontEnd.localToken) unshareToken = shareToken(addresses.url, frontEnd.localToken);
    return addresses;
  };
  const start = async (): Promise<void> => {
    if (watched === 'replaces') {
      await frontEnd.start();
      lifetime.ready({});
      await retry(listen, { when: () => true, delay: PORT_CHECK });
      return;
    }
    const addresses = await (socketOf
      ? frontEnd.listenOnSocket(frontEndSocket(dataDir, socketOf))
      : listen());
    await frontEnd.start();
    log.info(addresses, 'Front end ready');
    lifetime.ready(addresses);
  };
  await Promise.race([start(), lifetime.stop]);
  await lifetime.stop;
  // While it still has the port, so that this is not the token of the next front end there.
  unshareToken?.();
  await Promise.race([frontEnd.close(), lifetime.forceStop]);
}

/** A module that waits for ever as it loads would hold up every later reload. */
async function inTime(loading: Promise<Registry>): Promise<Registry> {
  const tools = await withTimeout(RELOAD_TIMEOUT, loading);
  if (tools) return tools;
  throw new SetupError(`They were still loading after ${RELOAD_TIMEOUT / 1000} s.`);
}

/**
 * Tells the supervisor which of the user's files `load` has read, even if it fails. The debugger is
 * asked, because it alone sees both what jiti compiles and what jiti leaves to Node.
 */
async function reportingFiles(load: () => Promise<Registry>): Promise<Registry> {
  const session = new (await import('node:inspector')).Session();
  const scripts: string[] = [];
  session.connect();
  session.post('Debugger.enable');
  for (const event of ['Debugger.scriptParsed', 'Debugger.scriptFailedToParse']) {
    session.on(event, ({ params }: { params: { url: string } }) => scripts.push(params.url));
  }
  try {
    return await load();
  } finally {
    session.disconnect();
    // JSON files are no scripts, but are in this cache however they were imported.
    scripts.push(...Object.keys(createRequire(import.meta.url).cache));
    const toolFiles = scripts.flatMap((script) => usersFile(script) ?? []).filter(isAbsolute);
    await tellSupervisor({ toolFiles });
  }
}
