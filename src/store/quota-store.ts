import type { Database } from './database.js';

/** What front ends share out among themselves: requests, open streams and leases. */
export class QuotaStore {
  constructor(private readonly db: Database) {}

  takeRequests(
    owner: string,
    want: number,
    limit: number,
  ): Promise<{ granted: number; retryAfter: number }> {
    return this.db.run('take-requests', { owner, want, limit });
  }

  takeStream(owner: string, id: string, lifetime: number, max: number): Promise<boolean> {
    return this.db.run('take-streams', { owner, ids: [id], lifetime, max });
  }

  async renewStreams(owner: string, ids: string[], lifetime: number): Promise<void> {
    await this.db.run('take-streams', { owner, ids, lifetime });
  }

  async returnStream(owner: string, id: string): Promise<void> {
    await this.db.ask((redis) => redis.zrem(this.db.key('streams', owner), id));
  }

  /** A `lifetime` of zero gives the lease back. `undefined` if another holds it. */
  lease(name: string, holder: string, lifetime: number): Promise<'taken' | 'renewed' | undefined> {
    return this.db.run('lease', { name, holder, lifetime });
  }

  /** Ends a lease, whoever holds it. */
  async breakLease(name: string): Promise<void> {
    await this.db.ask((redis) => redis.del(this.db.key('lease', name)));
  }
}
