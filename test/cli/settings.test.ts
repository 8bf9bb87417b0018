import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import {
  addSettings,
  dropServiceLinks,
  mistypedVariables,
  readSettings,
} from '../../src/cli/settings.js';
import { runCommand } from '../support/command.js';
import { freePort } from '../support/ports.js';
import { temporaryDirectory } from '../support/process.js';

/** What Kubernetes sets for a Service. */
const linksOf = (name: string, host = '10.0.0.5') => ({
  [`${name}_SERVICE_HOST`]: host,
  [`${name}_SERVICE_PORT`]: '80',
  [`${name}_SERVICE_PORT_HTTP`]: '80',
  [`${name}_PORT`]: `tcp://${host}:80`,
  [`${name}_PORT_80_TCP`]: `tcp://${host}:80`,
  [`${name}_PORT_80_TCP_PROTO`]: 'tcp',
  [`${name}_PORT_80_TCP_PORT`]: '80',
  [`${name}_PORT_80_TCP_ADDR`]: host,
});

test("a Service's variables are neither settings nor mistakes", () => {
  const env = {
    ...linksOf('LONGHAUL'),
    ...linksOf('LONGHAUL_ADMIN', '[fd00::5]'),
    ...linksOf('LONGHAUL_REDIS'),
    ...linksOf('LONGHAUL_UI'),
  };
  dropServiceLinks(env);
  expect(readSettings({}, env)).toEqual(readSettings({}, {}));
  expect(mistypedVariables({ ...env, LONGHAUL_ADMN_PORT: '1' })).toEqual([
    expect.stringContaining('LONGHAUL_ADMN_PORT'),
  ]);
});

test("a Service's address does not hide the port in .env", async () => {
  const [cwd, port] = [temporaryDirectory(), await freePort()];
  writeFileSync(join(cwd, '.env'), `LONGHAUL_PORT=${port}`);
  const { stderr } = await runCommand(['call', 'echo'], {
    cwd,
    env: linksOf('LONGHAUL', '127.0.0.1'),
  });
  expect(stderr).toContain(`Cannot reach http://127.0.0.1:${port}/mcp`);
});

test.each([
  [[], { noAuth: false }],
  [['--no-auth'], { noAuth: true }],
  [['--no-auth', 'no'], { noAuth: false }],
  [['--no-proxy', 'a.test'], { noProxy: expect.toSatisfy((value) => String(value) === 'a.test') }],
])('the flags %j are settings of their own', (args, expected) => {
  const flags = addSettings(new Command()).parse(args, { from: 'user' }).opts();
  expect(readSettings(flags, {}).settings).toMatchObject(expected);
});
