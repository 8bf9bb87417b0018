// What a server says about why it refused a request. An error's text can quote the request,
// signature and all, so only single words of a known form are taken from it.
import type { Reply, ReplyHead } from '../../../../src/base/net/http-client.js';
import { isTransientCode } from '../../../../src/files/blobs/s3/protocol.js';
import { ToolError } from '../../../../src/index.js';
import { statusFailure, TransientError } from '../../failures.js';

const MAX_DOCUMENT = 16 * 1024;
const DOCUMENT_TIMEOUT = 2000;

/** From the XML with which S3, Google Cloud Storage and Azure Blob Storage report an error. */
export interface ErrorDocument {
  code?: string;
  /** The header that was missing or wrong. */
  header?: string;
}

/** Closes the reply. A body that is cut or slow is no error, since the status stands without it. */
export async function readErrorDocument(reply: Reply): Promise<ErrorDocument> {
  let text = '';
  const timer = setTimeout(() => reply.close(), DOCUMENT_TIMEOUT);
  try {
    if (reply.status >= 400 && reply.headers['content-type']?.includes('xml')) {
      for await (const chunk of reply.body()) {
        text += chunk.toString('latin1');
        if (text.length >= MAX_DOCUMENT) break;
      }
    }
  } catch {
    // What has arrived may still hold the code.
  } finally {
    clearTimeout(timer);
    reply.close();
  }
  return {
    code: /<Code>([a-z][a-z\d.]{0,63})<\/Code>/i.exec(text)?.[1],
    header: /<(?:HeaderName|Header|HeadersNotSigned)>([a-z][a-z\d-]{0,63})</i.exec(text)?.[1],
  };
}

/** Like `statusFailure`, but it also names what the server wanted. */
export function refusal(reply: ReplyHead & ErrorDocument, advice = ''): Error {
  const { status, headers, host, code } = reply;
  const error = statusFailure(status, headers, host);
  const message = [error.message, ...detailsOf(reply), advice].join(' ').trim();
  if (error instanceof TransientError)
    return new TransientError(error.kind, message, error.retryAfter);
  if (code && isTransientCode(code)) return new TransientError('server_error', message);
  const { kind, nextStep } = error.diagnostics;
  return new ToolError(message, { kind: code === 'EntityTooLarge' ? 'too_large' : kind, nextStep });
}

function detailsOf({ status, headers, code, header }: ReplyHead & ErrorDocument): string[] {
  const said = (name: string, form: RegExp): string | undefined =>
    form.exec(String(headers[name] ?? ''))?.[0];
  const scheme = status === 401 && said('www-authenticate', /^(Basic|Bearer|Digest|Negotiate)\b/i);
  const methods = status === 405 && said('allow', /^[A-Z]{3,9}(, ?[A-Z]{3,9}){0,15}$/);
  const size = status === 413 && said('tus-max-size', /^\d{1,19}$/);
  const types = status === 415 && said('accept', /^[\w.+*/, -]{3,200}$/);
  return [
    code && `Its error code is ${code}.`,
    header && `It names the header ${header}.`,
    scheme && `It wants ${scheme} authentication.`,
    methods && `It allows ${methods}.`,
    size && `It takes at most ${size} bytes.`,
    types && `It accepts ${types}.`,
  ].filter((detail) => typeof detail === 'string');
}
