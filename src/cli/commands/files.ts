import type { Command } from 'commander';
import { formatSize } from '../../base/quantity.js';
import type { Connection } from '../../client/connection.js';
import type { StoredFile } from '../../tool/files.js';
import {
  addClientFlags,
  type ClientFlags,
  CommandError,
  connect,
  defaultToStdio,
} from '../client/client.js';
import { printFields, printJson, printTable } from '../client/output.js';
import { addSettings, type Flags } from '../settings.js';

export function addFilesCommand(program: Command): void {
  const files = program
    .command('files')
    .description('put, get, list and delete stored files')
    .hook('preAction', defaultToStdio);
  const command = (usage: string, description: string): Command =>
    addClientFlags(files.command(usage)).description(description);

  command('put <path>', 'store a file; run it again to resume')
    .option('--name <name>', 'what to call it (default: its own name)')
    .action(async (path: string, flags: ClientFlags & { name?: string }) => {
      const { putFile } = await import('../client/file-transfer.js');
      const stored = await putFile(path, flags);
      if (flags.json || process.stdout.isTTY) print(stored, flags);
      else console.log(stored.file);
    });
  command('get <file> [path]', 'fetch a file by its id or link; run it again to resume')
    .option('--force', 'replace an existing file')
    .action(
      async (file: string, path: string | undefined, flags: ClientFlags & { force?: boolean }) => {
        const { getFile } = await import('../client/file-transfer.js');
        print(await getFile(await linkOf(connect(flags), file.trim()), path, flags), flags);
      },
    );
  command('list', 'list your files, newest first').action(list);
  command('delete <file>', 'delete a file').action(async (file: string, flags: ClientFlags) => {
    const deleted = await connect(flags).callQuick('delete_file', { file });
    if (flags.json) printJson(deleted);
    else console.log('Deleted.');
  });
  addSettings(files.command('purge [file...]'))
    .description("remove files' bytes from a full disk, without Redis; with no file, list them")
    .option('--all', "purge every file, also another deployment's in the same store and namespace")
    .action(async (ids: string[], flags: Flags) => (await import('./purge.js')).purge(ids, flags));
}

async function list(flags: ClientFlags): Promise<void> {
  const files: Listed[] = [];
  for await (const file of ownFiles(connect(flags))) files.push(file);
  if (flags.json) return printJson({ files });
  if (files.length === 0) return console.error('No files.');
  const rows = files.map(({ file, size, expiresAt, name }) => [
    file,
    formatSize(size),
    expiresAt,
    name,
  ]);
  printTable([['FILE', 'SIZE', 'EXPIRES', 'NAME'], ...rows]);
}

type Listed = StoredFile & { expiresAt: string };

/** Newest first; a page is asked for only when it is needed. */
async function* ownFiles(connection: Connection): AsyncGenerator<Listed> {
  let cursor: string | undefined;
  do {
    const page: { files: Listed[]; nextCursor?: string } = await connection.callQuick(
      'list_files',
      {
        cursor,
      },
    );
    yield* page.files;
    cursor = page.nextCursor;
  } while (cursor);
}

async function linkOf(connection: Connection, idOrLink: string): Promise<string> {
  if (/^https?:/i.test(idOrLink)) return idOrLink;
  for await (const { file, url } of ownFiles(connection)) if (file === idOrLink) return url;
  throw new CommandError('You have no such file. "longhaul files list" shows those that you have.');
}

function print(result: Record<string, unknown>, { json }: ClientFlags): void {
  if (json) printJson(result);
  else printFields(result);
}
