import { findRedis } from '../../src/cli/redis/binary.js';

/** Fetches Redis once, ahead of the test files that would each race to. */
export async function setup() {
  await findRedis((source) => console.error(`Fetching a private copy of Redis from ${source}…`));
}
