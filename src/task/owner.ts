/** The owner of everything made without authentication on loopback, or over stdio. */
export const LOCAL_OWNER = 'local';

const ANONYMOUS = 'anonymous:';

/** Without authentication beyond loopback, quotas go by the client's address. */
export function anonymousOwner(address: string): string {
  return ANONYMOUS + address;
}

export function isAnonymous(owner: string): boolean {
  return owner.startsWith(ANONYMOUS);
}

/**
 * Whoever is in an owner's circle may use its tasks and files. That is the owner alone, except
 * that all anonymous callers are one circle: an address can change, so the id is the credential.
 * `circle` in lua/shared/base.lua says the same.
 */
export function circleOf(owner: string): string {
  return isAnonymous(owner) ? ANONYMOUS : owner;
}

export function mayUse(caller: string, owner: string): boolean {
  return circleOf(caller) === circleOf(owner);
}
