import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { bareHost, type HostPattern, parseHostPattern } from './host-pattern.js';

export type Resolver = (host: string) => Promise<LookupAddress[]>;

export class BlockedAddress extends Error {
  override readonly name = 'BlockedAddress';

  constructor(readonly host: string) {
    super(`${host} is a loopback, private or reserved address.`);
  }
}

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR('2000::/3');

function isPublic(text: string): boolean {
  const address = ipaddr.process(text);
  if (address instanceof ipaddr.IPv4) return address.range() === 'unicast';
  // On a network with only IPv6, NAT64 is how every IPv4 host is reached.
  if (address.range() === 'rfc6052') return isPublic(address.toByteArray().slice(12).join('.'));
  return address.range() === 'unicast' && address.match(GLOBAL_UNICAST);
}

/** Blocks loopback, private and reserved addresses (SSRF), except for the allowed hosts. */
export class AddressGuard {
  readonly #allowed: HostPattern[];
  #lastPassed?: string;

  constructor(
    allowHosts: readonly string[] = [],
    private readonly resolver: Resolver = (host) => lookup(host, { all: true }),
  ) {
    this.#allowed = allowHosts.map(parseHostPattern);
  }

  /** Node calls no `lookup` for a literal address, so each request is checked with this first. */
  checkLiteral(host: string): void {
    if (host === this.#lastPassed) return;
    if (isIP(bareHost(host))) this.#check(host, bareHost(host));
    this.#lastPassed = host;
  }

  /** The addresses of a name. Throws if any of them may not be reached. */
  async resolve(host: string): Promise<LookupAddress[]> {
    const found = await this.resolver(host);
    for (const { address } of found) this.#check(host, address);
    return found;
  }

  /** The socket connects to the addresses that were checked, which prevents DNS rebinding. */
  readonly lookup: LookupFunction = (host, options, done) => {
    this.resolve(host).then(
      (found) =>
        options.all ? done(null, found) : done(null, found[0]!.address, found[0]!.family),
      (error: NodeJS.ErrnoException) => done(error, []),
    );
  };

  /** Whether the operator has named this host or address. */
  allows(host: string): boolean {
    return this.#allowed.some((matches) => matches(host));
  }

  #check(host: string, address: string): void {
    if (!isPublic(address) && !this.allows(host) && !this.allows(address))
      throw new BlockedAddress(host);
  }
}
