import { utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { newId } from '../../../src/base/id.js';
import { asFolder, StartOver } from '../../../workers/transfer/backends/backend.js';
import { type RcloneRemote, ROOT } from '../../../workers/transfer/backends/rclone/program.js';
import { Rclone } from '../../../workers/transfer/backends/rclone/rclone.js';
import { Upload } from '../../../workers/transfer/backends/rclone/upload.js';
import { Connections } from '../../../workers/transfer/places/connections.js';
import { parseTransferSettings } from '../../../workers/transfer/settings.js';
import { bytes, MiB } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { PATH_WITH_RCLONE, startAzurite, startSshd } from '../../support/rclone-servers.js';
import { contentAt } from '../../workers/transfer/backends/sites.js';
import {
  backendSuite,
  optionsFor,
  type Site,
  type Subject,
} from '../../workers/transfer/backends/suite.js';
import { writeTree } from '../../workers/transfer/sets.js';

const www = temporaryDirectory();
const connections = new Connections(parseTransferSettings({}));
const signal = new AbortController().signal;
let sftp: RcloneRemote, azure: RcloneRemote;

beforeAll(async () => {
  vi.stubEnv('PATH', PATH_WITH_RCLONE);
  const [sshd, azurite] = await Promise.all([startSshd(), startAzurite()]);
  sftp = { name: 'sftp', rclone: sshd.keys, path: www, write: true };
  azure = { name: 'azure', rclone: azurite, path: 'container', write: true };
});
afterAll(() => connections.close());

function siteOn(remote: RcloneRemote, folder = asFolder(newId())): Site {
  const task = { taskId: newId(), folder, signal, daemon: () => connections.rclone(remote) };
  return {
    at: (name) => ({ backend: new Rclone(remote.name, task), path: folder + name }),
    plant: (name, content) => writeTree(join(www, folder), { [name]: content }),
    seen: (name) => contentAt(join(www, folder, name)),
  };
}

const WRITES: Subject['can'] = ['list', 'put', 'begin', 'remove'];
const ALL: Subject['can'] = [
  ...WRITES,
  'read',
  'change',
  'withhold',
  'guard',
  'write without a size',
];

backendSuite('SFTP', { open: () => siteOn(sftp), can: ALL });

test('a file that is rewritten in place as it is read does not end well', async () => {
  const { backend, path } = await siteOn(sftp, '').at('rewritten');
  writeFileSync(join(www, path), bytes(16 * MiB));
  utimesSync(join(www, path), 1000, 1000);
  const content = await backend.read(path);
  writeFileSync(join(www, path), bytes(16 * MiB, 'new'), { flag: 'r+' });
  let size = 0;
  const drain = async () => {
    for await (const chunk of content.chunks) size += chunk.length;
  };
  await expect(drain()).rejects.toEqual(new StartOver('changed'));
  expect(size).toBeLessThan(16 * MiB);
});

test('a read-only remote is sent no write', async () => {
  const site = siteOn({ ...sftp, name: 'read-only', write: false });
  site.plant!('a', bytes(1));
  const { backend, path } = await site.at('a');
  for (const write of [
    () => backend.remove!(path),
    () => backend.put!(`${path}b`, bytes(1), optionsFor('b', 1)),
  ])
    await expect(write()).rejects.toThrow('only for reading');
});

backendSuite('Azure Blob Storage', {
  async open() {
    const [folder, daemon] = [asFolder(newId()), await connections.rclone(azure)];
    return {
      ...siteOn(azure, folder),
      async plant(name, content) {
        const upload = new Upload(daemon, `${folder}planted`, signal);
        await upload.write(content);
        await upload.finish();
        const to = { dstFs: ROOT, dstRemote: folder + name };
        await daemon.call('movefile', { srcFs: ROOT, srcRemote: `${folder}planted`, ...to });
      },
      async seen(name) {
        const reply = await daemon.fetch(folder + name, { method: 'GET', headers: {} });
        const chunks = [];
        for await (const chunk of reply.body()) chunks.push(Buffer.from(chunk));
        return reply.status === 200 ? Buffer.concat(chunks) : undefined;
      },
    };
  },
  can: ALL,
});
