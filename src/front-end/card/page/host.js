// The app's side of MCP Apps: JSON-RPC with the host, over postMessage.
import { part } from '../../operator/page/draw.js';

/** A host that has lost its server may never answer. */
const CALL_TIMEOUT = 20_000;

const awaited = new Map();
let lastId = 0;
let reportedHeight;

/** What the host has said of itself. */
export const host = { capabilities: {}, context: {} };

const post = (message) => window.parent.postMessage({ jsonrpc: '2.0', ...message }, '*');

function request(method, params, timeout) {
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    awaited.set(id, ({ result, error }) =>
      error ? reject(new Error(error.message)) : resolve(result),
    );
    if (timeout) setTimeout(() => reject(new Error('The server did not answer.')), timeout);
    post({ id, method, params });
  }).finally(() => awaited.delete(id));
}

/** Gives the tool's structured result. A tool error is thrown, with its `kind`. */
export async function callTool(name, args) {
  const result = await request('tools/call', { name, arguments: args }, CALL_TIMEOUT);
  if (!result.isError) return result.structuredContent;
  const { kind, message } = result.structuredContent?.diagnostics ?? {};
  throw Object.assign(new Error(message ?? result.content?.[0]?.text), { kind });
}

/** For `ui/open-link` and `ui/download-file`. Gives whether the host did it. */
export const askHost = (method, params) =>
  request(method, params).then(
    (result) => !result?.isError,
    () => false,
  );

/** A host may hand any other kind of link to a program, or run it as a command. */
export const isWebLink = (url) => /^https?:\/\//i.test(url);

/** `listeners` get the host's notifications and requests, by method. */
export async function connect(listeners) {
  const all = { ping() {}, 'ui/notifications/host-context-changed': adopt, ...listeners };
  window.addEventListener('message', ({ source, data }) => {
    if (source !== window.parent || data?.jsonrpc !== '2.0') return;
    const { id, method, params } = data;
    if (method === undefined) return awaited.get(id)?.(data);
    const known = Object.hasOwn(all, method);
    if (known) all[method](params ?? {});
    if (id === undefined) return;
    post(known ? { id, result: {} } : { id, error: { code: -32601, message: 'Method not found' } });
  });
  const { hostCapabilities, hostContext } = await request('ui/initialize', {
    protocolVersion: '2026-01-26',
    appInfo: { name: 'Longhaul task card', version: '1' },
    appCapabilities: {},
  });
  host.capabilities = hostCapabilities ?? {};
  adopt(hostContext ?? {});
  post({ method: 'ui/notifications/initialized', params: {} });
  new ResizeObserver(reportHeight).observe(document.body);
  reportHeight();
}

function adopt(context) {
  Object.assign(host.context, context);
  const { style } = document.documentElement;
  if (context.theme) style.colorScheme = document.body.style.colorScheme = context.theme;
  // A frame is transparent only if its scheme is that of the page around it, and VS Code's has none.
  if (host.context.toolCall) style.colorScheme = 'normal';
  for (const [name, value] of Object.entries(context.styles?.variables ?? {}))
    style.setProperty(name, value ?? '');
  if (context.styles?.css?.fonts) part('fonts').textContent = context.styles.css.fonts;
}

/** Call it after drawing, too: a browser runs no observers in a frame that has no height. */
export function reportHeight() {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  if (height === reportedHeight) return;
  reportedHeight = height;
  post({ method: 'ui/notifications/size-changed', params: { height } });
}
