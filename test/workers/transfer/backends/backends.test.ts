// The back ends that need no other program. test/services/transfers has those on MinIO and nginx.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { newId } from '../../../../src/base/id.js';
import type { InternalFiles } from '../../../../src/files/files.js';
import { ScratchFiles } from '../../../../src/worker/testing/scratch-files.js';
import { addressUnder, OWN_FOLDER } from '../../../../workers/transfer/address.js';
import { Folder } from '../../../../workers/transfer/backends/folder/folder.js';
import { Root } from '../../../../workers/transfer/backends/folder/root.js';
import { Http } from '../../../../workers/transfer/backends/http/http.js';
import { Tus } from '../../../../workers/transfer/backends/http/tus.js';
import { HuggingFace } from '../../../../workers/transfer/backends/hugging-face.js';
import { Store } from '../../../../workers/transfer/backends/store.js';
import { type HubFiles, startHub } from '../../../support/hub.js';
import { startOrigin } from '../../../support/origin.js';
import { temporaryDirectory } from '../../../support/process.js';
import { serveTree, type Tree, writeTree } from '../sets.js';
import { startTus } from '../tus.js';
import { access, contentAt, putAt } from './sites.js';
import { backendSuite } from './suite.js';

backendSuite('a folder', {
  can: [
    'read',
    'change',
    'list',
    'put',
    'begin',
    'withhold',
    'guard',
    'resume',
    'discard',
    'remove',
    'write without a size',
  ],
  keeps: ['modifiedAt', 'mode'],
  open() {
    const directory = temporaryDirectory();
    const { signal } = new AbortController();
    const task = { taskId: newId(), folder: '', signal, confirm: async () => {} };
    return {
      at: async (path) => ({
        backend: new Folder(await Root.open('download', directory, []), task),
        path,
      }),
      plant: (name, content) => writeTree(directory, { [name]: content }),
      seen: (name) => contentAt(join(directory, name)),
      unfinished: () =>
        readdirSync(join(directory, OWN_FOLDER, task.taskId)).filter((name) => name[0] !== '.')
          .length,
    };
  },
});

backendSuite('the file store', {
  can: ['read', 'put', 'begin', 'resume', 'discard', 'write without a size'],
  open() {
    const scratch = new ScratchFiles();
    onTestFinished(() => scratch.remove());
    const files = scratch.open() as InternalFiles;
    const writing = { task: 'task', paths: true, again: true };
    return {
      at: (path) => ({ backend: new Store(files, writing), path }),
      async plant(name, content) {
        const draft = await files.draft({ file: await files.idFor(`task ${name}`) });
        await draft.write(content);
        await draft.commit({ name: 'planted' });
      },
      seen: async (name) => (await scratch.contents()).find(({ path }) => path === name)?.content,
      // A draft has an expiry, and cannot be got.
      async unfinished() {
        const file = await files.idFor('task a');
        const [draft, whole] = await Promise.allSettled([files.expiresAt(file), files.get(file)]);
        return Number(draft.status === 'fulfilled' && whole.status === 'rejected');
      },
    };
  },
});

backendSuite('a URL', {
  can: ['read', 'change'],
  async open() {
    const tree: Tree = {};
    const { url } = await serveTree(tree);
    return {
      at: (name) => ({ backend: new Http(access, addressUnder(url, name)), path: '' }),
      plant: (name, content) => (tree[name] = content),
    };
  },
});

backendSuite('a URL that takes a PUT', {
  can: ['begin'],
  async open() {
    const taken = new Map<string, Buffer>();
    const { url } = await startOrigin(async (hit) => {
      taken.set(decodeURIComponent(hit.request.url!.slice(1)), await hit.received());
      hit.reply(201);
    });
    return { at: (name) => putAt(addressUnder(url, name)), seen: (name) => taken.get(name) };
  },
});

backendSuite('tus', {
  can: ['begin', 'resume', 'discard'],
  async open() {
    const { url, directory } = await startTus({ relativeLocation: false });
    const uploads = () =>
      readdirSync(directory)
        .filter((name) => name.endsWith('.json'))
        .map((name) => {
          const { id, size, metadata } = JSON.parse(readFileSync(join(directory, name), 'utf8'));
          const content = readFileSync(join(directory, id));
          return { name: metadata.filename, content, whole: content.length === size };
        });
    return {
      at: () => ({ backend: new Tus(access, `${url}/files`), path: '' }),
      seen: (name) => uploads().find((one) => one.name === name && one.whole)?.content,
      unfinished: () => uploads().filter(({ whole }) => !whole).length,
      holds: (size) => uploads()[0]!.content.length >= size,
    };
  },
});

for (const where of ['git', 'LFS'])
  backendSuite(`Hugging Face, with files in ${where}`, {
    can: ['read', 'change', 'list', 'page'],
    async open() {
      const hub = await startHub({ pageSize: 2 });
      const files: HubFiles = {};
      return {
        at: (path) => ({ backend: new HuggingFace(access, hub.url, 'hf://acme/model'), path }),
        plant(name, content) {
          files[name] = where === 'LFS' ? { lfs: content } : content;
          hub.commit('acme/model', files);
        },
      };
    },
  });
