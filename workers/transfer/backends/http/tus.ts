import type { ReplyHead, Request, Target } from '../../../../src/base/net/http-client.js';
import type { Ranges } from '../../../../src/files/blobs/ranges.js';
import { failure, TransientError } from '../../failures.js';
import type { Entry, WriteOptions, Writer } from '../backend.js';
import { Http } from './http.js';
import { type ErrorDocument, readErrorDocument, refusal } from './refusal.js';
import type { Session } from './session.js';
import { parseTarget } from './target.js';

export interface SavedUpload {
  /** The address of the upload that the endpoint made. */
  url: string;
  /** Saved only because a changed checkpoint counts as progress. A resume asks the server. */
  offset?: number;
  patchSize?: number;
}

type Answer = ReplyHead & ErrorDocument;

const TUS = { 'tus-resumable': '1.0.0' };
/** Some servers keep nothing of a PATCH that is cut, so this is the most that a cut can cost. */
const PATCH_SIZE = 64 * 1024 * 1024;
const MIN_PATCH_SIZE = 16 * 1024;

/** A tus endpoint. Each file becomes an upload with an address of its own, and replaces nothing. */
export class Tus extends Http {
  async begin(_path: string, options: WriteOptions, saved?: unknown): Promise<Writer | undefined> {
    const upload = (saved as SavedUpload | undefined) ?? {
      url: await this.#create(options.source),
    };
    const writer = new TusWriter(this.session, upload, options);
    return !saved || (await writer.findOffset()) ? writer : undefined;
  }

  async discard(_path: string, saved: unknown): Promise<void> {
    const upload = parseTarget((saved as SavedUpload).url);
    const reply = await ask(this.session, upload, { method: 'DELETE', headers: TUS });
    // A server need not support this, so only a transient error is retried.
    const problem = reply.status >= 400 && tusFailure(reply);
    if (problem instanceof TransientError) throw problem;
  }

  async #create({ name, size, attributes }: Entry): Promise<string> {
    const { session } = this;
    const metadata = Object.entries({
      filename: name,
      filetype: attributes?.headers?.['content-type'],
    })
      .flatMap(([key, value]) => (value ? `${key} ${Buffer.from(value).toString('base64')}` : []))
      .join(',');
    const headers = {
      ...TUS,
      'upload-length': String(size),
      'content-length': '0',
      'upload-metadata': session.headers['upload-metadata'] ?? metadata,
    };
    // With no signal: if the reply with the upload's URL were lost, no one could delete it.
    const reply = await ask(session, session.first, { method: 'POST', headers, signal: undefined });
    if (reply.status >= 300) throw tusFailure(reply);
    if (!reply.headers.location) throw notTus(reply);
    const { url, path } = parseTarget(reply.headers.location, session.last);
    return url.origin + path;
  }
}

class TusWriter implements Writer {
  #target: Target;
  #offset = 0;
  #hops = 0;
  readonly window = { pieces: 1, size: PATCH_SIZE };

  constructor(
    private readonly session: Session,
    private readonly upload: SavedUpload,
    private readonly options: WriteOptions,
  ) {
    this.#target = parseTarget(upload.url);
    this.window.size = upload.patchSize ?? PATCH_SIZE;
  }

  get written(): Ranges {
    return this.#offset > 0 ? [{ start: 0, end: this.#offset }] : [];
  }

  /** False if the server no longer has the upload. */
  async findOffset(): Promise<boolean> {
    const { size = 0 } = this.options.source;
    const reply = await ask(this.session, this.#target, { method: 'HEAD', headers: TUS });
    if ([403, 404, 410].includes(reply.status)) return false;
    this.#offset = offsetIn(reply, 0, size);
    return Number(reply.headers['upload-length'] ?? size) === size;
  }

  /** One PATCH, which ends at a multiple of the window's size. */
  async write(chunks: AsyncIterable<Uint8Array>, at: number): Promise<void> {
    const { session, window, options } = this;
    const length = Math.min(window.size - (at % window.size), options.source.size! - at);
    async function* body(): AsyncGenerator<Uint8Array> {
      let left = length;
      for await (const chunk of chunks) {
        yield chunk.subarray(0, left);
        if ((left -= chunk.length) <= 0) return;
      }
    }
    const headers = {
      ...TUS,
      'upload-offset': String(at),
      'content-type': 'application/offset+octet-stream',
      'content-length': String(length),
    };
    const sent = await session.send(this.#target, {
      method: 'PATCH',
      headers,
      body: body(),
      pace: options.pace,
    });
    const reply = { ...sent, ...(await readErrorDocument(sent)) };
    const moved = session.redirect(sent, this.#target, 'PATCH', this.#hops);
    if (moved) return void ([this.#target, this.#hops] = [moved, this.#hops + 1]);
    // A tus server marks its own replies. Any other 413 is a proxy's limit on one request.
    if (reply.status === 413 && !reply.headers['tus-resumable'] && length > MIN_PATCH_SIZE) {
      window.size = 2 ** (Math.ceil(Math.log2(length)) - 1);
      // A proxy that streams has passed on some of the bytes.
      if (await this.findOffset()) return;
    } else if (![404, 409, 410].includes(reply.status)) {
      return void (this.#offset = offsetIn(reply, at + 1, at + length));
    }
    // The next attempt asks where the upload stands, and whether it is still there.
    throw new TransientError(
      'server_error',
      `${reply.host} has the upload at another offset, or no longer.`,
    );
  }

  save(): Promise<SavedUpload> {
    return Promise.resolve({
      url: this.upload.url,
      offset: this.#offset,
      patchSize: this.window.size,
    });
  }

  async commit(): Promise<Entry> {
    const { origin, pathname } = parseTarget(this.upload.url).url;
    const entry = { path: origin + pathname, size: this.#offset };
    await this.options.approve(entry);
    return entry;
  }
}

async function ask(session: Session, target: Target, request: Request): Promise<Answer> {
  const reply = await session.follow(target, request);
  return { ...reply, ...(await readErrorDocument(reply)) };
}

function offsetIn(reply: Answer, least: number, most: number): number {
  if (reply.status >= 300) throw tusFailure(reply);
  const text = String(reply.headers['upload-offset']);
  if (!/^\d+$/.test(text)) throw notTus(reply);
  if (Number(text) >= least && Number(text) <= most) return Number(text);
  throw new TransientError('bad_reply', `${reply.host} reported an offset that cannot be right.`);
}

function tusFailure(reply: Answer): Error {
  return reply.status === 423
    ? new TransientError('server_error', `${reply.host} has the upload locked.`)
    : refusal(reply);
}

function notTus({ host }: ReplyHead): Error {
  return failure(
    'bad_reply',
    `${host} does not answer as a tus server does.`,
    'Check the address, or use the protocol "put".',
  );
}
