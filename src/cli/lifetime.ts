import type { Lifetime } from '../../workers/main.js';
import { SetupError } from '../base/errors.js';
import { createLog, type Log } from '../base/log/logger.js';
import { type CliSettings, type Flags, mistypedVariables, readSettings } from './settings.js';

/** From a supervisor to its child, over IPC: stop gracefully, or (`hurry`) at once. */
export type StopRequest = 'stop' | 'hurry';
/** From a child to its supervisor: its addresses, why it could not start, or its tools' files. */
export type StartReport =
  { ready: Record<string, string> } | { failed: string } | { toolFiles: string[] };

/** Set for a supervisor's children. Other process managers open an IPC channel too. */
export const SUPERVISED = 'LONGHAUL_SUPERVISED';
const supervised = process.env[SUPERVISED] !== undefined && process.send !== undefined;
delete process.env[SUPERVISED];

/** Under `npm start`, one Ctrl-C comes twice: from the terminal, and passed on by npm. */
const DUPLICATE_SIGNAL_MS = 200;

/** A script of npm's, or a command of npx's, that runs Longhaul in the foreground and nothing else. */
const NPM_SCRIPT = /^(exec )?("?longhaul"?|node \S*cli\/main\.js)( [^&]*)?$/;
const PARENT_CHECK = 250;
const firstParent = process.ppid;

/** What a long-running command starts from. */
export interface Launch {
  settings: CliSettings;
  /** The settings that were given, to hand to a child process. */
  asVariables: Record<string, string>;
  log: Log;
  lifetime: Lifetime;
}

export function launch(name: string, flags: Flags): Launch {
  const { settings, asVariables } = readSettings(flags);
  const log = createLog(name, settings.logLevel);
  // To go on would mean another Redis, secret or authentication than was meant.
  const mistyped = mistypedVariables().join(' ');
  if (mistyped) throw new SetupError(mistyped, 'Correct its name, or unset it.');
  return { settings, asVariables, log, lifetime: watchLifetime() };
}

/** The first signal, or the supervisor's death, starts a graceful stop. A second forces it. */
export function watchLifetime(): Lifetime {
  const resolvers = {} as Record<StopRequest, () => void>;
  const stop = new Promise<void>((resolve) => (resolvers.stop = resolve));
  const forceStop = new Promise<void>((resolve) => (resolvers.hurry = resolve));
  let firstAt: number | undefined;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => {
      firstAt ??= performance.now();
      resolvers[performance.now() - firstAt > DUPLICATE_SIGNAL_MS ? 'hurry' : 'stop']();
    });
  }
  if (supervised) {
    process.on('message', (request: StopRequest) => resolvers[request]());
    process.on('disconnect', resolvers.stop);
    if (!process.connected) resolvers.stop();
  }
  if (NPM_SCRIPT.test(process.env.npm_lifecycle_script ?? '')) {
    // So that a child process, which may be meant to outlive this one, does not think the same.
    delete process.env.npm_lifecycle_script;
    // npm passes a signal to its shell, and some shells die of it without passing it on.
    setInterval(() => process.ppid === firstParent || resolvers.stop(), PARENT_CHECK).unref();
  }
  return { stop, forceStop, ready: (ready) => void tellSupervisor({ ready }) };
}

/** Whether there was a supervisor to tell. */
export function tellSupervisor(message: StartReport): Promise<boolean> {
  if (!supervised || !process.connected) return Promise.resolve(false);
  return new Promise((resolve) => process.send?.(message, (error: unknown) => resolve(!error)));
}
