import type { Reply } from '../../../../src/base/net/http-client.js';
import { type Backend, type Content, type ReadOptions, StartOver } from '../backend.js';
import {
  AS_SENT,
  confirmed,
  decoded,
  decoderFor,
  isDelimited,
  mayBePage,
  peek,
  refusePage,
} from './body.js';
import { bestName, suggestedName } from './naming.js';
import { checkReply, claimedChecksums, requestHeaders } from './reply.js';
import { type Access, Session } from './session.js';

/** What is asked for at a time of an origin that refuses to send more. */
const BOUNDED = 8 * 1024 * 1024;
const REFUSES_SIZE = [400, 413, 416, 501];
/** The last two have other meanings too. */
const REFUSES_RANGE = [400, 405, 406, 416, 501, 403, 500];

/** One URL on the web, to read. It has no use for a path. */
export class Http implements Backend {
  readonly host: string;
  protected readonly session: Session;
  #bounded = false;

  constructor(access: Access, url: string) {
    this.session = new Session(access, url);
    this.host = this.session.first.url.host;
  }

  locate(): string {
    return this.session.first.url.href;
  }

  /** A URL is not asked what it holds: a signed link may work only once, or for only one method. */
  stat(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  async read(path: string, options: ReadOptions = {}): Promise<Content> {
    const { reply, rangeRefused } = await this.#request(options);
    const close = (): void => reply.close();
    try {
      const { entry, end } = checkReply(path, reply, options);
      const chunks = reply.status < 300 ? reply.body() : nothing();
      const ranges = reply.status === 206 || rangeRefused ? 'yes' : 'maybe';
      const content: Content = { entry, end, ranges, chunks, close };
      if (rangeRefused) entry.hints = { ...entry.hints, rangeRefused };
      if (options.known || reply.status === 304) return content;
      await this.#asFile(content, reply, options);
      if (reply.status < 300 && content.chunks === chunks) content.arrived = reply.arrived;
      return content;
    } catch (error) {
      close();
      throw error;
    }
  }

  /** Some origins refuse any range, and some all but a short one. */
  async #request(options: ReadOptions): Promise<{ reply: Reply; rangeRefused?: boolean }> {
    const { range, known, signal } = options;
    const { start = 0, end = Infinity } = range ?? {};
    const short = { start, end: Math.min(end, start + BOUNDED) };
    let reply: Reply | undefined;
    const ask = async (asked: ReadOptions['range']): Promise<Reply> => {
      reply?.close();
      return (reply = await this.session.get(requestHeaders(options, asked), signal));
    };
    const refused = (statuses: number[]): boolean => {
      const { status, headers } = reply!;
      const pastTheEnd = status === 416 && (known || headers['content-range']?.endsWith('/0'));
      return statuses.includes(status) && !headers['retry-after'] && !pastTheEnd;
    };

    reply = await ask(this.#bounded ? short : range);
    if (range && !known && refused(REFUSES_RANGE) && (await ask(undefined)).status === 200)
      return { reply, rangeRefused: true };
    if (refused(REFUSES_SIZE) && !this.#bounded && short.end < end)
      this.#bounded = (await ask(short)).status === 206;
    if (reply.status === 206 && known?.hints) known.hints.rangeRefused = false;
    if (known && refused(known.hints?.rangeRefused ? REFUSES_RANGE : REFUSES_RANGE.slice(0, -2))) {
      reply.close();
      throw new StartOver('bad_ranges');
    }
    return { reply };
  }

  /** Names, unpacks and checks a file's first reply, to give what a browser would save. */
  async #asFile(content: Content, reply: Reply, options: ReadOptions): Promise<void> {
    const { session } = this;
    const { entry } = content;
    const suggested = suggestedName(reply.headers);
    entry.name =
      options.savedAs || (suggested ?? bestName(session.first.url, session.last.url)).slice(-1024);
    entry.checksums =
      reply.status < 300 ? claimedChecksums(reply, content.end >= (entry.size ?? 0)) : [];
    let head: Buffer;

    if (entry.hints?.encoding) {
      [head, content.chunks] = await peek(content.chunks);
      const decoder = !options.raw && decoderFor(head, entry, options.savedAs);
      if (decoder) {
        if (content.end < (entry.size ?? 0)) throw new StartOver('bad_ranges');
        // The length, the ranges and the checksums are those of the packed bytes.
        const chunks = decoded(content.chunks, decoder, reply.host);
        Object.assign(content, { chunks, end: Infinity, ranges: 'no' });
        Object.assign(entry, { size: undefined, checksums: [], hints: { decoded: true } });
      } else if (!/^((x-)?gzip|br|deflate)$/.test(String(entry.hints.encoding)))
        entry.warning = AS_SENT;
    }
    if (options.refusePages && mayBePage(reply, entry, suggested)) {
      [head, content.chunks] = await peek(content.chunks);
      refusePage(head, entry, session, options);
    }
    const checked = options.checked || entry.checksums.length > 0 || entry.hints?.decoded;
    if (!isDelimited(reply) && !checked) content.chunks = confirmed(content.chunks, session, entry);
  }
}

async function* nothing(): AsyncGenerator<Buffer> {}
