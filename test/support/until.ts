import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `look` gives something truthy, and returns that. What it throws counts as "not yet". */
export async function until<T>(
  look: () => T | Promise<T>,
  what = look.toString(),
  timeout = 45_000,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = Date.now() + timeout;
  let cause;
  do {
    try {
      const found = await look();
      if (found) return found as never;
    } catch (error) {
      cause = error;
    }
    await sleep(20);
  } while (Date.now() < deadline);
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
