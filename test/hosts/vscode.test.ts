import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { expectText } from '../services/operations/browser.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { startOrigin } from '../support/origin.js';
import { ROOT } from '../support/programs.js';
import { entryFor } from './conversation.js';
import { HASH, killSupervised, prepareForStdio, REFUND_TOOL, slowFile } from './set-up.js';
import { VsCode } from './vscode.js';

const HOST = { name: 'VS Code' };
const TOOLS = `${REFUND_TOOL},${join(import.meta.dirname, 'patient-tool.ts')}`;

function testOnEitherTransport(vscode: VsCode, restart: (meanwhile: () => void) => Promise<void>) {
  test('finishes a download through a restart', async () => {
    const file = await slowFile();
    await vscode.call('download', file.input);
    await expectText(vscode.card, /1 KiB of 256 KiB/);
    await restart(file.finish);
    await vscode.approve();
    expect(await vscode.shown()).toContain(HASH);
    await expectText(vscode.card, /data\.bin/);
  });

  test('asks a question in the chat', async () => {
    await vscode.call('refund_order', { order: 'A-17' });
    await vscode.page.getByRole('button', { name: 'Submit' }).click();
    expect(await vscode.shown()).toMatch(/refund\W+re_\d+/);
  });

  test('shows why a copy failed, and what to do', async () => {
    const { url } = await startOrigin((hit) =>
      hit.request.url === '/list' ? hit.reply(200, {}, `${url}/a.bin\n`) : hit.reply(404),
    );
    await vscode.call('copy_files', { manifest: `${url}/list` });
    expect(await vscode.shown()).toMatch(/files failed: a\.bin \(not_found\)\. Deal with/);
  });

  test('waits for a tool whose timeout is 30 days', async () => {
    await vscode.call('patient', {});
    expect(await vscode.shown()).toBe('Woke up.');
  });

  test('opens a file, under its name', async () => {
    const { page } = vscode;
    const { url } = await startOrigin((hit) => hit.serve(Buffer.from('Ahoy')));
    await vscode.call('download', { url: `${url}/ship's log.txt` });
    await vscode.approve();
    await vscode.shown();
    await vscode.response.locator('.chat-attached-context-attachment:visible').click();
    await page.getByRole('tab', { name: "ship's log.txt" }).waitFor();
    await expectText(page.locator('.editor-instance .view-lines'), /Ahoy/);
  });

  test("stops a download with the card's Cancel, which Stop does not", async () => {
    const file = await slowFile();
    await vscode.call('download', file.input);
    const request = await file.origin.hit(0);
    await expectText(vscode.card, /1 KiB of 256 KiB/);
    await vscode.stopButton.click();
    await vscode.card.getByRole('button', { name: 'Cancel' }).click();
    await request.closed;
    await expectText(vscode.card, /Cancelled/);
  });
}

describe('VS Code over HTTP', () => {
  const vscode = new VsCode();
  let longhaul: Deployment;

  beforeAll(async () => {
    const env = { LONGHAUL_TOOLS: TOOLS, LONGHAUL_NO_AUTH: '', LONGHAUL_PORT: '8420' };
    longhaul = await deploy({ env });
    const token = (await runCommand(['token'], { env: longhaul.env })).stdout.trim();
    await vscode.start(entryFor(HOST, 'http://127.0.0.1:8420/mcp').replace('TOKEN', token));
  });

  afterAll(async () => {
    await vscode.close();
    await longhaul.close();
  });

  testOnEitherTransport(vscode, async (meanwhile) => {
    await longhaul.frontEnds.at(-1)!.close();
    meanwhile();
    // Longer than a card waits between two calls, so that one of them fails.
    await sleep(6000);
    await longhaul.addFrontEnd();
  });
});

describe('VS Code over stdio', () => {
  const vscode = new VsCode();

  beforeAll(async () => {
    await prepareForStdio(vscode.sandbox);
    const entry = entryFor(HOST, 'stdio');
    await vscode.start(
      entry.replace('/path/to/longhaul', ROOT).replace('/path/to/tools.ts', TOOLS),
    );
  });

  afterAll(() => vscode.close().finally(() => killSupervised(vscode.sandbox)));

  testOnEitherTransport(vscode, async (meanwhile) => {
    await vscode.restartServer();
    meanwhile();
  });
});
