import type { Ranges } from '../../../../src/files/blobs/ranges.js';
import { type Checkpoint, ToolError } from '../../../../src/index.js';
import { TransientError } from '../../failures.js';
import type { Entry, WriteOptions, Writer } from '../backend.js';
import { mediaTypeOf, UNKNOWN_TYPE } from '../../../../src/base/media-type.js';
import { Http } from './http.js';
import { readErrorDocument, refusal } from './refusal.js';
import type { Access } from './session.js';

/** A PUT can be repeated, unless it depends on what was there before. */
const CONDITIONAL = /^(if-|x-goog-if-|x-oss-forbid-overwrite$)/;

export function unconfirmed(problem: string): ToolError {
  return new ToolError(`The whole file was sent, but its arrival was not confirmed. ${problem}`, {
    kind: 'unconfirmed',
    outcome: 'unknown',
    nextStep: 'Check whether the file is there before sending it again.',
  });
}

/** A URL that takes a file in one request. */
export class Put extends Http {
  /** `delivered` says whether a request may have been carried out although no reply said so. */
  constructor(
    access: Access,
    url: string,
    private readonly delivered: Checkpoint<boolean>,
  ) {
    super(access, url);
  }

  begin(_path: string, options: WriteOptions): Promise<Writer> {
    const { session, delivered } = this;
    const { size = 0 } = options.source;
    const maybeDelivered = delivered.value === true;
    if (maybeDelivered && Object.keys(session.headers).some((name) => CONDITIONAL.test(name)))
      throw unconfirmed('The request is conditional, so it was not repeated.');
    const { headers, advice } = this.#headersFor(options.source);
    let [target, hops, sent] = [session.first, 0, false];

    async function send(chunks: AsyncIterable<Uint8Array> | []): Promise<void> {
      let saving: Promise<void> | undefined;
      async function* body(): AsyncGenerator<Uint8Array> {
        let left = size;
        if (left === 0) await (saving = delivered.save(true));
        for await (const chunk of chunks) {
          // Saved before the last byte leaves, so that the next attempt knows even if this worker dies.
          if ((left -= chunk.length) === 0) await (saving = delivered.save(true));
          yield chunk;
        }
      }
      const request = { method: 'PUT', headers, body: body(), pace: options.pace };
      const reply = await session.send(target, request);
      const document = await readErrorDocument(reply);
      if (reply.status < 300 && saving) return void (sent = true);
      if (reply.status < 300)
        throw new TransientError(
          'bad_reply',
          `${reply.host} answered before it had the whole file.`,
        );
      await saving;
      // After a 502 or 504, the server behind the gateway may still have stored the file.
      if (!maybeDelivered && reply.status !== 502 && reply.status !== 504)
        await delivered.save(false);
      const next = session.redirect(reply, target, 'PUT', hops++);
      if (!next) throw refusal({ ...reply, ...document }, advice);
      target = next;
    }

    return Promise.resolve({
      get written(): Ranges {
        return sent && size > 0 ? [{ start: 0, end: size }] : [];
      },
      window: { pieces: 1, size: Infinity },
      write: send,
      // It has nothing to go on from, but the next attempt must notice if the source has changed.
      save: () => Promise.resolve({}),
      async commit() {
        while (!sent) await send([]);
        const { origin, pathname } = session.first.url;
        const entry = { path: origin + pathname, size };
        await options.approve(entry);
        return entry;
      },
    });
  }

  /** A signature may cover the absence of a header, so one is added only where the URL asks for it. */
  #headersFor(source: Entry): { headers: Record<string, string>; advice: string } {
    const { headers: given, first } = this.session;
    const query = new URLSearchParams(
      first.url.search.replace(/[^?&=]+=/g, (key) => key.toLowerCase()),
    );
    const signed = (query.get('x-amz-signedheaders') ?? query.get('x-goog-signedheaders') ?? '')
      .split(';')
      .filter((name) => /^[a-z\d-]{1,64}$/.test(name) && !/^(host|content-length)$/.test(name));
    const guess =
      signed.includes('content-type') &&
      (mediaTypeOf(first.url.pathname, source.name) ?? UNKNOWN_TYPE);
    const type = source.attributes?.headers?.['content-type'] ?? query.get('content-type') ?? guess;
    const isAzure = query.has('sig') && query.has('sv');
    const headers = {
      'content-length': String(source.size),
      ...(type && !given['content-type'] && { 'content-type': type }),
      ...(isAzure && !given['x-ms-blob-type'] && { 'x-ms-blob-type': 'BlockBlob' }),
    };
    const advice =
      signed.length > 0 ? `The URL signs ${signed.join(', ')}: give the same in "headers".` : '';
    return { headers, advice };
  }
}
