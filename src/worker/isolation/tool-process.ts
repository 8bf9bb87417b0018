import { type ChildProcess, fork } from 'node:child_process';
import { WorkLost } from '../../tool/errors.js';
import type { Envelope, ToolMessage, WorkerMessage } from './messages.js';
import { HAS_GROUPS, ProcessGroup } from '../process-group.js';

const ENTRY = new URL('../../isolated-main.js', import.meta.url);
/** What a process wrote just before it died may be read just after. */
const EXIT_DELAY = 50;

/** The process of one isolated attempt, as its worker holds it. */
export class ToolProcess {
  readonly #child: ChildProcess;
  readonly #gone: Promise<void>;

  constructor(onMessage: (report: ToolMessage) => void, onDeath: (loss: WorkLost) => void) {
    this.#child = fork(ENTRY, {
      // Its own process group: a Ctrl-C is for the worker to pass on, and what the tool starts
      // can be killed along with it.
      detached: HAS_GROUPS,
      stdio: ['ignore', 2, 2, 'ipc'],
      // Keeps `undefined`, which a step may return, and errors for the log.
      serialization: 'advanced',
      execArgv: process.execArgv.filter((flag) => !/^--(inspect|input-type)/.test(flag)),
    });
    const group = new ProcessGroup(this.#child, 'KILL');
    this.#child.on('message', (message: Envelope | null) => {
      if (message?.longhaul) onMessage(message.longhaul);
    });
    this.#gone = new Promise((resolve) => {
      const die = (how: string, cause?: unknown): void => {
        void group.end(0);
        resolve();
        const loss = new WorkLost(`the tool's process ${how}.`, { cause });
        setTimeout(onDeath, EXIT_DELAY, loss);
      };
      this.#child.on('error', (error) => die('could not be started', error));
      this.#child.on('exit', (code, signal) =>
        die(signal ? `was ended by ${signal}` : `exited with code ${code}`),
      );
    });
  }

  send(message: WorkerMessage): void {
    // If it has died, `onDeath` says so.
    if (this.#child.connected) this.#child.send(message, () => {});
  }

  /** Resolves when the process is gone. */
  kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    return this.#gone;
  }
}
