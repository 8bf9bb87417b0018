import type { Target } from '../../../../src/base/net/http-client.js';
import { failure } from '../../failures.js';

/** With `base`, `text` is a `Location` header, whose bytes Node has read as Latin-1. */
export function parseTarget(text: string, base?: Target): Target {
  const escaped = text.trim().replace(/[^!-~]+/g, (run) =>
    Buffer.from(run, base ? 'latin1' : 'utf8')
      .toString('hex')
      .toUpperCase()
      .replace(/../g, '%$&'),
  );
  const url = URL.canParse(escaped, base?.url.href) ? new URL(escaped, base?.url) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw base
      ? failure(
          'bad_redirect',
          `${base.url.host} pointed to an address that is not http or https.`,
          'Use another source.',
        )
      : failure(
          'invalid_url',
          'That is not an http, https, s3:// or hf:// address.',
          'Give a whole URL, such as https://example.com/data.zip.',
        );
  }
  if (base?.url.protocol === 'https:' && url.protocol === 'http:') {
    throw failure(
      'insecure_redirect',
      `${base.url.host} pointed from https to plain http, at ${url.host}.`,
      'Use an address that stays on https.',
    );
  }
  return { url, path: url.pathname + (/^[^?#]*(\?[^#]*)/.exec(escaped)?.[1] ?? url.search) };
}
