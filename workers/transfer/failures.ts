import type { IncomingHttpHeaders } from 'node:http';
import { BlockedAddress } from '../../src/base/net/address-guard.js';
import { bareHost } from '../../src/base/net/host-pattern.js';
import { NetworkError } from '../../src/base/net/http-client.js';
import { TunnelRefused, UnusableProxy } from '../../src/base/net/proxy.js';
import { isCertificateError, isNotTls } from '../../src/base/net/tls-errors.js';
import { retryAfterOf } from '../../src/base/net/retry-after.js';
import { isTransient, S3Error } from '../../src/files/blobs/s3/protocol.js';
import { ToolError } from '../../src/index.js';
import type { ErrorKind } from '../../src/task/error-kinds.js';

/** A failure worth retrying. Clients see its message, so that holds no path, query or header. */
export class TransientError extends Error {
  override readonly name = 'TransientError';

  constructor(
    readonly kind: ErrorKind,
    message: string,
    /** How long the server asks to be left alone, in milliseconds. */
    readonly retryAfter?: number,
    /** Set if the trouble may be the whole host's, and not one file's. */
    readonly host?: string,
  ) {
    super(message);
  }
}

export function failure(kind: ErrorKind, message: string, nextStep: string): ToolError {
  return new ToolError(message, { kind, nextStep });
}

export function inOwnStore(): ToolError {
  return failure(
    'bucket_not_allowed',
    "That address is inside Longhaul's own file store.",
    'Name a stored file by its id, and use another address for anything else.',
  );
}

export function readOnly(remote: string): ToolError {
  const message = `The remote "${remote}" is only for reading.`;
  return failure('not_writable', message, 'Ask the operator to give it "write": true.');
}

export function kindOf(error: unknown): string | undefined {
  return error instanceof ToolError ? error.diagnostics.kind : undefined;
}

/** Makes an error of the network or of S3 a `TransientError` or a `ToolError`. Others stay as they are. */
export function classified(error: unknown): unknown {
  const cause = error instanceof NetworkError ? error.cause : error;
  if (cause instanceof BlockedAddress) {
    return failure(
      'blocked_address',
      `${cause.host} is a loopback, private or reserved address, which transfers may not reach.`,
      `Use a public address, or ask the operator to start the workers with --allow-hosts ${bareHost(cause.host)}.`,
    );
  }
  if (error instanceof UnusableProxy)
    return failure('proxy_refused', error.reason, `Ask the operator: ${error.fix}`);
  if (error instanceof S3Error) return s3Failure(error);
  return error instanceof NetworkError ? networkFailure(error) : error;
}

function networkFailure({ host, code, cause, proxied }: NetworkError): Error {
  const peer = proxied ? `${host} (through the proxy)` : host;
  if (cause instanceof TunnelRefused) {
    if (cause.status === 407 || cause.status >= 500)
      return statusFailure(cause.status, {}, 'The proxy');
    return failure(
      'proxy_refused',
      cause.message,
      `Ask the operator to let workers reach ${peer}.`,
    );
  }
  if (isCertificateError(code)) {
    return failure(
      'bad_certificate',
      `The certificate of ${peer} was not accepted (${code}).`,
      'Check the host name. For a private authority, the operator sets NODE_EXTRA_CA_CERTS.',
    );
  }
  if (isNotTls(code)) {
    const message = `${peer} does not speak TLS here (${code}).`;
    return failure('tls_error', message, 'Check the scheme and the port.');
  }
  if (code.startsWith('HPE_'))
    return new TransientError('bad_reply', `${peer} sent broken HTTP (${code}).`);
  const ofHost = (kind: ErrorKind, text: string): Error => new TransientError(kind, text, 0, host);
  if (code === 'ENOTFOUND') return ofHost('unknown_host', `The host ${peer} was not found.`);
  if (code === 'ESTALLED') return ofHost('stalled', `${peer} was silent for too long.`);
  if (/^E(CONNREFUSED|HOSTUNREACH|NETUNREACH|AI_AGAIN)$/.test(code))
    return ofHost('unreachable', `${peer} could not be reached (${code}).`);
  return new TransientError('connection_lost', `The connection to ${peer} was lost (${code}).`);
}

