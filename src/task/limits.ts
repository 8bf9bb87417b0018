const KiB = 1024;
const MiB = 1024 * KiB;

/** The limits that are not settings. Each is far above real use; docs/reference.md lists them. */
export const LIMITS = {
  jsonDepth: 64,
  /** One step's result, one checkpoint, or what `prepare` returns. */
  memoBytes: MiB,
  memosPerTask: 10_000,
  memoBytesPerTask: 16 * MiB,
  questionsPerTask: 100,
  /** One question, or one answer. */
  questionBytes: 256 * KiB,
  /** Sleeps, callbacks, calls and maps. */
  waitsPerTask: 10_000,
  /** Levels of children under a task that a client made. */
  childDepth: 8,
  mapInputs: 100_000,
  /** All the inputs of a map, and all its results. */
  mapBytes: 16 * MiB,
  /** The body of a callback. */
  callbackBytes: MiB,
  /** A caller's claims, which each of its tasks stores. */
  claimsBytes: 16 * KiB,
  keyLength: 256,
  messageLength: 1000,
  /** The messages of `ctx.log` that a task keeps. */
  logLines: 200,
  /** The characters of `ctx.output` that one write carries. A tool that prints faster loses the older ones. */
  outputPerWrite: 64 * KiB,
  /** The latest writes of output that a task keeps, and their size once sealed. */
  outputEntries: 500,
  outputBytes: 256 * KiB,
  /** The characters of output in a handle. */
  outputPerHandle: 4 * KiB,
  /** The largest file that `resources/read` gives. As base64, it is under the 5 MB that models take of an image. */
  resourceBytes: 3 * MiB,
  /** The files of one result that get a `resource_link`. */
  linksPerResult: 10,
  idsPerSubscription: 1000,
  /** Small, because a batch's results are all held until the last is there. */
  messagesPerBatch: 16,
  ownerLength: 256,
  /** The `max` of a rate limit. Redis keeps the times of that many starts. */
  startsPerSpan: 100_000,
} as const;

/** At most `max` attempts of a tool start in any span of `per` milliseconds. */
export interface RateLimit {
  max: number;
  per: number;
}

export const POOL_NAME = /^[A-Za-z0-9][\w-]{0,63}$/;
