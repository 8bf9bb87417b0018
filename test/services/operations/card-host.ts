// A host of MCP Apps: the official AppBridge here, and each card in a sandboxed frame in Chromium.
import { AppBridge } from '@modelcontextprotocol/ext-apps/app-bridge';
import type { Browser } from 'playwright-core';
import { Wire2025 } from '../../support/wire.js';
import { APPS } from '../../front-end/mcp/apps.js';
import { visit } from './browser.js';

/** What the specification has a host allow a resource that names no origins. */
const POLICY = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">`;

const CHAT = `<body style="margin: 16px"><script>
  addEventListener('message', ({ source, data }) => {
    const frame = [...document.querySelectorAll('iframe')].find((one) => one.contentWindow === source);
    if (data.method === 'ui/notifications/size-changed') frame.height = data.params.height;
    fromCard(frame.id, data);
  });
  function addCard({ id, html, sandbox }) {
    const frame = Object.assign(document.createElement('iframe'), { id, srcdoc: html, height: 300 });
    frame.sandbox = sandbox;
    frame.style = 'display: block; width: 100%; border: 0; margin-bottom: 12px';
    document.body.append(frame);
  }
</script>`;

interface ChatOptions {
  theme?: 'light' | 'dark';
  width?: number;
  capabilities?: object;
  /** As in VS Code, where a server's cards share an origin, and so its storage. */
  storage?: boolean;
  /** Lets the test move the cards' time. */
  clock?: boolean;
}

export async function openChat(browser: Browser, url: string, options: ChatOptions = {}) {
  const { theme = 'light', width = 640, storage } = options;
  const { capabilities = { openLinks: {}, downloadFile: {}, updateModelContext: {} } } = options;
  const client = await Wire2025.connect(url, { capabilities: APPS });
  const { tools } = await client.request('tools/list');
  const { page, errors } = await visit(browser, 'about:blank', {
    viewport: { width, height: 800 },
  });
  const transports = new Map<string, any>();
  await page.exposeFunction('fromCard', (id: string, message: unknown) =>
    transports.get(id).onmessage(message),
  );
  const body = `<html style="color-scheme: ${theme}">${CHAT}`;
  await page.route('http://127.0.0.1/chat', (route) =>
    route.fulfill({ body, contentType: 'text/html' }),
  );
  if (options.clock) await page.clock.install();
  await page.goto('http://127.0.0.1/chat');
  const requests: string[] = [];
  page.on('request', (request) => requests.push(request.url()));

  /** Draws the card of a call. `context` takes the place of `toolInfo`. */
  async function draw(name: string, args: Record<string, unknown>, context?: object) {
    const tool = tools.find((listed: any) => listed.name === name);
    const { contents } = await client.request('resources/read', { uri: tool._meta.ui.resourceUri });
    const id = `card-${transports.size}`;
    const bridge = new AppBridge(
      null,
      { name: 'test', version: '0' },
      { serverTools: {}, ...capabilities },
      { hostContext: { theme, ...(context ?? { toolInfo: { tool } }) } },
    );
    const seen = { calls: [] as any[], told: [] as any[], opened: [] as any[] };
    bridge.oncalltool = (params) => (seen.calls.push(params), client.request('tools/call', params));
    bridge.onupdatemodelcontext = async (params) => (seen.told.push(params), {});
    bridge.onmessage = async (params) => (seen.told.push(params), {});
    bridge.onopenlink = async (params) => (seen.opened.push(params.url), {});
    bridge.ondownloadfile = async (params) => (seen.opened.push(params.contents[0]), {});
    const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
    const send = async (message: unknown) => {
      const post = `document.getElementById('${id}')?.contentWindow.postMessage(${JSON.stringify(message)}, '*')`;
      await page.evaluate(post).catch(() => {});
    };
    transports.set(id, { start: async () => {}, close: async () => {}, send });
    await bridge.connect(transports.get(id));
    const html = contents[0].text.replace('<head>', `<head>${POLICY}`);
    const sandbox = storage ? 'allow-scripts allow-same-origin' : 'allow-scripts';
    await page.evaluate(`addCard(${JSON.stringify({ id, html, sandbox })})`);
    await initialized;
    await bridge.sendToolInput({ arguments: args });

    const frame = page.locator(`#${id}`);
    const main = frame.contentFrame().locator('main');
    const button = (label: string) => main.getByRole('button', { name: label, exact: true });
    return { ...seen, bridge, frame, main, button, height: () => frame.getAttribute('height') };
  }

  /** Makes a plain call, and draws its card with the handle or the result. */
  async function call(name: string, args: Record<string, unknown>) {
    const result = await client.call(name, args);
    const card = await draw(name, args);
    await card.bridge.sendToolResult(result);
    return { ...card, result, taskId: result._meta?.['longhaul/card'].taskId as string };
  }

  return { client, page, errors, requests, draw, call };
}
