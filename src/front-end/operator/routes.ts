import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import express, { type Request, type RequestHandler, type Response } from 'express';
import type { z } from 'zod';
import { messageOf, Unavailable } from '../../base/errors.js';
import type { Log } from '../../base/log/logger.js';
import { RpcError } from '../../base/net/json-rpc.js';
import type { Handler } from '../../process/listener.js';
import { checkNow, type Schema } from '../../tool/schema.js';
import { readBody } from '../http/body.js';
import { ScheduleNotFound } from '../tasks/schedule-service.js';
import { TaskNotFound } from '../tasks/snapshot.js';
import { type Authorize, OperatorError } from './access.js';
import { type Actions, BATCH } from './actions.js';
import type { Overview } from './overview.js';
import { type OperatorSchedules, SCHEDULE_ID, SCHEDULE_QUERY } from './schedules.js';
import { QUERY, type Query } from './search.js';
import { type OperatorUsage, USAGE_QUERY } from './usage.js';

const STYLES = ['page', 'schedules', 'list', 'panel', 'usage'];
const SCRIPTS = [...STYLES, 'address', 'api', 'actions', 'dialog', 'format', 'draw', 'pools'];
/** They hold no data, so anyone may have them: the page must load in order to ask for the token. */
const FILES = [
  { path: '/', name: 'page.html', type: 'text/html' },
  ...[
    { name: 'icon.svg', type: 'image/svg+xml' },
    ...STYLES.map((name) => ({ name: `${name}.css`, type: 'text/css' })),
    ...SCRIPTS.map((name) => ({ name: `${name}.js`, type: 'text/javascript' })),
  ].map((file) => ({ path: `/operator/${file.name}`, ...file })),
];
const MAX_BODY = 16 * 1024;

/** The one inline script of page.html, which must run even where the page's links lead nowhere. */
const ADD_SLASH = "if (!location.pathname.endsWith('/')) location.pathname += '/';";
const ADD_SLASH_HASH = createHash('sha256').update(ADD_SLASH).digest('base64');

const HEADERS = {
  'content-security-policy': `default-src 'none'; script-src 'self' 'sha256-${ADD_SLASH_HASH}'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`,
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

interface Operator {
  overview: Overview;
  actions: Actions;
  schedules: OperatorSchedules;
  usage: OperatorUsage;
}

/** Serves the operator page, its API and `/targets`, and passes anything else on. */
export function operatorRoutes(
  { overview, actions, schedules, usage }: Operator,
  authorize: Authorize,
  log: Log,
): Handler {
  // A router and not an application, so requests and responses stay as `node:http` made them.
  const router = express.Router({ strict: true, caseSensitive: true });

  /** A route of the page's API: for operators only, and for one method. */
  function api(
    method: 'GET' | 'POST',
    path: string,
    serve: (request: Request) => Promise<object>,
  ): void {
    router.all(`/operator/${path}`, async (request, response) => {
      await authorize(request);
      if (request.method !== method) throw new OperatorError(405, `Use ${method} here.`);
      sendJson(response, 200, await serve(request));
    });
  }

  router.all('/', addClosingSlash);
  for (const { path, name, type } of FILES) {
    router.all(path, async (_request, response) => {
      send(response, 200, type, await readFile(new URL(`page/${name}`, import.meta.url), 'utf8'));
    });
  }
  router.all('/targets', async (_request, response) =>
    sendJson(response, 200, await overview.targets()),
  );
  api('GET', 'overview', (request) => overview.read(queryOf(request)));
  api('GET', 'tasks/:id', ({ params }) => overview.task(String(params.id)));
  api('POST', 'tasks/:id/cancel', ({ params }) => actions.cancel(String(params.id)));
  api('POST', 'pools/:name/pause', ({ params }) => actions.pause(String(params.name), true));
  api('POST', 'pools/:name/resume', ({ params }) => actions.pause(String(params.name), false));
  for (const action of ['cancel', 'retry'] as const) {
    api('GET', `${action}/preview`, (request) => actions.preview(action, queryOf(request)));
    api('POST', action, async (request) =>
      actions.apply(action, queryOf(request), checked(BATCH, await readBody(request, MAX_BODY))),
    );
  }
  api('GET', 'usage', (request) => usage.read(checked(USAGE_QUERY, paramsOf(request))));
  api('GET', 'schedules', (request) => schedules.page(filterOf(SCHEDULE_QUERY, request)));
  api('POST', 'schedules/run', async (request) => schedules.run(await scheduleOf(request)));
  for (const change of ['pause', 'resume', 'remove'] as const) {
    api('POST', `schedules/${change}`, async (request) =>
      schedules.change(change, await scheduleOf(request)),
    );
  }

  return (request, response, next) =>
    void router(request as Request, response as Response, (error?: unknown) => {
      if (!error) return next?.();
      const status = statusOf(error);
      if (status === 401) response.setHeader('www-authenticate', 'Bearer realm="longhaul admin"');
      if (status === 500) log.error({ err: error }, 'The operator page failed');
      const message = status === 500 ? "Failed. See the front end's log." : messageOf(error);
      sendJson(response, status, { error: message });
    });
}

/** The page's links are relative, so under an application's path it needs the closing slash. */
const addClosingSlash: RequestHandler = (request, response, next) => {
  const { pathname, search } = urlOf(request);
  if (pathname.endsWith('/')) return next();
  response.writeHead(308, { location: `./${pathname.split('/').at(-1)}/${search}` }).end();
};

function urlOf({ originalUrl }: Request): URL {
  return new URL(`http://admin${originalUrl}`);
}

function paramsOf(request: Request): Record<string, string> {
  return Object.fromEntries([...urlOf(request).searchParams].filter(([, value]) => value));
}

function queryOf(request: Request): Query {
  return filterOf(QUERY, request);
}

/** People type and edit these addresses, so a mistake is named in their terms. */
function filterOf<T>(schema: z.ZodType<T>, request: Request): T {
  const params = paramsOf(request);
  const result = schema.safeParse(params);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  const name = String(path[0]);
  throw new OperatorError(400, `The filter's ${name} cannot be "${params[name]}": ${message}.`);
}

async function scheduleOf(request: Request): Promise<string> {
  return checked(SCHEDULE_ID, await readBody(request, MAX_BODY)).id;
}

function checked<T>(schema: Schema<unknown, T>, value: unknown): T {
  const result = checkNow(schema, value);
  if (!result.ok) throw new OperatorError(400, `Invalid ${result.problems}.`);
  return result.value;
}

function statusOf(error: unknown): number {
  if (error instanceof OperatorError) return error.status;
  if (error instanceof RpcError) return error.detail.status ?? 400;
  if (error instanceof TaskNotFound || error instanceof ScheduleNotFound) return 404;
  // The router throws this for a task id that it cannot decode.
  if (error instanceof URIError) return 404;
  return error instanceof Unavailable ? 503 : 500;
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  send(response, status, 'application/json', JSON.stringify(body));
}

function send(response: ServerResponse, status: number, type: string, text: string): void {
  response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(text);
}
