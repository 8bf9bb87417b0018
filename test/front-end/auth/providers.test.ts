import { createServer, type IncomingMessage } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createLog } from '../../../src/base/log/logger.js';
import { Keyring } from '../../../src/base/secret/keyring.js';
import { Authenticator } from '../../../src/front-end/auth/authenticator.js';
import { parseSettings, SETTINGS } from '../../../src/settings/settings.js';
import { runCommand } from '../../support/command.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { listenOnLoopback } from '../../support/ports.js';
import { Wire2026 } from '../../support/wire.js';

const keys = await generateKeyPair('ES256');
const proxied: string[] = [];
/** Each issuer is under its provider's name. It also acts as a proxy, for http://issuer.test. */
const provider = createServer(async (request, response) => {
  if (!request.url!.startsWith('/'))
    proxied.push(`${request.url} ${request.headers['proxy-authorization']}`);
  const { origin, pathname } = new URL(request.url!, base);
  const metadata = (issuer: string) => ({ issuer: origin + issuer, jwks_uri: `${origin}/keys` });
  if (pathname === '/moved/.well-known/openid-configuration')
    return void response.writeHead(302, { location: '/elsewhere' }).end();
  const document = {
    '/auth0/.well-known/openid-configuration': metadata('/auth0/'),
    '/cognito/.well-known/openid-configuration': metadata('/cognito'),
    '/entra/v2.0/.well-known/openid-configuration': metadata('/entra/v2.0'),
    '/common/v2.0/.well-known/openid-configuration': metadata('/{tenantid}/v2.0'),
    '/elsewhere': metadata('/moved'),
    '/keys': { keys: [await exportJWK(keys.publicKey)] },
  }[pathname];
  response.writeHead(document ? 200 : 404).end(JSON.stringify(document));
});
const base: string = `http://127.0.0.1:${await listenOnLoopback(provider)}`;

let longhaul: Deployment;
beforeAll(async () => {
  longhaul = await deploy({ frontEnds: 0 });
});
afterAll(async () => {
  provider.close();
  await longhaul.close();
});

const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;
const jwt = (claims: object) =>
  new SignJWT({ sub: 'ada', aud: 'api', exp: inSeconds(3600), ...claims })
    .setProtectedHeader({ alg: 'ES256' })
    .sign(keys.privateKey);

async function frontEndFor(issuer: string, env = {}) {
  const iss = new URL(issuer, base).href;
  const frontEnd = await longhaul.addFrontEnd({
    LONGHAUL_OAUTH_ISSUER: iss,
    LONGHAUL_OAUTH_AUDIENCE: 'api',
    ...env,
  });
  const as = async (claims = {}) =>
    new Wire2026(frontEnd.url, { token: await jwt({ iss, ...claims }) });
  return Object.assign(frontEnd, {
    as,
    statusFor: async (claims = {}) =>
      (await as(claims)).request('tools/list').then(
        () => 200,
        ({ status }) => status,
      ),
    metadata: async (): Promise<any> =>
      (await fetch(new URL('/.well-known/oauth-protected-resource/mcp', frontEnd.url))).json(),
  });
}

async function doctorSays(issuer: string, env = {}) {
  const { stdout } = await runCommand(['doctor'], {
    env: { ...longhaul.env, LONGHAUL_OAUTH_ISSUER: base + issuer, ...env },
  });
  return stdout.split('\n')[0];
}

test("Auth0's issuer may be given without its slash, and hosts are told it with one", async () => {
  const frontEnd = await frontEndFor('/auth0');
  expect(await frontEnd.statusFor({ iss: `${base}/auth0/` })).toBe(200);
  expect(await frontEnd.statusFor({ iss: `${base}/auth0/other` })).toBe(401);
  expect((await frontEnd.metadata()).authorization_servers).toEqual([`${base}/auth0/`]);
});

test('an issuer that goes by another name is named, in the log and by doctor', async () => {
  const frontEnd = await frontEndFor('/common/v2.0');
  expect([await frontEnd.statusFor(), await frontEnd.statusFor()]).toEqual([503, 503]);
  expect(frontEnd.logs.filter(({ msg }) => msg.includes('/{tenantid}/v2.0'))).toHaveLength(1);
  expect(await doctorSays('/common/v2.0')).toMatch(/^FAIL +oauth .*another issuer.*\{tenantid\}/);
});

test('doctor checks discovery and the keys', async () => {
  expect(await doctorSays('/auth0')).toMatch(/^ok +oauth .*\/auth0\/ /);
  expect(await doctorSays('/nobody')).toMatch(/^FAIL +oauth .*has no metadata/);
  expect(await doctorSays('/auth0', { LONGHAUL_OAUTH_JWKS_URL: `${base}/none` })).toMatch(
    /^FAIL +oauth +The keys .* cannot be read/,
  );
});

