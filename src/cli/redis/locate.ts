import { SetupError } from '../../base/errors.js';
import type { RedisAddress } from '../../base/net/redis-address.js';
import type { Settings } from '../../settings/settings.js';
import { privateRedisOf, userDirectory } from '../paths.js';
import { type CliSettings, type Flags, readSettings } from '../settings.js';

/** With nothing set and nothing running here, the deployment may be the one that `stdio` keeps. */
export function deploymentSettings(flags: Flags): CliSettings {
  const { settings, asVariables } = readSettings(flags);
  const placed = settings.redisUrl ?? (asVariables.LONGHAUL_DATA_DIR || undefined);
  if (placed || privateRedisOf(settings.dataDir)) return settings;
  const dataDir = userDirectory('state');
  return privateRedisOf(dataDir) ? { ...settings, dataDir } : settings;
}

/** The Redis of a deployment that is running already. */
export function locateRedis({ redisUrl, dataDir }: Settings): RedisAddress {
  const address = redisUrl ?? privateRedisOf(dataDir);
  if (address) return address;
  throw new SetupError(
    `REDIS_URL is not set, and no private Redis is running in ${dataDir}.`,
    'Run "longhaul start", or set REDIS_URL or --data-dir.',
  );
}
