// The part of a front end that needs no HTTP. `stdio` loads only this before it answers its host.
import type { Process } from '../process/process.js';
import { poolsOf, withoutInternal } from '../tool/registry.js';
import { fileTools } from './files/file-tools.js';
import { createEndpoint, type Endpoint } from './mcp/dispatcher.js';
import { Scheduler } from './scheduler.js';
import { createApi } from './tasks/api.js';
import { STREAM_RENEWAL } from './tasks/stream-quota.js';
import { Deliverer } from './webhooks/deliverer.js';

/** It can describe itself and its tools at once. All else needs `startEndpoint`. */
export function openEndpoint(process: Process): Endpoint {
  const { tools, files } = process;
  return createEndpoint(createApi(process), withoutInternal(tools), fileTools(files));
}

/** Waits for Redis, and joins the deployment. */
export async function startEndpoint(process: Process, { api }: Endpoint): Promise<void> {
  const pools = Object.fromEntries(
    poolsOf(process.tools).map((pool) => [pool, { slots: 0, used: 0 }]),
  );
  await process.guard(async () => {
    await process.reach();
    const deliverer = new Deliverer(process, api.webhooks, api.webhookSender);
    await process.patiently(() => deliverer.listen());
    const scheduler = new Scheduler(process, api.schedules);
    await process.join(() => pools, {
      deliverWebhooks: () => deliverer.wake(),
      fireSchedules: () => scheduler.wake(),
    });
    deliverer.start();
    scheduler.start();
    process.every(STREAM_RENEWAL, 'renewal of streams', () => api.streams.renew());
  });
}
