import type { Command } from 'commander';
import { type Flags, launch } from '../launch.js';
import { addSettings } from '../settings.js';

/** Each command's code is loaded only when it runs: a worker should not carry a front end. */
export function addServerCommands(program: Command): void {
  addSettings(program.command('start'), 'front end', 'worker', 'supervisor')
    .description('run a front end, workers and, unless REDIS_URL is set, a private Redis')
    .action(async (flags: Flags) => {
      const launched = launch('supervisor', flags);
      await (await import('./start.js')).start(launched);
    });

  addSettings(program.command('serve'), 'front end')
    .description('run one front end')
    .action(async (flags: Flags) => {
      const launched = launch('front end', flags);
      await (await import('./serve.js')).serve(launched);
    });

  addSettings(program.command('worker'), 'worker')
    .description('run one worker process')
    .action(async (flags: Flags) => {
      const { settings, log, lifetime } = launch('worker', flags);
      const [{ runWorker }, { loadTools }] = await Promise.all([
        import('../../../workers/main.js'),
        import('../load-tools.js'),
      ]);
      await runWorker(settings, await loadTools(settings), log, lifetime);
    });

  addSettings(program.command('stdio'), 'front end', 'worker', 'supervisor')
    .description('be a front end on standard input and output, for a host to launch')
    .action(async (flags: Flags) => {
      const { stdio, withStateDirectory } = await import('./stdio.js');
      await stdio(launch('front end', withStateDirectory(flags)));
    });

  addSettings(program.command('supervise', { hidden: true })).action(async (flags: Flags) => {
    const launched = launch('supervisor', flags);
    await (await import('./supervise.js')).supervise(launched);
  });
}
