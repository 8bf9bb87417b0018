import { spawnSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { openBrowser } from '../services/operations/browser.js';
import { gone } from '../support/process-tree.js';
import type { Process } from '../support/process.js';
import { until } from '../support/until.js';
import { installed, Sandbox } from './sandbox.js';

const SHOWN = 'The model is shown:';

const childrenOf = (pid: number | string): string[] =>
  String(spawnSync('ps', ['-o', 'pid=', '--ppid', String(pid)]).stdout).match(/\d+/g) ?? [];

/** VS Code, as code-server in Chromium, with an extension in place of a model. */
export class VsCode {
  readonly sandbox = new Sandbox();
  page!: Page;
  #browser?: Browser;
  #server?: Process;

  /** `entry` is the content of its mcp.json. */
  async start(entry: string) {
    const { sandbox } = this;
    const extensions = join(sandbox.home, 'extensions');
    cpSync(
      join(import.meta.dirname, 'vscode-extension'),
      join(extensions, 'longhaul.scripted-0.0.0'),
      {
        recursive: true,
      },
    );
    // VS Code gives a server the environment of a login shell, which sets a PATH of its own.
    sandbox.write('.profile', `PATH=${sandbox.env.PATH}`);
    sandbox.write('project/.vscode/mcp.json', entry);
    sandbox.write('data/User/settings.json', {
      'workbench.startupEditor': 'none',
      'workbench.reduceMotion': 'on',
      'workbench.colorTheme': 'Default Dark Modern',
      'telemetry.telemetryLevel': 'off',
      'extensions.autoCheckUpdates': false,
      'git.enabled': false,
      'remote.autoForwardPorts': false,
      'chat.disableAIFeatures': false,
    });
    const server = (this.#server = sandbox.start(
      installed('hosts/code-server/bin/node'),
      installed('hosts/code-server/share/code-server/out/node/entry.js'),
      '--auth=none',
      '--bind-addr=127.0.0.1:0',
      '--disable-workspace-trust',
      '--disable-telemetry',
      '--disable-update-check',
      '--enable-proposed-api=longhaul.scripted',
      `--user-data-dir=${sandbox.home}/data`,
      `--extensions-dir=${extensions}`,
    ));
    this.#browser = await openBrowser();
    const url = await until(() => /listening on (http\S+)/.exec(server.stdout)?.[1], 'code-server');
    this.page = await this.#browser.newPage({ viewport: { width: 1400, height: 1000 } });
    this.page.setDefaultTimeout(60_000);
    await this.page.goto(`${url}?folder=${sandbox.project}`);
    await this.page.getByText('The model is ready').waitFor();
  }

  async close() {
    // Its extension host is a grandchild, which writes to the home until it has ended.
    const below = this.#server ? childrenOf(this.#server.pid).flatMap(childrenOf) : [];
    await this.#browser?.close();
    await this.#server?.stop();
    await gone(...below);
  }

  /** The chat's latest response. */
  get response() {
    return this.page.locator('.interactive-response.chat-most-recent-response');
  }

  get stopButton() {
    return this.page.locator('.chat-execute-toolbar').getByRole('button', { name: /^Cancel/ });
  }

  /** The task card, which is in a webview's inner frame. */
  get card() {
    return this.response.frameLocator('iframe').frameLocator('#active-frame').getByRole('main');
  }

  /** Has the model call a tool in a new chat, and approves the call. */
  async call(name: string, input: object) {
    const { page } = this;
    if (await this.response.isVisible()) {
      await page
        .getByRole('button', { name: /^New Chat/ })
        .first()
        .click();
      await this.response.waitFor({ state: 'hidden' });
    }
    await page.locator('.interactive-input-editor').first().click();
    await page.keyboard.insertText(`${name} ${JSON.stringify(input)}`);
    await page.keyboard.press('Enter');
    await this.approve();
  }

  async restartServer() {
    await this.page.getByRole('button', { name: 'The model is ready' }).click();
    await this.page.getByText('The server has restarted').waitFor();
  }

  approve() {
    return this.response
      .getByRole('button', { name: /^Allow/ })
      .first()
      .click();
  }

  /** What the model is shown of the call, once it has ended. */
  async shown() {
    const text = await this.response.locator('p', { hasText: /The\smodel\sis\sshown/ }).innerText();
    return text.replaceAll('\u00a0', ' ').slice(SHOWN.length).trim();
  }
}
