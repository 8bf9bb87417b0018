import type { StoredFile } from '../../tool/files.js';
import type { Client } from '../client/client.js';

export type Listed = StoredFile & { expiresAt: string };

/** Newest first; a page is asked for only when it is needed. */
export async function* ownFiles(client: Client): AsyncGenerator<Listed> {
  let cursor: string | undefined;
  do {
    const page: { files: Listed[]; nextCursor?: string } = await client.callQuick('list_files', {
      cursor,
    });
    yield* page.files;
    cursor = page.nextCursor;
  } while (cursor);
}
