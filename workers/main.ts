import { setFlagsFromString } from 'node:v8';
import type { Log } from '../src/base/log/logger.js';
import type { Settings } from '../src/settings/settings.js';
import type { Registry } from '../src/tool/registry.js';
import { WorkerNode } from '../src/worker/worker.js';

/** How a process learns that it should stop, and reports that it is ready. */
export interface Lifetime {
  ready(addresses: Record<string, string>): void;
  /** Resolves when the process should stop gracefully. */
  readonly stop: Promise<void>;
  /** Resolves when it should stop at once. */
  readonly forceStop: Promise<void>;
}

/** The worker process, from its start to the end of its drain. */
export async function runWorker(
  settings: Settings,
  tools: Registry,
  log: Log,
  lifetime: Lifetime,
): Promise<void> {
  // Left alone, V8 lets a busy heap grow to four times what is in use before it collects.
  setFlagsFromString('--heap-growing-percent=100');
  // An unhandled error in one tool must not end the other tasks in this process.
  process.on('unhandledRejection', (err) => log.error({ err }, 'A tool left a rejected promise'));
  process.on('uncaughtException', (err) => log.error({ err }, 'A tool threw outside its run'));

  const worker = await WorkerNode.open(settings, tools, log);
  const addresses = await worker.listen();
  const started = await Promise.race([worker.start().then(() => true), lifetime.stop]);
  if (started) {
    log.info({ ...addresses, pools: worker.pools, slots: settings.concurrency }, 'Worker ready');
    lifetime.ready(addresses);
  }

  await lifetime.stop;
  log.info('Draining; a second signal stops running tasks at once');
  void lifetime.forceStop.then(() => worker.close(true));
  await worker.close();
}
