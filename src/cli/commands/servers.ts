import { writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { SetupError } from '../../base/errors.js';
import { withTimeout } from '../../base/timeout.js';
import { banner } from '../banner.js';
import { type Launch, launch } from '../lifetime.js';
import { startMarker, stdioDataDirectory } from '../paths.js';
import { addSettings, type Flags } from '../settings.js';
import type { ServeFlags } from './serve.js';

/** A supervisor that is suspended, as by Ctrl-Z, never answers. */
const IDENTITY_TIMEOUT = 5000;

/** How a supervisor and its workers learn which `stdio` configuration they are for. */
const CONFIGURATION = new Option('--configuration <id>').hideHelp();
type ConfigurationFlags = Flags & { configuration?: string };

/** Each command's code is loaded only when it runs: a worker should not carry a front end. */
export function addServerCommands(program: Command): void {
  addSettings(program.command('start'), 'front end', 'worker', 'supervisor')
    .description('run a front end, workers and, unless REDIS_URL is set, a private Redis')
    .option('--watch', 'reload the tools when their files change')
    .action((flags: Flags) => start(launch('supervisor', flags), flags.watch === true));

  addSettings(program.command('serve'), 'front end')
    .description('run one front end')
    .addOption(CONFIGURATION)
    .addOption(new Option('--socket-of <id>').hideHelp())
    .addOption(new Option('--watched <turn>').hideHelp())
    .action(async (flags: Flags & ServeFlags) => {
      const launched = launch('front end', flags);
      await (await import('./serve.js')).serve(launched, flags);
    });

  addSettings(program.command('worker'), 'worker')
    .description('run one worker process')
    .addOption(CONFIGURATION)
    .action(async (flags: ConfigurationFlags) => {
      const { settings, log, lifetime } = launch('worker', flags);
      const [{ runWorker }, { loadWorkerTools }, { inOwnPools }] = await Promise.all([
        import('../../../workers/main.js'),
        import('../load-tools.js'),
        import('../supervisor/configuration.js'),
      ]);
      const tools = await loadWorkerTools(settings, log);
      await runWorker(...inOwnPools(flags.configuration, settings, tools), log, lifetime);
    });

  addSettings(program.command('stdio'), 'front end', 'worker', 'supervisor')
    .description('serve MCP on standard input and output, for a host to launch')
    .action(async (flags: Flags) => {
      const { stdio } = await import('./stdio.js');
      await stdio(
        launch('front end', { ...flags, dataDir: flags.dataDir ?? stdioDataDirectory() }),
      );
    });

  addSettings(program.command('supervise', { hidden: true }))
    .addOption(CONFIGURATION)
    .action(async (flags: ConfigurationFlags) => {
      const launched = launch('supervisor', flags);
      await (await import('./supervise.js')).supervise(launched, flags.configuration);
    });
}

async function start(launched: Launch, watch: boolean): Promise<void> {
  const { settings, lifetime } = launched;
  if (watch && !settings.tools && !settings.commands && !settings.wrap) {
    throw new SetupError(
      '--watch has nothing to watch.',
      'Name your tools module with --tools, or a file with --commands.',
    );
  }
  const { Supervisor } = await import('../supervisor/supervisor.js');
  const supervisor = await Supervisor.claim(launched);
  if (!supervisor) {
    const { refuseOtherRelease } = await import('../supervisor/other-release.js');
    await withTimeout(IDENTITY_TIMEOUT, refuseOtherRelease(settings.dataDir));
    throw new SetupError(
      `Longhaul is already running on ${settings.dataDir}.`,
      'Stop it, or choose another --data-dir.',
    );
  }

  const startAll = async (): Promise<void> => {
    await supervisor.startRedis();
    writeFileSync(startMarker(settings.dataDir), '', { mode: 0o600 });
    supervisor.watching = watch;
    console.log(banner(settings, await supervisor.deploy(), watch));
    if (watch) await (await import('../supervisor/watch.js')).reloadOnChange(supervisor, launched);
  };

  try {
    await Promise.race([lifetime.stop, startAll()]);
    await lifetime.stop;
  } finally {
    await supervisor.stop();
  }
}
