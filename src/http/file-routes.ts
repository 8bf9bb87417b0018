import express, { type Request, type Response } from 'express';
import type { FileService } from '../files/file-service.js';
import type { Log } from '../log/logger.js';
import { Unavailable } from '../task/faults.js';
import { isId } from '../task/id.js';
import { refuse, serveFile } from './file-serving.js';

/** Signed links. The signature is the credential, so these need no other authentication. */
export function fileRoutes(files: FileService, log: Log): express.Router {
  async function route(request: Request, response: Response): Promise<void> {
    const url = new URL(request.url, 'http://link');
    const file = url.pathname.split('/')[1];
    const token = url.searchParams.get('token') ?? '';
    const verdict = isId(file) ? files.links.check('read', file, token) : 'invalid';
    if (!file || verdict === 'invalid') {
      return refuse(response, 403, 'This link is not valid. Check that it was copied whole.');
    }
    if (verdict === 'expired') {
      return refuse(
        response,
        410,
        'This link has expired. list_files gives a fresh one while the file lasts.',
      );
    }
    return serveFile(files, file, request, response);
  }

  return express.Router().use((request, response) => {
    response.setHeader('X-Content-Type-Options', 'nosniff');
    response.setHeader('Cache-Control', 'private, no-store, no-transform');
    route(request, response).catch((error: unknown) => {
      if (request.socket.destroyed) return;
      if (!(error instanceof Unavailable)) log.error({ err: error }, 'a file request failed');
      if (response.headersSent) return void response.destroy();
      response.setHeader('Retry-After', '1');
      refuse(response, 503, 'Files are unavailable. Try again shortly.');
    });
  });
}
