import { unescape } from 'node:querystring';
import { z } from 'zod';
import { type ReplyHead, textOf } from '../../../src/base/net/http-client.js';
import { encodePath } from '../address.js';
import { failure, kindOf, statusFailure } from '../failures.js';
import {
  type Backend,
  type Content,
  type Entry,
  type ListOptions,
  nameOf,
  type Page,
  type ReadOptions,
} from './backend.js';
import { Http } from './http/http.js';
import { type Access, Session } from './http/session.js';

const MAX_PAGE = 64 * 1024 * 1024;

const TOKEN =
  'HF_TOKEN serves only the owner "local". For others, the operator adds a remote with "url": "hf://", "token" and "owners".';

type Reply = ReplyHead & { text: string };

interface Address {
  type: string;
  repository: string;
  revision: string;
  path: string;
}

/** Only Hugging Face's own `refs/…` may hold a plain `/`: after any other, it starts the path. */
const ADDRESS =
  /^hf:\/\/(?:(models|datasets|spaces)\/|(?!(?:models|datasets|spaces)\/))(\w[\w.-]*(?:\/\w[\w.-]*|(?!\/)))(?:@(refs\/(?:convert|pr)\/[^/]+|[^/]+))?(?:\/(.*))?$/s;

const REVISION = z.object({
  sha: z.string().regex(/^[\da-f]{40}$/),
  gated: z.unknown().optional(),
});
const TREE = z.array(
  z.object({
    type: z.string(),
    path: z.string(),
    size: z.int().nonnegative().optional(),
    oid: z.string().optional(),
    lfs: z.object({ oid: z.string(), size: z.int().nonnegative() }).nullish(),
  }),
);
type Item = z.infer<typeof TREE>[number];

/** A repository on the Hub. A branch is pinned to its commit when it is first listed. */
export class HuggingFace implements Backend {
  readonly host: string;
  /** Where in the repository the address points. */
  readonly path: string;
  readonly #address: Address;
  readonly #api: string;
  readonly #files = new Map<string, Http>();

  constructor(
    private readonly access: Access,
    private readonly hub: string,
    address: string,
    private commit?: string,
  ) {
    this.#address = parseAddress(address);
    this.#api = `${hub}/api/${this.#address.type}/${this.#address.repository}`;
    this.host = new URL(hub).host;
    this.path = this.#address.path;
  }

  locate(path: string): string {
    const { type, repository, revision } = this.#address;
    const pinned = encodeURIComponent(this.commit ?? revision);
    return `${this.hub}/${type === 'models' ? '' : `${type}/`}${repository}/resolve/${pinned}/${encodePath(path)}`;
  }

  /** Only a folder has a tree, so a file is looked up in the tree of its folder. */
  async stat(path: string): Promise<Entry | undefined> {
    const folder = path.slice(0, Math.max(0, path.lastIndexOf('/')));
    for await (const { entries } of this.#pages(folder, false)) {
      const entry = entries.find((one) => one.path === nameOf(path));
      if (entry) return { ...entry, path };
    }
    return undefined;
  }

