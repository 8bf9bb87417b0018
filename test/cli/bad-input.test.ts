import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { freePort, listenOnLoopback } from '../support/ports.js';
import { runCli, temporaryDirectory } from '../support/process.js';
import { startRedis, type TestRedis } from '../support/redis.js';

const cwd = temporaryDirectory();
const notMcp = createServer((_request, response) => response.writeHead(404).end('<html>'));
let redis: TestRedis;
let places: Record<string, string>;

beforeAll(async () => {
  redis = await startRedis({ tcp: true, config: { requirepass: 'right' } });
  places = {
    REDIS: `127.0.0.1:${redis.port}`,
    TAKEN: String(await listenOnLoopback(notMcp)),
    CLOSED: String(await freePort()),
  };
  const tool = (fields: string) =>
    `import { defineTool } from 'longhaul'; import { z } from 'zod'; export const t = defineTool({ description: '', run() {}, ${fields} });`;
  const modules = {
    'syntax.ts': 'export const = ;',
    'throws.mjs': 'throw new Error("no database")',
    'imports.ts': 'import "not-installed";',
    'empty.js': 'export const answer = 42;',
    'typo.ts': tool(`name: 't', resumeable: true`),
    'clash.ts': tool(`name: 'copy_files_batch'`),
    'reserved.ts': tool(`name: 'wait_task'`),
    'map.ts': tool(`name: 't', inputSchema: z.object({ at: z.map(z.string(), z.string()) })`),
  };
  for (const [name, text] of Object.entries(modules)) writeFileSync(join(cwd, name), text);
});
afterAll(async () => {
  notMcp.close();
  await redis.close();
});

const SERVE = 'serve --admin-port 0 --redis-url redis://:right@REDIS';

test.concurrent.each([
  ['serve --prot 1', /unknown option '--prot'.*Did you mean --port/],
  ['strat', /unknown command 'strat'.*Did you mean start/],
  ['serve --port http', /--port: "http" is not valid; write a whole number from 0 to 65535/],
  ['LONGHAUL_GRACE=30 worker', /LONGHAUL_GRACE: "30" is not a duration; write 500ms/],
  ['LONGHAUL_SECRET=hunter2 worker', /^(?!.*hunter2).*LONGHAUL_SECRET: needs 16 characters/],
  ['worker', /Set REDIS_URL/],
  ['start --watch', /nothing to watch.*--tools/],
  ['REDIS_URL=localhost:6379 worker', /REDIS_URL: not a Redis URL; write redis:\/\//],
  [
    'REDIS_URL=redis://:hunter2@127.0.0.1:CLOSED worker --redis-wait 100ms',
    /^(?!.*hunter2).*Cannot reach Redis at 127.*correct REDIS_URL/,
  ],
  ['REDIS_URL=redis://:wrong@REDIS worker', /refused the login.*Correct the user and password/],
  [
    'REDIS_URL=redis://:right@REDIS worker --pool transfer',
    /No tool runs in the pool "transfer".*Did you mean "transfers"/,
  ],
  [`${SERVE} --port TAKEN`, /Port \d+ is in use.*--port/],
  [
    `${SERVE} --host 0.0.0.0`,
    /Refusing to listen on 0.0.0.0 with no authentication.*--allow-anonymous/,
  ],
  [`${SERVE} --host 0.0.0.0 --tokens a:b`, /set --public-url/],
  ['worker --tools syntax.ts', /syntax\.ts cannot be loaded/],
  ['worker --tools throws.mjs', /throws\.mjs cannot be loaded.*throws\.mjs:1: no database/],
  ['worker --tools imports.ts', /cannot be loaded.*not-installed/],
  ['worker --tools empty.js', /exports no tool.*defineTool/],
  ['worker --tools typo.ts', /"resumeable" is not an option. Did you mean "resumable"/],
  ['worker --tools clash.ts', /Two tools are named "copy_files_batch"/],
  [`${SERVE} --tools reserved.ts`, /"wait_task" is the name of a built-in tool/],
  [`${SERVE} --tools map.ts`, /"t" cannot be described to clients: .*"map"/],
  ['call echo --url ftp://example.com', /--url is not a plain http or https URL/],
  ['call echo --url 127.0.0.1:CLOSED', /Cannot reach .*longhaul start/],
  ['tasks list --url 127.0.0.1:TAKEN', /answered HTTP 404, and not as MCP/],
])('%s gets one line with the fix', async (command, complaint) => {
  const words = command.replace(/\b(REDIS|TAKEN|CLOSED)\b/g, (name) => places[name]!).split(' ');
  const variables = words.filter((word) => /^[A-Z_]+=/.test(word));
  const env = Object.fromEntries(variables.map((word) => word.split('=')));
  // One that gets as far as Redis has a log and connections, which only a real process shows.
  const run = /redis:\/\/(?!.*--(pool|tools))/.test(command) ? runCli : runCommand;
  const { code, stdout, stderr } = await run(words.slice(variables.length), { cwd, env });
  expect({ code, stdout, lines: stderr.trimEnd().split('\n') }).toEqual({
    code: 1,
    stdout: '',
    lines: [expect.stringMatching(complaint)],
  });
});

test('.env is read, a flag wins over it, and a mistyped variable is refused', async () => {
  const home = temporaryDirectory();
  writeFileSync(
    join(home, '.env'),
    '\uFEFF# settings\r\nexport LONGHAUL_PORT = "nonsense"\r\nLONGHAUL_CONCURENCY=2\r\n',
  );
  expect((await runCommand(['serve'], { cwd: home })).stderr).toContain(
    'LONGHAUL_PORT: "nonsense"',
  );
  const { stderr } = await runCli(['serve', '--port', '0'], { cwd: home });
  expect(stderr).toMatch(
    /LONGHAUL_CONCURENCY is not a setting.*LONGHAUL_CONCURRENCY[^]*Correct its name/,
  );
});