function s3Failure(error: S3Error): Error {
  const { name, status, by } = error;
  if (isTransient(error) || name === 'NoSuchUpload') {
    const kind = status === 429 ? 'rate_limited' : 'server_error';
    const wait = retryAfter({ 'retry-after': by.retryAfter });
    return new TransientError(kind, `S3 failed for now (${name}).`, wait, by.host);
  }
  if (name === 'InvalidObjectState') {
    return failure(
      'archived',
      'That object is archived, and cannot be read until it is restored.',
      'Have it restored, as with "aws s3api restore-object", and try again. That can take hours.',
    );
  }
  if (name === 'BrokenListing') {
    const message = `${by.host} sent a listing that cannot be followed to its end.`;
    return failure('bad_reply', message, 'Name the files in a "manifest".');
  }
  if (status === 507)
    return failure('disk_full', `${by.host} has no room.`, 'Ask its operator for more space.');
  if (status === 404) {
    const what = name === 'NoSuchBucket' ? 'bucket' : 'such object in the bucket';
    return failure('not_found', `There is no ${what} ${by.bucket}.`, 'Check the address.');
  }
  return failure(
    'forbidden',
    `S3 refused the worker's request to the bucket ${by.bucket} (${name}${by.signed ? '' : '; it has no credentials'}).`,
    "Check the key, then ask the operator to check the worker's AWS credentials and their rights. " +
      'A requester-pays bucket needs a remote with "requesterPays": true.',
  );
}

export function statusFailure(
  status: number,
  headers: IncomingHttpHeaders,
  host: string,
): TransientError | ToolError {
  const message = `${host} answered with status ${status}.`;
  switch (status) {
    case 401:
      return failure('unauthorized', message, 'Pass valid credentials in "headers".');
    case 403:
      return failure(
        'forbidden',
        message,
        'Check the credentials. If the URL is signed, it may have expired: get a new one.',
      );
    case 404:
    case 410:
      return failure('not_found', message, 'Check the URL.');
    case 407:
      return failure(
        'proxy_refused',
        'The proxy wants credentials.',
        'Ask the operator to put them in HTTPS_PROXY and HTTP_PROXY.',
      );
    case 413:
      return failure(
        'too_large',
        message,
        'The destination takes no file this large. Send it elsewhere.',
      );
    case 429:
      return new TransientError('rate_limited', message, retryAfter(headers), host);
  }
  const transient =
    status === 408 || status === 425 || (status >= 500 && status !== 501 && status !== 505);
  const down = status >= 502 && status <= 504 ? host : undefined;
  if (transient) return new TransientError('server_error', message, retryAfter(headers), down);
  return failure(
    'http_error',
    message,
    'Check the URL and the headers against what that server expects.',
  );
}

/** The wait that a reply asks for, in milliseconds. A time is compared with the server's clock. */
export function retryAfter(headers: IncomingHttpHeaders): number | undefined {
  return retryAfterOf(headers) ?? quotaReset(headers, Date.parse(headers.date ?? '') || Date.now());
}

/** The time until every quota that is used up is renewed, from `RateLimit` or its older forms. */
function quotaReset(headers: IncomingHttpHeaders, now: number): number | undefined {
  const field = String(headers.ratelimit ?? '').replace(/"(\\.|[^"\\])*"/g, '');
  const parameter = (text: string, name: string): string | undefined =>
    new RegExp(`(?:^|[;,])\\s*${name}=([\\d.]+)`).exec(text)?.[1];
  const quotas = [
    ...field.split(',').map((item) => [parameter(item, 'r'), parameter(item, 't')]),
    [parameter(field, 'remaining'), parameter(field, 'reset')],
    [headers['ratelimit-remaining'], headers['ratelimit-reset']],
    [headers['x-ratelimit-remaining'], headers['x-ratelimit-reset']],
  ];
  const waits = quotas
    .filter(([remaining]) => Number(remaining ?? 0) === 0)
    .map(([, reset]) => Number(reset))
    // Some servers give a Unix time, in seconds or milliseconds, where others count the seconds.
    .map((reset) => (reset > 1e12 ? reset - now : reset * 1000 - (reset > 1e9 ? now : 0)))
    .filter((wait) => wait > 0);
  return waits.length > 0 ? Math.ceil(Math.max(...waits)) : undefined;
}
