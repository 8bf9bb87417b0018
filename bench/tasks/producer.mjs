// Makes a batch of no-op tasks or bare jobs for each request, and replies with how many finished a second.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { createLog } from '../../dist/src/base/log/logger.js';
import { loadTools } from '../../dist/src/cli/load-tools.js';
import { readSettings } from '../../dist/src/cli/settings.js';
import { FrontEnd } from '../../dist/src/front-end/front-end.js';

const BATCH = Number(process.argv[3]);
const AT_ONCE = 64;

async function longhaul() {
  const { settings } = readSettings({});
  const tools = await loadTools(settings, createLog('producer', settings.logLevel));
  const frontEnd = await FrontEnd.open(settings, tools, createLog('producer', settings.logLevel));
  await frontEnd.start();
  const { namespace } = frontEnd.process;
  const call = {
    caller: { owner: 'local' },
    tool: tools.get('noop'),
    arguments: {},
    path: 'tasks_2026',
    askable: [],
  };
  return {
    add: () => frontEnd.endpoint.api.tasks.create(call),
    busy: () => namespace.command((redis) => redis.exists(namespace.key('task-timers'))),
  };
}

function bullmq() {
  const queue = new Queue('bare', {
    connection: { url: process.env.REDIS_URL },
  });
  return {
    add: () => queue.add('noop', {}, { removeOnComplete: true }),
    busy: () => queue.getJobCountByTypes('waiting', 'active'),
  };
}

const side = process.argv[2] === 'Longhaul' ? await longhaul() : bullmq();
const server = createServer(async (_request, response) => {
  const startedAt = performance.now();
  let left = BATCH;
  const produce = async () => {
    while (left-- > 0) await side.add();
  };
  await Promise.all(Array.from({ length: AT_ONCE }, produce));
  while (await side.busy()) await sleep(5);
  response.end(String((BATCH * 1000) / (performance.now() - startedAt)));
}).listen(0, '127.0.0.1', () => {
  console.error(JSON.stringify({ msg: 'ready', url: `http://127.0.0.1:${server.address().port}` }));
});
server.keepAliveTimeout = 600_000;
process.on('SIGTERM', () => process.exit());
