import { readFile } from 'node:fs/promises';
import type { JsonObject } from '../../base/json.js';

export const CARD_URI = 'ui://longhaul/task.html';
export const APP_TYPE = 'text/html;profile=mcp-app';

/** They become one module, so each comes after those that it imports, and no two share a name. */
const SCRIPTS = [
  '../operator/page/format.js',
  '../operator/page/draw.js',
  'page/host.js',
  'page/memory.js',
  'page/question.js',
  'page/draw-card.js',
  'page/card.js',
];

let page: string | undefined;

/** The card as one document, which asks for nothing from any origin. */
export async function cardResource(): Promise<JsonObject> {
  page ??= await assemble();
  return { mimeType: APP_TYPE, text: page, _meta: { ui: { csp: {}, prefersBorder: false } } };
}

async function assemble(): Promise<string> {
  const [html, css, ...scripts] = await Promise.all(
    ['page/card.html', 'page/card.css', ...SCRIPTS].map((name) =>
      readFile(new URL(name, import.meta.url), 'utf8'),
    ),
  );
  const script = scripts.join('').replace(/^import [^;]*;|^export /gm, '');
  const inlined = `<style>${css}</style><script type="module">${script}</script>`;
  return html!.replace('</head>', (end) => inlined + end);
}
