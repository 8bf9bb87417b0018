import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadTools } from '../../../src/cli/load-tools.js';
import { readSettings } from '../../../src/cli/settings.js';
import { runTool } from '../../../src/testing.js';
import { deployProcesses } from '../../support/deployment.js';
import { temporaryDirectory } from '../../support/process.js';
import { ROOT } from '../../support/programs.js';
import { Wire2026 } from '../../support/wire.js';

const commands = join(ROOT, 'examples/commands/commands.jsonc');

test('the Python script reports progress, and leaves a CSV file and a result', async () => {
  const tools = await loadTools(readSettings({ commands }, {}).settings, undefined as never);
  const run = await runTool(tools.get('forecast')!, { region: '-Süd', months: 2 });
  expect(run.progress.at(-1)).toMatchObject({ done: 2, total: 2 });
  expect(run.output).toMatchObject({ result: { total: 2060 } });
  expect(String(run.files[0]!.content)).toBe(
    'region,month,sales\r\n-Süd,1,1020\r\n-Süd,2,1040\r\n',
  );
});

test("ffmpeg and tar take addresses and ids, but not another owner's", async () => {
  const cwd = temporaryDirectory();
  execFileSync('ffmpeg', ['-v', 'error', '-f', 'lavfi', '-i', 'testsrc=d=1:s=64x64', 'talk.avi'], {
    cwd,
  });
  mkdirSync(join(cwd, 'docs'));
  writeFileSync(join(cwd, 'docs/a.txt'), 'A');
  execFileSync('tar', ['-czf', 'all.tar.gz', 'docs'], { cwd });
  const origin = createServer(({ url }, response) =>
    response.end(readFileSync(join(cwd, basename(url!)))),
  );
  await once(origin.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void origin.close());
  const base = `http://127.0.0.1:${(origin.address() as AddressInfo).port}`;

  const [ann, bob] = ['a'.repeat(32), 'b'.repeat(32)];
  await using longhaul = await deployProcesses({
    env: {
      LONGHAUL_COMMANDS: commands,
      LONGHAUL_ALLOW_HOSTS: '127.0.0.1',
      LONGHAUL_NO_AUTH: 'no',
      LONGHAUL_TOKENS: `ann:${ann},bob:${bob}`,
    },
  });
  const client = new Wire2026(longhaul.url, { token: ann });
  const output = async (tool: string, args: object) =>
    (await client.run(tool, args)).result.structuredContent;

  const { tools } = await client.request('tools/list');
  expect(tools.find(({ name }: any) => name === 'transcode').inputSchema).toMatchObject({
    properties: {
      video: { type: 'string', description: expect.stringContaining('address') },
      quality: { maximum: 51, default: 23, description: 'Lower is better.' },
    },
    required: ['video'],
  });

  const [video] = (await output('transcode', { video: `${base}/talk.avi` })).files;
  writeFileSync(join(cwd, 'got.mp4'), Buffer.from(await (await fetch(video.url)).arrayBuffer()));
  const probe = ['-v', 'error', '-show_entries', 'stream=codec_name', '-of', 'csv=p=0', 'got.mp4'];
  expect(String(execFileSync('ffprobe', probe, { cwd }))).toBe('h264\n');
  expect(await output('transcode', { video: video.file, quality: 40 })).toMatchObject({
    exitCode: 0,
  });

  expect((await output('unpack', { archive: `${base}/all.tar.gz` })).files).toMatchObject([
    { path: 'unpacked/docs/a.txt', size: 1 },
  ]);
  const failed = (await client.run('unpack', { archive: video.file })).result;
  expect(JSON.stringify(failed)).toMatch(/command_failed/);

  const stranger = await new Wire2026(longhaul.url, { token: bob }).run('transcode', {
    video: video.file,
  });
  expect(JSON.stringify(stranger.result)).toContain('not_found');
  const mistyped = await client.call('transcode', { video: video.file, qualty: 1 });
  expect(mistyped.content[0].text).toContain('Did you mean "quality"?');
});
