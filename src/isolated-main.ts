// The process of an isolated tool: it runs one attempt, and is then killed by its worker.
import { SetupError } from './base/errors.js';
import { openStore } from './files/blobs/open-store.js';
import { lazyFiles } from './files/files.js';
import { markIsolated } from './process/isolation-marker.js';
import type { Tool } from './tool/define-tool.js';
import { toolsExportedBy } from './tools-module.js';
import { runAttempt } from './worker/attempt/attempt.js';
import { Control } from './worker/attempt/control.js';
import type { Exit } from './worker/attempt/ending.js';
import type { RunMessage, WorkerMessage } from './worker/isolation/messages.js';
import { WorkerLink } from './worker/isolation/worker-link.js';

const link = new WorkerLink();
const { services, log } = link;
let control: Control | undefined;

async function findTool({ module, tool: name }: RunMessage): Promise<Tool> {
  const tool = (await toolsExportedBy(module)).find((exported) => exported.name === name);
  if (tool) return tool;
  throw new SetupError(`${module} is named by "isolate", so it must export the tool "${name}".`);
}

async function attempt(run: RunMessage, control: Control): Promise<Exit> {
  let tool: Tool;
  try {
    tool = await findTool(run);
  } catch (err) {
    log.error({ err }, 'The isolated tool cannot be loaded');
    return { kind: 'failed', final: true, message: 'The isolated tool cannot be loaded.' };
  }
  const files = lazyFiles(async () => ({ store: await openStore(run.store), catalog: services }));
  const deps = {
    control,
    log,
    files,
    journal: services,
    progress: link.progress,
    output: link.output,
  };
  return runAttempt(
    tool,
    run.task,
    run.keepsMessages ? { ...deps, onMessage: link.onMessage } : deps,
  );
}

async function onMessage(message: WorkerMessage): Promise<void> {
  switch (message.kind) {
    case 'run': {
      control = new Control(message.timeoutMs);
      control.onWaiting = (waiting) => link.report({ kind: 'waiting', waiting });
      return link.end(await attempt(message, control), control.reason?.kind);
    }
    case 'stop':
      link.report({ kind: 'stopping' });
      return control?.stop(message.reason);
    case 'wake':
      return control?.onWake?.();
    case 'reply':
      return link.settle(message);
  }
}

markIsolated();
// A service manager signals every process of a unit, but the grace period is the worker's to give.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
process.on('unhandledRejection', (err) => log.error({ err }, 'A tool left a rejected promise'));
process.on('message', (message: WorkerMessage) => void onMessage(message));
