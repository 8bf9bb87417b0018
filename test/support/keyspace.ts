import type { Redis } from 'ioredis';

/** One key. A sorted set is its scores by member; a set is its members in order. */
export type Stored = { expiresAt?: number } & (
  | { type: 'string'; value: string }
  | { type: 'hash' | 'zset'; value: Record<string, string> }
  | { type: 'set' | 'list'; value: string[] }
);
export type Keyspace = Record<string, Stored>;

const READ = `
local all = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  local kind = redis.call('TYPE', key).ok
  local read = ({
    string = { 'GET', key }, hash = { 'HGETALL', key }, set = { 'SMEMBERS', key },
    list = { 'LRANGE', key, 0, -1 }, zset = { 'ZRANGE', key, 0, -1, 'WITHSCORES' },
  })[kind]
  if read then all[#all + 1] = { key, kind, redis.call(unpack(read)), redis.call('PEXPIRETIME', key) } end
end
return cjson.encode(all)`;

const byName = ([a]: any[], [b]: any[]) => (a < b ? -1 : 1);

/** The keys that match, at one instant, but for streams: only BullMQ's unread events are one. */
export async function readKeyspace(redis: Redis, pattern = '*'): Promise<Keyspace> {
  const found = Object.values<any[]>(JSON.parse((await redis.eval(READ, 0, pattern)) as string));
  return Object.fromEntries(
    found.toSorted(byName).map(([key, type, flat, expiresAt]) => {
      const paired = type === 'hash' || type === 'zset';
      const value = paired ? pairsOf(flat) : type === 'set' ? flat.toSorted() : flat;
      return [key, { type, value, ...(expiresAt > 0 && { expiresAt }) }];
    }),
  );
}

export async function writeKeyspace(redis: Redis, keyspace: Keyspace) {
  for (const [key, { type, value, expiresAt }] of Object.entries(keyspace)) {
    if (type === 'string') await redis.set(key, value);
    if (type === 'hash') await redis.hset(key, value);
    if (type === 'set') await redis.sadd(key, value);
    if (type === 'list') await redis.rpush(key, ...value);
    if (type === 'zset')
      await redis.zadd(key, ...Object.entries(value).flatMap(([member, score]) => [score, member]));
    if (expiresAt) await redis.pexpireat(key, expiresAt);
  }
}

function pairsOf(flat: string[]) {
  return Object.fromEntries(
    flat.flatMap((name, at) => (at % 2 ? [] : [[name, flat[at + 1]]])).toSorted(byName),
  );
}
