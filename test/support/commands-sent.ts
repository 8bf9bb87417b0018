import { hash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { assemble } from '../../src/redis/scripts.js';
import { ROOT } from './programs.js';
import type { TestRedis } from './redis.js';
import { until } from './until.js';

/** By their text and by its hash, since a connection sends the text only once. */
const SCRIPTS = new Map(
  readdirSync(join(ROOT, 'src/redis/lua'))
    .filter((file) => file.endsWith('.lua'))
    .map((file) => file.replace('.lua', ''))
    .flatMap((name) => [assemble(name), hash('sha1', assemble(name))].map((key) => [key, name])),
);

/**
 * Counts the commands that Redis runs, those inside scripts too, until the function that it returns is
 * called. They are counted under the name of their script, or of the command, or under `BullMQ`.
 */
export async function countCommands({ client }: TestRedis) {
  const monitor = await client.monitor();
  const counts: Record<string, number> = {};
  let sender = '';
  monitor.on('monitor', (_time, [command, first = '']: string[], source: string) => {
    if (sender === 'echo') return;
    const ofBullMQ = /^eval/i.test(command!) || /:(marker|prioritized|wait)$/.test(first);
    if (source !== 'lua') sender = SCRIPTS.get(first) ?? (ofBullMQ ? 'BullMQ' : command!);
    if (sender !== 'echo') counts[sender] = (counts[sender] ?? 0) + 1;
  });
  return async () => {
    await client.echo('end');
    await until(() => sender === 'echo');
    monitor.disconnect();
    return counts;
  };
}
