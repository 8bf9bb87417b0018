import ipaddr from 'ipaddr.js';
import { parseHostPattern } from '../base/net/host-pattern.js';
import {
  checkedBy,
  list,
  optionalSetting,
  parsed,
  parseHttpUrl,
  setting,
  text,
  toggle,
} from './kinds.js';

const role = 'front end';

function parseToken(entry: string): { owner: string; token: string; scopes: string[] } {
  const [, owner, rest = ''] = /^([^:]+):(.*)$/.exec(entry) ?? [];
  const [token = '', ...scopes] = rest.trim().split(/\s+/);
  if (!owner || !/^[!-~]+$/.test(token)) {
    throw new RangeError('write owner:token pairs, with commas between them');
  }
  return { owner: owner.trim(), token, scopes };
}

function parseRange(range: string): [ipaddr.IPv4 | ipaddr.IPv6, number] {
  if (ipaddr.isValidCIDR(range)) return ipaddr.parseCIDR(range);
  if (!ipaddr.isValid(range)) {
    throw new RangeError(
      `${JSON.stringify(range)} is not an address or a range, such as 10.0.0.0/8`,
    );
  }
  const address = ipaddr.process(range);
  return [address, address.kind() === 'ipv4' ? 32 : 128];
}

function parseScopes(words: string): string[] {
  if (/^[!#-[\]-~\s]+$/.test(words)) return words.split(/\s+/);
  throw new RangeError(`${JSON.stringify(words)} is not an OAuth scope`);
}

/** An issuer is kept as it is written, since a token's `iss` is compared as text. */
function checkIssuer(issuer: string): string {
  parseHttpUrl(issuer);
  return issuer;
}

export const accessSettings = {
  tokens: optionalSetting(
    list(parseToken).refine(
      (pairs) => new Set(pairs.map(({ token }) => token)).size === pairs.length,
      'has the same token twice; give each owner tokens of their own',
    ),
    {
      role,
      value: 'list',
      otherwise: 'none',
      help: 'static bearer tokens, each `owner:token` and then any scopes, separated by spaces',
    },
  ),
  oauthIssuer: optionalSetting(parsed(text, checkIssuer), {
    role,
    value: 'url',
    otherwise: 'none',
    help: 'accept JWTs from this OAuth issuer; their subject is the owner',
  }),
  oauthJwksUrl: optionalSetting(parsed(text, parseHttpUrl), {
    role,
    value: 'url',
    otherwise: "from the issuer's metadata",
    help: "the issuer's signing keys",
  }),
  oauthAudience: optionalSetting(text, {
    role,
    value: 'text',
    otherwise: 'the public URL with `/mcp`',
    help: 'the required `aud` of a JWT (or `client_id`, if it has no `aud`)',
  }),
  oauthScopes: optionalSetting(
    list(parseScopes).transform((scopes) => scopes.flat()),
    {
      role,
      value: 'list',
      otherwise: "the tools' scopes",
      help: 'the scopes that hosts are told to ask the issuer for',
    },
  ),
  noAuth: setting(toggle, {
    role,
    default: 'false',
    help: 'let any user of this machine call tools and use the operator page without the local token',
  }),
  allowAnonymous: setting(toggle, {
    role,
    default: 'false',
    help: 'serve other machines with no authentication',
  }),
  allowOrigins: optionalSetting(
    list((url) => new URL(parseHttpUrl(url)).origin),
    {
      role,
      value: 'list',
      otherwise: 'none',
      help: 'other web origins whose pages may call `/mcp` and use file links',
    },
  ),
  trustedProxies: optionalSetting(list(parseRange), {
    role,
    value: 'list',
    otherwise: 'none',
    help: 'addresses or ranges of proxies whose `X-Forwarded-For` is trusted',
  }),
  allowWebhookHosts: optionalSetting(list(checkedBy(parseHostPattern)), {
    role,
    value: 'list',
    otherwise: 'none',
    help: 'private hosts, addresses or ranges that webhooks may reach, also over http',
  }),
};

const ADMIN_TOKEN = /^[!-~]{16,}$/;

function checkAdminToken(token: string): string {
  if (ADMIN_TOKEN.test(token)) return token;
  throw new RangeError(
    'needs 16 or more ASCII characters and no spaces; try "openssl rand -hex 32"',
  );
}

export const operatorSettings = {
  adminToken: optionalSetting(parsed(text, checkAdminToken), {
    role: 'front end',
    value: 'token',
    otherwise: 'the local token, on loopback only',
    help: 'the token that the operator page asks for',
  }),
};
