import { newId } from '../base/id.js';
import { mayUse } from '../task/owner.js';
import type { Ability, QuestionKind } from '../task/question.js';
import type { Namespace } from './namespace.js';

/** What a 2025 client said of itself in `initialize`. Its tasks belong to the owner, not to this. */
export interface Session {
  id: string;
  owner: string;
  protocolVersion: string;
  /** It is VS Code, or a fork of it. */
  vscode?: boolean;
  askable: Ability[];
  /** The kinds of question that it can run as tasks of its own. */
  hosts: QuestionKind[];
  /** Set if it shows MCP Apps. */
  apps?: true;
}

const MAX_SESSIONS_PER_OWNER = 10_000;
/** Sessions get a share of the owner's quota to themselves, so idle ones never keep out a task. */
const QUOTA_SHARE = 1 / 8;
const SESSION_BYTES = 512;
/** A session lasts a week after its last use. */
const LIFETIME = 7 * 86_400_000;
const RENEW_AFTER = 3_600_000;

export class Sessions {
  /** Sessions renewed by this process lately, so that a busy one costs one write an hour. */
  readonly #renewed = new Set<string>();
  #since = performance.now();

  constructor(private readonly namespace: Namespace) {}

  async open(fields: Omit<Session, 'id'>): Promise<Session> {
    const session = { ...fields, id: newId() };
    const quota = this.namespace.quotaOf(session.owner) ?? Infinity;
    await this.namespace.run('open-session', {
      id: session.id,
      owner: session.owner,
      session: JSON.stringify(session),
      lifetime: LIFETIME,
      max: Math.min(MAX_SESSIONS_PER_OWNER, Math.ceil((quota * QUOTA_SHARE) / SESSION_BYTES)),
    });
    return session;
  }

  /** `undefined` if it has ended or is another owner's. */
  async read(owner: string, id: string): Promise<Session | undefined> {
    const json = await this.namespace.command((redis) =>
      redis.get(this.namespace.key('session', id)),
    );
    const session = json ? (JSON.parse(json) as Session) : undefined;
    if (!session || !mayUse(owner, session.owner)) return undefined;
    if (this.#isDue(id))
      await this.namespace.run('renew-session', { id, owner: session.owner, lifetime: LIFETIME });
    return session;
  }

  async close({ id, owner }: Session): Promise<void> {
    await this.namespace.command((redis) =>
      Promise.all([
        redis.del(this.namespace.key('session', id), this.namespace.key('feed', id)),
        redis.zrem(this.namespace.key('sessions', owner), id),
      ]),
    );
  }

  #isDue(id: string): boolean {
    if (this.#renewed.has(id) && performance.now() - this.#since < RENEW_AFTER) return false;
    if (this.#renewed.has(id) || this.#renewed.size >= MAX_SESSIONS_PER_OWNER) {
      this.#renewed.clear();
      this.#since = performance.now();
    }
    this.#renewed.add(id);
    return true;
  }
}
