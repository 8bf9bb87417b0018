import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `look` gives something truthy, and returns that. What it throws counts as "not yet". */
export async function until<T>(
  look: () => T | Promise<T>,
  what = look.toString(),
  timeout = 90_000,
  longestPause = 120,
): Promise<Exclude<NonNullable<T>, false>> {
  const startedAt = Date.now();
  let cause;
  do {
    try {
      const found = await look();
      if (found) return found as never;
    } catch (error) {
      cause = error;
    }
    // Less often as the wait grows, or many waits would starve the processes that they wait for.
    await sleep(Math.min(10 + (Date.now() - startedAt) / 5, longestPause));
  } while (Date.now() - startedAt < timeout);
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
