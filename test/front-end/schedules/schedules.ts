import { createLog } from '../../../src/base/log/logger.js';
import { createServer } from '../../../src/index.js';
import { type Deployment, SECRET } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

/** So rare that no test meets it by chance. */
export const RARELY = '7 3 29 2 *';

/** One owner's schedules, over the wire. */
export function schedulesOf(
  longhaul: Deployment,
  { url = longhaul.url, token = '', project = '' } = {},
) {
  const client = new Wire2026(url, { token });
  const ask = (method: string, name?: string, more = {}) =>
    client.request(`longhaul/schedules/${method}`, { name, ...more });
  const owner = token || 'local';
  const idOf = (name: string) => `${project}/${owner.length}:${owner}/${name}`;
  return {
    client,
    ask,
    idOf,
    put: (name: string, more = {}) => ask('put', name, { cron: RARELY, tool: 'once', ...more }),
    /** Moves its next time into the past, in place of waiting for it. */
    makeDue: async (name: string, next = Date.now() - 1) => {
      const key = longhaul.key(`schedule:${idOf(name)}`);
      const record = JSON.parse((await longhaul.redis.client.hget(key, 'record'))!);
      await longhaul.redis.client
        .multi()
        .hset(key, 'record', JSON.stringify({ ...record, next }))
        .zadd(longhaul.key(`schedule-timers${project}`), next, record.id)
        .exec();
      return new Date(next).toISOString();
    },
    /** Waits until its runs have these outcomes, oldest first, and returns them so. */
    runs: (name: string, ...outcomes: string[]): Promise<any[]> =>
      until(async () => {
        const runs = (await ask('get', name)).runs.toReversed();
        if (String(runs.map(({ outcome }: any) => outcome)) === String(outcomes)) return runs;
        throw new Error(JSON.stringify(runs));
      }, `the runs of ${name} to be ${outcomes.join()}`),
  };
}

/** One more front end, with tools of its own. */
export async function frontEndWith({ redis, env }: Deployment, ...tools: any[]) {
  const server = await createServer({
    redisUrl: redis.url,
    secret: SECRET,
    dataDir: env.LONGHAUL_DATA_DIR,
    noAuth: true,
    port: 0,
    adminPort: 0,
    tools,
    logger: createLog('front end', 'error', { write() {} }),
  });
  const { url } = await server.listen();
  return { url, [Symbol.asyncDispose]: () => server.close() };
}
