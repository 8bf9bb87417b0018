import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import { decoded } from '../../../../src/base/net/url-text.js';

const EXTENSION = /\.(?!\d+$)[a-z\d]{1,12}$/i;
const SCRIPT = /\.(php\d?|as[hp]x?|jsp|cgi|cfm|do|action)$/i;
const PAGE = /\.[sx]?html?$/i;
/** A hash or a UUID, as a CDN names its copy. */
const OPAQUE = /^[\da-f-]{32,}(\.|$)/i;
const SIGN_IN = /\b(log[-_]?[io]n|sign[-_]?in|sso|saml2?|o?auth2?|authorize)\b/i;
/** The text between semicolons that are outside quotes. A quote need not be closed. */
const PART = /(?:"(?:\\.|[^"\\])*"?|[^";])+/gs;
/** RFC 2047: `=?charset?B?base64?=` or `=?charset?Q?quoted-printable?=`. */
const ENCODED_WORD = /^=\?([^?]+)\?([bq])\?([^?]*)\?=$/i;

function nameIn(url: URL): string {
  return decoded(url.pathname.split('/').findLast(Boolean) ?? '');
}

/** How much a name says about the content: 0 for nothing, 2 if it has a file's extension. */
function rank(name: string): number {
  if (!name || SCRIPT.test(name) || OPAQUE.test(name)) return 0;
  return EXTENSION.test(name) ? 2 : 1;
}

/** The name at the end of the redirects, as in a browser, unless the one asked for says more. */
export function bestName(asked: URL, reached: URL): string {
  const [first, last] = [nameIn(asked), nameIn(reached)];
  return (rank(last) === 2 || rank(last) > rank(first) ? last : first) || asked.hostname;
}

/** Whether a web page is unlikely to be what was meant. `name` is the caller's for the file. */
export function expectsFile(asked: URL, reached: URL, name = ''): boolean {
  const isSignIn = (url: URL): boolean => SIGN_IN.test(url.hostname + url.pathname);
  if (isSignIn(reached) && !isSignIn(asked)) return true;
  const meant = EXTENSION.test(name) ? name : nameIn(asked);
  return EXTENSION.test(meant) && !SCRIPT.test(meant) && !PAGE.test(meant);
}

/** The name that Chrome takes from `Content-Disposition`. It is not yet safe to use as a path. */
export function suggestedName(headers: IncomingHttpHeaders): string | undefined {
  // Node joins a repeated header with commas.
  const [header = ''] = (headers['content-disposition'] ?? '').split(/, (?:attachment|inline);/i);
  const parts = (header.match(PART) ?? []).map(trimmed).filter(Boolean);
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(parts[0] ?? '')) parts.shift();
  let plain: string | undefined;
  let extended: string | undefined;
  for (const part of parts) {
    const [, key, value] = /^([^="]+)=[ \t]*(.+)$/s.exec(part) ?? [];
    // Chrome reads no further than a malformed parameter.
    if (!key || !value) break;
    if (/^filename\s*$/i.test(key)) plain ||= plainName(unquoted(value));
    if (/^filename\*\s*$/i.test(key)) extended ||= extendedName(value);
  }
  return extended || plain || undefined;
}

/** Not `trim`, which would also take the byte A0 from the end of raw UTF-8. */
function trimmed(text: string): string {
  return /[^ \t](?:.*[^ \t])?/s.exec(text)?.[0] ?? '';
}

function unquoted(value: string): string {
  return /^".*"$/s.test(value)
    ? value.slice(1, -1).replace(/\\(.)/gs, '$1')
    : value.replace(/^"/, '');
}

/** Each word has its own encoding, and one that cannot be decoded spoils the name. */
function plainName(value: string): string | undefined {
  const words = (value.match(/[^ \t]+[ \t]*/g) ?? []).map((spaced) => {
    const word = trimmed(spaced);
    const [, charset, kind, data = ''] = ENCODED_WORD.exec(word) ?? [];
    if (!charset) return bareWord(word)?.concat(' '.repeat(spaced.length - word.length));
    if (kind === 'b' || kind === 'B') return textOf(Buffer.from(data, 'base64'), charset);
    return textOf(unescaped(data.replaceAll('_', ' '), /=([\da-f]{2})/gi), charset);
  });
  return words.includes(undefined) ? undefined : words.join('');
}

function bareWord(word: string): string | undefined {
  if (/^[ -~]*$/.test(word)) return textOf(unescaped(word), 'utf-8');
  // Many servers send raw UTF-8, which Node has read as Latin-1.
  const bytes = Buffer.from(word, 'latin1');
  return bytes.toString('latin1') === word && isUtf8(bytes) ? bytes.toString() : word;
}

/** RFC 8187: `charset'language'percent-encoded`. */
function extendedName(value: string): string | undefined {
  const [, charset, data] = /^([^'"]+)'[^'"]*'([ !#-&(-~]+)$/.exec(value) ?? [];
  return charset && data && textOf(unescaped(data), charset)?.normalize();
}

function unescaped(text: string, escape = /%([\da-f]{2})/gi): Buffer {
  const byte = (_: string, hex: string): string => String.fromCharCode(parseInt(hex, 16));
  return Buffer.from(text.replace(escape, byte), 'latin1');
}

function textOf(bytes: Buffer, charset: string): string | undefined {
  try {
    return new TextDecoder(charset, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
