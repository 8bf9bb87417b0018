import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findRedis } from '../../src/cli/redis/binary.js';
import { stoppedOn } from '../support/process-tree.js';
import { type Env, longhaul, temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { configure, fixtureServer } from '../workers/wrap/wrapping.js';

const META_2026 = {
  'io.modelcontextprotocol/protocolVersion': '2026-07-28',
  'io.modelcontextprotocol/clientInfo': { name: 'test', version: '0' },
  'io.modelcontextprotocol/clientCapabilities': {},
};
const INITIALIZE = { protocolVersion: '2025-11-25', capabilities: {} };

/** A `stdio` whose private Redis does not run until the file `gate` exists, and then runs `body`. */
async function gated(body?: string) {
  const cwd = temporaryDirectory();
  const { command, env } = await findRedis();
  const real = `PATH='${env.PATH}' LD_LIBRARY_PATH='${env.LD_LIBRARY_PATH ?? ''}' exec '${command}' "$@"`;
  const script = `#!/bin/sh
    [ "$1" = --version ] && echo v=7 && exit
    while [ ! -e '${cwd}/gate' ]; do [ -d '${cwd}' ] || exit; sleep 0.02; done
    ${body ?? real}`;
  writeFileSync(join(cwd, 'redis-server'), script);
  chmodSync(join(cwd, 'redis-server'), 0o755);
  return host(cwd, ['--workers', '0'], { PATH: `${cwd}:${process.env.PATH}` });
}

function host(cwd: string, flags: string[], env?: Env) {
  const server = longhaul(['stdio', '--data-dir', 'data', ...flags], { cwd, env });
  const replies = () =>
    server.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const send = (message: object) =>
    server.child.stdin!.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const ask = (id: number, method: string, params: object = {}) => {
    send({ id, method, params });
    return until(() => replies().find((reply) => reply.id === id));
  };
  return { cwd, server, replies, send, ask, open: () => writeFileSync(join(cwd, 'gate'), '') };
}

test.concurrent('stdio describes itself before Redis is up, and calls wait for it', async () => {
  const { cwd, server, replies, send, ask, open } = await gated();
  const discovered = await ask(1, 'server/discover', { _meta: META_2026 });
  expect(discovered.result.supportedVersions).toEqual(['2026-07-28']);
  expect((await ask(2, 'initialize', INITIALIZE)).result.capabilities.tasks).toBeDefined();

  const download = { name: 'download', arguments: { url: 'https://example.test/a' }, task: {} };
  const made = ask(3, 'tools/call', download);
  send({ id: 4, method: 'tools/call', params: download });
  send({ method: 'notifications/cancelled', params: { requestId: 4 } });
  const { tools } = (await ask(5, 'tools/list')).result;
  expect(tools).toContainEqual(expect.objectContaining({ execution: { taskSupport: 'optional' } }));
  expect((await ask(6, 'tools/list', { _meta: META_2026 })).result.tools).toHaveLength(
    tools.length,
  );
  expect((await ask(20, 'resources/list')).result).toEqual({ resources: [] });
  expect(existsSync(join(cwd, 'data/run/redis.sock'))).toBe(false);
  expect(replies().map(({ id }) => id)).toEqual([1, 2, 5, 6, 20]);

  open();
  const { taskId } = (await made).result.task;
  expect((await ask(7, 'tasks/list')).result.tasks).toMatchObject([{ taskId }]);
  await ask(8, 'tasks/cancel', { taskId });
  await until(() => replies().some(({ method }) => method === 'notifications/tasks/status'));
  server.child.stdin!.end();
  expect(await server.closed).toBe(0);
  await stoppedOn(join(cwd, 'data'));
});

test.concurrent('a start that fails is the error of each call, and is logged', async () => {
  const { server, ask, open } = await gated('exit 1');
  open();
  await ask(1, 'initialize', INITIALIZE);
  const why = /Longhaul could not start: The private Redis did not start.*restart this MCP server/;
  for (const id of [2, 3]) {
    expect((await ask(id, 'tools/call', { name: 'list_files' })).error.message).toMatch(why);
  }
  expect((await ask(4, 'tools/list')).result.tools).not.toEqual([]);
  server.child.stdin!.end();
  expect(await server.closed).toBe(1);
  expect(server.stderr).toMatch(why);
});

test.concurrent('a slow wrapped server delays the list of tools, and not initialize', async () => {
  const cwd = temporaryDirectory();
  const { command, args } = fixtureServer();
  const wait = `until [ -e ${cwd}/gate ]; do sleep 0.02; done; exec "$0" "$@"`;
  const slow = {
    command: 'sh',
    args: ['-c', wait, command, ...args],
    env: { TEST_SCRATCH: cwd },
    longhaul: { pool: 'far' },
  };
  const { server, replies, ask, open } = host(cwd, ['--wrap', configure({ slow })]);
  const { capabilities } = (await ask(1, 'initialize', INITIALIZE)).result;
  expect(capabilities.tools).toEqual({ listChanged: true });
  const listed = ask(2, 'tools/list');
  await ask(3, 'ping');
  expect(replies().map(({ id }) => id)).toEqual([1, 3]);

  open();
  expect((await listed).result.tools).toContainEqual(expect.objectContaining({ name: 'work' }));
  writeFileSync(join(cwd, 'gate-done'), '');
  const { result } = await ask(4, 'tools/call', { name: 'work', arguments: { label: 'done' } });
  expect(result.content[0].text).toBe('done');
  server.child.stdin!.end();
  await stoppedOn(join(cwd, 'data'));
});