  async *list(path: string, { cursor }: ListOptions = {}): AsyncGenerator<Page> {
    const [commit, next] = (cursor as string[] | undefined) ?? [];
    this.commit ??= commit;
    let found = false;
    for await (const page of this.#pages(path.replace(/\/$/, ''), true, next))
      yield ((found = true), page);
    if (found) return;
    const entry = await this.stat(path);
    if (!entry) throw noSuchPath({ ...this.#address, path });
    yield { entries: [{ ...entry, path: '' }], revision: this.commit };
  }

  async read(path: string, options?: ReadOptions): Promise<Content> {
    if (!this.#files.has(path)) this.#files.set(path, new Http(this.access, this.locate(path)));
    try {
      const content = await this.#files.get(path)!.read(path, options);
      content.entry.name = nameOf(path);
      return content;
    } catch (error) {
      // The API says why.
      if (/^(unauthorized|forbidden)$/.test(kindOf(error) ?? '')) await this.#findCommit();
      throw error;
    }
  }

  /** There are none if there is no such folder. */
  async *#pages(folder: string, recursive: boolean, from?: string): AsyncGenerator<Page> {
    const revision = (this.commit ??= await this.#findCommit());
    const tree = `${this.#api}/tree/${revision}${folder && `/${encodePath(folder)}`}`;
    const prefix = folder && `${folder}/`;
    const seen = new Set<string>();
    for (
      let query: string | undefined = from ?? `?recursive=${recursive}&expand=false`;
      query !== undefined;
    ) {
      const reply = await this.#get(tree + query);
      if (reply.status === 404 && folder && seen.size === 0 && !from) return;
      const items = readReply(reply, TREE, this.#address).filter(({ type }) => type === 'file');
      if (items.some(({ path }) => !path.startsWith(prefix)))
        throw badListing(reply, 'a file of another folder');
      seen.add(query);
      query = nextQuery(reply, tree);
      if (query !== undefined && seen.has(query))
        throw badListing(reply, 'a listing whose pages go in a circle');
      const entries = items.map((item) => toEntry(item, item.path.slice(prefix.length)));
      yield { entries, revision, cursor: query && [revision, query] };
    }
  }

  async #findCommit(): Promise<string> {
    const address = this.#address;
    const fields = address.type === 'spaces' ? 'expand=sha' : 'expand=sha&expand=gated';
    const info = await this.#get(
      `${this.#api}/revision/${encodeURIComponent(address.revision)}?${fields}`,
    );
    const { sha, gated } = readReply(info, REVISION, address);
    // Anyone may list a gated repository, and then every file would fail. A mirror may lack this route.
    const access = gated ? await this.#get(`${this.#api}/auth-check`) : undefined;
    if (access && access.status !== 200 && access.status !== 404) throw refusal(access, address);
    return sha;
  }

  async #get(url: string): Promise<Reply> {
    const reply = await new Session(this.access, url).get({});
    const text = await textOf(reply, MAX_PAGE).finally(() => reply.close());
    if (text === undefined) throw badListing(reply, 'a listing that is too large');
    return { ...reply, text };
  }
}

function parseAddress(address: string): Address {
  if (address.startsWith('hf://buckets/')) {
    throw failure(
      'invalid_url',
      'A Hugging Face bucket cannot be listed: hf:// is for models, datasets and spaces.',
      'Give each of its files as https://huggingface.co/buckets/OWNER/NAME/resolve/PATH, in "files" or a "manifest".',
    );
  }
  const [, type = 'models', repository, encoded = 'main', rest = ''] = ADDRESS.exec(address) ?? [];
  const revision = unescape(encoded);
  const segments = rest.split('/').filter(Boolean);
  // A URL would resolve dots, and so take the token to another route. A lone surrogate has no encoding.
  if (!repository || [revision, ...segments].some((part) => /^\.\.?$|\p{Cs}/u.test(part))) {
    throw failure(
      'invalid_url',
      'That is not the address of a Hugging Face repository.',
      'Write hf://org/name or hf://datasets/org/name, and then @revision and /path if you need them.',
    );
  }
  return { type, repository, revision, path: segments.join('/') };
}

function toEntry({ size, oid, lfs }: Item, path: string): Entry {
  // The `oid` of a file in LFS is that of its pointer, and says nothing of the content.
  const checksum = lfs ? `sha256:${lfs.oid}` : `git:${oid}`;
  return {
    path,
    size: lfs?.size ?? size,
    checksums: /^(sha256:[\da-f]{64}|git:[\da-f]{40})$/.test(checksum) ? [checksum] : [],
  };
}

/** Only the query of the link is taken, since a mirror may pass on the Hub's own address. */
function nextQuery({ headers }: Reply, base: string): string | undefined {
  const target = /<([^<>]*)>[^<]*;\s*rel\s*=\s*"?next\b/i.exec(String(headers.link ?? ''))?.[1];
  return target === undefined ? undefined : (URL.parse(target, base)?.search ?? '');
}

function readReply<T>(reply: Reply, schema: z.ZodType<T>, place: Address): T {
  if (reply.status !== 200) throw refusal(reply, place);
  try {
    return schema.parse(JSON.parse(reply.text));
  } catch {
    throw badListing(reply, 'a reply that is not of the Hugging Face API');
  }
}

function badListing({ host }: ReplyHead, what: string): Error {
  return failure('bad_reply', `${host} sent ${what}.`, 'Ask the operator to check HF_ENDPOINT.');
}

function noSuchPath({ repository, revision, path }: Address): Error {
  return failure(
    'not_found',
    `${repository} has no file or folder "${path}" at ${revision}.`,
    'Check the path. Upper and lower case differ.',
  );
}

function refusal({ status, headers, host }: Reply, place: Address): Error {
  const { repository, revision, type } = place;
  const code = headers['x-error-code'];
  if (code === 'EntryNotFound') return noSuchPath(place);
  if (code === 'RevisionNotFound') {
    return failure(
      'not_found',
      `${repository} has no branch, tag or commit "${revision}".`,
      'Check the revision. Write a "/" in the name of a branch as %2F.',
    );
  }
  if (code === 'GatedRepo') {
    return failure(
      status === 401 ? 'unauthorized' : 'forbidden',
      `${repository} is gated: only accounts that were granted access may read its files.`,
      `Ask for access on its page at ${host}, and use a token of that account. ${TOKEN}`,
    );
  }
  // The Hub does not tell a stranger whether a private repository exists.
  if (code === 'RepoNotFound' || status === 401) {
    return failure(
      status === 401 ? 'unauthorized' : 'not_found',
      `${repository} is not among the ${type} at ${host}, or it is private.`,
      `Check the name: a dataset is hf://datasets/org/name. A private repository needs a valid token. ${TOKEN}`,
    );
  }
  return statusFailure(status, headers, host);
}