test('the log names the claim that failed, once, and never the token', async () => {
  const frontEnd = await frontEndFor('/cognito');
  const bad = { iss: 'other', aud: 'another-api', exp: 1, nbf: inSeconds(600), sub: 'local' };
  for (const [claim, value] of [...Object.entries(bad), ...Object.entries(bad)])
    expect(await frontEnd.statusFor({ [claim]: value })).toBe(401);
  expect(frontEnd.logs.filter(({ claim }) => claim)).toMatchObject([
    { claim: 'iss', expected: `${base}/cognito`, found: 'other' },
    { claim: 'aud', expected: 'api', found: 'another-api' },
    { claim: 'exp', level: 'info' },
    { claim: 'nbf' },
    { claim: 'sub' },
  ]);
  expect(frontEnd.stderr).not.toContain('eyJ');
});

test("Cognito's client_id stands in for a missing aud, and clocks may differ by a minute", async () => {
  const { statusFor } = await frontEndFor('/cognito');
  for (const [claims, status] of [
    [{ aud: undefined, client_id: 'api' }, 200],
    [{ aud: undefined, client_id: 'another' }, 401],
    [{ aud: 'another', client_id: 'api' }, 401],
    [{ aud: undefined }, 401],
    [{ aud: ['another', 'api'] }, 200],
    [{ nbf: inSeconds(50) }, 200],
    [{ exp: inSeconds(-2) }, 200],
    [{ exp: inSeconds(-61) }, 401],
  ] as const) {
    expect([claims, await statusFor(claims)]).toEqual([claims, status]);
  }
  const unset = await frontEndFor('/cognito', { LONGHAUL_OAUTH_AUDIENCE: '' });
  expect(await unset.statusFor({ aud: unset.url })).toBe(200);
  expect(await unset.statusFor({ aud: undefined, client_id: unset.url })).toBe(401);
});

test("Entra's scopes are advertised in full, and granted by scp or roles", async () => {
  const scopes = ['api://app/use', 'api://app/admin'];
  const frontEnd = await frontEndFor('/entra/v2.0', { LONGHAUL_OAUTH_SCOPES: scopes.join(' ') });
  const challengeTo = (client: Wire2026) =>
    client.call('scoped').catch(({ headers }) => headers.get('www-authenticate'));
  expect((await frontEnd.metadata()).scopes_supported).toEqual(scopes);
  expect(await challengeTo(new Wire2026(frontEnd.url))).toContain(`scope="${scopes.join(' ')}"`);
  expect(await challengeTo(await frontEnd.as({ roles: ['files:write admin'] }))).toContain(
    `error="insufficient_scope", scope="${scopes.join(' ')} files:write"`,
  );
  for (const claims of [
    { roles: ['admin', 'files:write'] },
    { scp: 'use admin', roles: ['files:write'] },
  ]) {
    expect((await (await frontEnd.as(claims)).run('scoped')).status).toBe('completed');
  }
  await expect(frontEndFor('/entra/v2.0', { LONGHAUL_OAUTH_SCOPES: 'a"b' })).rejects.toThrow(
    'is not an OAuth scope',
  );
});

test('discovery, its redirects and the keys go through the proxy, but not to loopback', async () => {
  const env = { HTTP_PROXY: base.replace('//', '//user:pass@') };
  expect(await (await frontEndFor('/moved', env)).statusFor()).toBe(200);
  expect(proxied).toEqual([]);
  expect(await (await frontEndFor('http://issuer.test/moved', env)).statusFor()).toBe(200);
  expect(proxied.slice(-2)).toEqual(
    ['elsewhere', 'keys'].map((path) => `http://issuer.test/${path} Basic ${btoa('user:pass')}`),
  );
});

test("a caller has its JWT's claims, or a copy of those that the hook returned", async () => {
  const iss = `${base}/cognito`;
  const settings = parseSettings(SETTINGS, { oauthIssuer: iss, oauthAudience: 'api' });
  const headers = { authorization: `Bearer ${await jwt({ iss, tenant: 'acme' })}` };
  const callerWith = (identity?: any) =>
    new Authenticator(
      settings,
      new Keyring(['unused']),
      () => identity,
      createLog('test', 'silent'),
    ).authenticate({ headers } as IncomingMessage, { baseUrl: base, local: true });
  expect((await callerWith()).claims).toMatchObject({ iss, sub: 'ada', tenant: 'acme' });
  expect((await callerWith({ owner: 'bob' })).claims).toBeUndefined();
  const claims = { groups: ['staff'] };
  const caller = await callerWith({ owner: 'bob', claims });
  claims.groups.push('admin');
  expect(caller.claims).toEqual({ groups: ['staff'] });
  for (const bad of [['staff'], 'staff', { groups: new Set() }])
    await expect(callerWith({ owner: 'bob', claims: bad })).rejects.toThrow('a JSON object');
});
