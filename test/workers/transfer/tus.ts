import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileStore } from '@tus/file-store';
import { Server } from '@tus/server';
import { startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';

/** The reference server, whose endpoint is `/files`. `uploads` gives what has arrived of each upload. */
export async function startTus({ relativeLocation = true } = {}) {
  const directory = temporaryDirectory();
  const datastore = new FileStore({ directory });
  const server = new Server({ path: '/files', datastore, relativeLocation });
  const { url } = await startOrigin(({ request, response }) => server.handle(request, response));
  const uploads = () =>
    readdirSync(directory)
      .filter((name) => !name.endsWith('.json'))
      .map((name) => readFileSync(join(directory, name)));
  return { url, directory, uploads };
}
