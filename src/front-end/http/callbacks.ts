import express, { type Request, type Response } from 'express';
import { InvalidRequest, Refusal, Unavailable } from '../../base/errors.js';
import { nestsDeeperThan } from '../../base/json.js';
import type { Log } from '../../base/log/logger.js';
import { formatSize } from '../../base/quantity.js';
import type { Keyring } from '../../base/secret/keyring.js';
import { openCallbackToken } from '../../redis/sealing.js';
import type { TaskRecords } from '../../redis/tasks.js';
import { LIMITS } from '../../task/limits.js';
import { checkCallback, checkForm } from '../../tool/answers.js';

const FORM = 'application/x-www-form-urlencoded';
const JSON_TYPES = ['application/json', 'application/*+json'];

/** The URLs of `ctx.callback`. The token in the path is the credential, so they need no other. */
export function callbackRoutes(records: TaskRecords, keyring: Keyring, log: Log): express.Router {
  const limit = LIMITS.callbackBytes;
  const parsers = [
    express.json({ limit, type: JSON_TYPES, strict: false }),
    express.urlencoded({ limit, extended: false }),
  ];

  /** An application's own parser may have read the body already, and then these leave it as it is. */
  async function readBody(request: Request, response: Response): Promise<unknown> {
    const empty =
      !request.headers['transfer-encoding'] && !Number(request.headers['content-length']);
    if (empty) return {};
    if (!request.is([...JSON_TYPES, FORM]))
      throw httpError(415, `Send application/json or ${FORM}.`);
    for (const parse of parsers) {
      await new Promise<void>((resolve, reject) =>
        parse(request, response, (error?: unknown) => (error ? reject(error as Error) : resolve())),
      );
    }
    const body: unknown = request.body;
    if (nestsDeeperThan(body, LIMITS.jsonDepth))
      throw new InvalidRequest(`The body is nested deeper than ${LIMITS.jsonDepth} levels.`);
    if (Buffer.byteLength(JSON.stringify(body)) > limit) throw httpError(413, '');
    return body;
  }

  async function receive(request: Request, response: Response): Promise<{ accepted: boolean }> {
    const callback = openCallbackToken(keyring, request.path.replace(/^\/|\/$/g, ''));
    if (!callback) throw httpError(403, 'This URL is not valid. Check that it was copied whole.');
    // Mail scanners and link previews send a GET, which must not use the callback up.
    if (request.method !== 'POST')
      throw httpError(405, 'This URL takes a POST, of JSON or a form.');

    const { taskId, waitId } = callback;
    const body = await readBody(request, response);
    const [[record], open] = await Promise.all([
      records.readMany([taskId]),
      records.readCallback(taskId, waitId),
    ]);
    if (!record) throw httpError(410, 'The task that made this URL has expired.');
    // Whoever sends it again, having missed the first reply, must be told that it can stop.
    if (!open) return { accepted: false };
    const value = await (request.is(FORM) ? checkForm : checkCallback)(open.schema, body);
    return { accepted: (await records.resolveCallback(record, waitId, value))?.taken ?? false };
  }

  return express.Router().use((request, response) => {
    response.setHeader('Cache-Control', 'no-store');
    receive(request, response).then(
      (reply) => response.json(reply),
      (err: unknown) => {
        const [status, error] = describe(err);
        if (status === 500) log.error({ err }, 'A callback failed');
        if (status === 405) response.setHeader('Allow', 'POST');
        if (status === 429 || status === 503) response.setHeader('Retry-After', '5');
        response.status(status).json({ error });
      },
    );
  });
}

/** In the shape of the errors that Express's parsers throw. */
function httpError(status: number, message: string): Error {
  return Object.assign(new Error(message), { status, expose: true });
}

function describe(error: unknown): [status: number, message: string] {
  if (error instanceof InvalidRequest) return [400, error.message];
  if (error instanceof Refusal) return [429, error.message];
  if (error instanceof Unavailable) return [503, error.message];
  const { status = 500, expose, message } = error as Error & { status?: number; expose?: boolean };
  if (status === 413)
    return [413, `The body is over the limit of ${formatSize(LIMITS.callbackBytes)}.`];
  return expose ? [status, message] : [500, "Failed. See the front end's log."];
}
