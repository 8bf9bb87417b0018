import type { TransferSettings } from '../../src/files/transfer-settings.js';
import { AddressGuard } from './address-guard.js';
import { failure } from './failures.js';
import { HttpClient, type Reply } from './http-client.js';
import { decoded, headersFor, parseTarget, type Target } from './target.js';

const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** Something that answers GET. */
export interface Source {
  /** What its address suggests calling the file. */
  name: string;
  get(headers: Record<string, string>, signal: AbortSignal): Promise<Reply>;
  close(): void;
}

export function openSource(
  { url, headers }: { url: string; headers?: Record<string, string> },
  settings: TransferSettings,
): Promise<Source> {
  const client = new HttpClient(settings, new AddressGuard(settings.allowHosts));
  return Promise.resolve(httpSource(client, parseTarget(url), headers));
}

export function httpSource(
  client: HttpClient,
  first: Target,
  given?: Record<string, string>,
): Source {
  /** Where the redirects last led. It is kept for one attempt, since such addresses expire. */
  let last = first;

  async function follow(
    from: Target,
    own: Record<string, string>,
    signal: AbortSignal,
  ): Promise<Reply> {
    for (let target = from, hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const headers = { accept: '*/*', ...headersFor(target, first, given), ...own };
      const reply = await client.send(target, { method: 'GET', headers, signal });
      if (!REDIRECTS.has(reply.status) || !reply.headers.location) {
        if (reply.status < 300) last = target;
        return reply;
      }
      reply.close();
      target = parseTarget(reply.headers.location, target);
    }
    throw failure(
      'too_many_redirects',
      `${first.url.host} redirected more than ${MAX_REDIRECTS} times.`,
      'It may want a sign-in or a cookie. Find a direct link to the file.',
    );
  }

  return {
    name: decoded(first.url.pathname.split('/').findLast(Boolean) ?? first.url.hostname),
    close: () => client.close(),
    async get(headers, signal) {
      const from = last;
      const reply = await follow(from, headers, signal);
      if (from === first || reply.status < 400 || reply.status > 410) return reply;
      reply.close();
      return follow(first, headers, signal);
    },
  };
}
