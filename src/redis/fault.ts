import { messageOf, SetupError } from '../base/errors.js';

/**
 * Replies that mean an outage: the same command may succeed later. `NOSCRIPT` gets past ioredis
 * when the command that should have loaded the script was itself refused.
 */
const TRANSIENT_REPLY =
  /^(LOADING|READONLY|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|UNBLOCKED|NOSCRIPT|BUSY|OOM|MISCONF|NOREPLICAS)\b/;
/** The outages in which Redis still answers `INFO`, so that the health check would see nothing. */
const REFUSES_WRITES = /^(MISCONF|NOREPLICAS)\b/;

const FIXES: Record<string, string | undefined> = {
  NOPERM:
    'Give its user the keys, channels and commands of the ACL in docs/operations.md#restrict-redis-with-an-acl.',
  MOVED: 'This is one node of a cluster: write REDIS_URL as redis+cluster://host1,host2,host3.',
  MISCONF: "Make room on Redis's disk.",
  NOREPLICAS: "Bring Redis's replicas back.",
  WRONGTYPE: 'See whether another program writes to the keys of this --namespace.',
};

/** Redis answered with an error that trying again will not mend. */
export class RedisFault extends SetupError {
  /** The first word of Redis's reply, such as `NOPERM`. */
  readonly code: string;

  /** `script` names the script that the error stopped. */
  constructor(reply: string, script?: string) {
    const code = /^[A-Z]+\b/.exec(reply)?.[0] ?? 'ERR';
    const what = script ? `The script ${script} failed` : 'Redis refused a command';
    super(
      `${what} (${reply}).`,
      FIXES[code] ?? 'Compare this Redis with docs/operations.md#set-up-redis.',
    );
    this.code = code;
  }
}

/** Whether this is Redis's own answer, as opposed to a failure of the connection. */
export function isReply(error: unknown): error is Error {
  return error instanceof Error && error.name === 'ReplyError';
}

/** The fault that an error of ioredis or BullMQ stands for. An outage is none. */
export function faultOf(error: unknown): RedisFault | undefined {
  if (error instanceof RedisFault) return error;
  if (!isReply(error) || TRANSIENT_REPLY.test(error.message)) return undefined;
  return new RedisFault(error.message);
}

/** The same, but an outage counts too if it would otherwise go unseen. */
export function reportableFaultOf(error: unknown): RedisFault | undefined {
  const reply = error instanceof Error && isReply(error.cause) ? error.cause : error;
  const refusesWrites = isReply(reply) && REFUSES_WRITES.test(reply.message);
  return refusesWrites ? new RedisFault(messageOf(reply)) : faultOf(error);
}
