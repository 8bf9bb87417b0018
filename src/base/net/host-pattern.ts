import ipaddr from 'ipaddr.js';

/** Whether a host, as a URL spells it or as a resolver returns it, is among those meant. */
export type HostPattern = (host: string) => boolean;

/** Without an IPv6 literal's brackets or a name's final dot. */
export function bareHost(host: string): string {
  return host.replace(/^\[(.*)\]$|\.$/, '$1').toLowerCase();
}

/** A name, `*.domain`, an address, or a range such as `10.0.0.0/8`. */
export function parseHostPattern(text: string): HostPattern {
  const pattern = bareHost(text);
  if (ipaddr.isValidCIDR(pattern)) return inRange(...ipaddr.parseCIDR(pattern));
  if (ipaddr.isValid(pattern)) {
    const address = ipaddr.process(pattern);
    return inRange(address, address.kind() === 'ipv4' ? 32 : 128);
  }
  const [, wildcard, name = ''] = /^(\*\.)?([\p{L}\p{N}_.-]+)$/u.exec(pattern) ?? [];
  if (!name || !URL.canParse(`http://${name}`)) {
    throw new RangeError(
      `${JSON.stringify(text)} is not valid; write a host without a port, *.domain, or a range such as 10.0.0.0/8`,
    );
  }
  const { hostname } = new URL(`http://${name}`);
  return (host) =>
    wildcard ? bareHost(host).endsWith(`.${hostname}`) : bareHost(host) === hostname;
}

function inRange(network: ipaddr.IPv4 | ipaddr.IPv6, bits: number): HostPattern {
  return (host) => {
    if (!ipaddr.isValid(bareHost(host))) return false;
    const address = ipaddr.process(bareHost(host));
    return address.kind() === network.kind() && address.match(network, bits);
  };
}
