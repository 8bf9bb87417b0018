import { fileURLToPath } from 'node:url';
import { messageOf } from '../../base/errors.js';
import { storeOptions } from '../../files/blobs/open-store.js';
import type { FileCatalog } from '../../files/file-catalog.js';
import type { Settings } from '../../settings/settings.js';
import type { Tool } from '../../tool/define-tool.js';
import type { AttemptDeps, AttemptInput } from '../attempt/attempt.js';
import { type Exit, exitOf } from '../attempt/ending.js';
import type { Services, ToolMessage } from './messages.js';
import { ToolProcess } from './tool-process.js';

export interface IsolationDeps extends Omit<AttemptDeps, 'files' | 'download'> {
  catalog: FileCatalog;
  settings: Settings;
}

/** A process that does not acknowledge its signal within this long is spinning, and is killed. */
const ACK_TIMEOUT = 1000;

/** `runAttempt` in a process of its own, which is gone by the time this resolves. Never throws. */
export async function runIsolated(
  tool: Tool,
  task: AttemptInput,
  deps: IsolationDeps,
): Promise<Exit> {
  const { journal, control, settings, log } = deps;
  const services: Services = { ...deps.catalog, ...journal };
  let child: ToolProcess | undefined;
  let killTimer: NodeJS.Timeout | undefined;

  async function serve({
    id,
    service,
    args,
  }: Extract<ToolMessage, { kind: 'request' }>): Promise<void> {
    try {
      const call = services[service] as (...given: unknown[]) => Promise<unknown>;
      child?.send({ kind: 'reply', id, value: await call(...args) });
    } catch (error) {
      child?.send({ kind: 'reply', id, failure: messageOf(error) });
    }
  }

  function onMessage(message: ToolMessage, end: (exit: Exit) => void): void {
    if (control.over) return;
    switch (message.kind) {
      case 'request':
        return void serve(message);
      case 'progress':
        return deps.progress(...message.args);
      case 'log':
        return log[message.level](message.fields, message.message);
      case 'message':
        return deps.onMessage?.(message.level, message.message);
      case 'output':
        return deps.output(message.text, message.dropped);
      case 'waiting':
        return control.onWaiting?.(message.waiting);
      case 'stopping':
        return clearTimeout(killTimer);
      case 'ended':
        if (message.reason) control.stop(message.reason);
        return end(message.exit);
    }
  }

  function start(resolve: (exit: Exit) => void, reject: (error: unknown) => void): void {
    const name = tool.isolate ?? '';
    child = new ToolProcess((message) => onMessage(message, resolve), reject);
    child.send({
      kind: 'run',
      module: name.startsWith('file:') ? fileURLToPath(name) : name,
      tool: tool.name,
      task,
      keepsMessages: deps.onMessage !== undefined,
      store: storeOptions(settings),
      timeoutMs: settings.abortGrace,
    });
    control.onWake = () => child?.send({ kind: 'wake' });
    control.signal.addEventListener('abort', () => {
      child?.send({ kind: 'stop', reason: control.reason!.kind });
      killTimer = setTimeout(() => {
        log.info("The tool's process did not respond to its abort signal, and is killed");
        reject(control.reason);
      }, ACK_TIMEOUT);
    });
  }

  try {
    return await control.supervise(() => new Promise(start));
  } catch (error) {
    return exitOf(error, control.reason, task.maxResultSize);
  } finally {
    clearTimeout(killTimer);
    control.onWake = undefined;
    // The process is killed, so nothing is left running.
    control.abandoned = false;
    await child?.kill();
  }
}
