import { POOL_NAME } from '../task/limits.js';
import { duration, integer, list, optionalSetting, setting } from './kinds.js';

export const MAX_SLOTS = 10_000;

const role = 'worker';

function checkPool(name: string): string {
  if (POOL_NAME.test(name)) return name;
  throw new RangeError(`${JSON.stringify(name)} is not a pool; use letters, digits, "_" or "-"`);
}

export const workerSettings = {
  pool: optionalSetting(list(checkPool), {
    role,
    value: 'list',
    otherwise: 'all',
    help: 'the pools that a worker serves',
  }),
  concurrency: setting(integer(1, MAX_SLOTS), {
    role,
    value: 'n',
    default: '8',
    help: 'how many tasks a worker runs at once in each pool',
  }),
  grace: setting(duration(), {
    role,
    value: 'duration',
    default: '5m',
    help: 'how long a stopping worker waits for tasks that are not resumable',
  }),
  abortGrace: setting(duration(), {
    role,
    value: 'duration',
    default: '10s',
    help: 'how long a tool may ignore its abort signal before it loses its slot',
  }),
};
