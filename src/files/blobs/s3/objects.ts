// The calls on whole objects that the file store and the transfers share.
import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import type { S3Client, S3Request } from './client.js';
import { statusOf, unlessAbsent } from './protocol.js';

export interface ListedObject {
  key: string;
  size: number;
  etag?: string;
  modifiedAt: number;
}

/** Where a listing goes on. */
export interface Marker {
  token?: string;
  after?: string;
}

/** For a request whose reply has no body that matters. */
export async function call(client: S3Client, request: S3Request): Promise<IncomingHttpHeaders> {
  const reply = await client.send(request);
  reply.close();
  return reply.headers;
}

export function headObject(
  client: S3Client,
  key: string,
  signal?: AbortSignal,
): Promise<IncomingHttpHeaders | undefined> {
  const head = (): Promise<IncomingHttpHeaders> => call(client, { method: 'HEAD', key, signal });
  // Only the reply to a GET has a document that says what is wrong, such as an expired token.
  async function explained(error: unknown): Promise<IncomingHttpHeaders> {
    if (statusOf(error) !== 400) throw error;
    await call(client, { method: 'GET', key, signal });
    return head();
  }
  return unlessAbsent(head().catch(explained));
}

export async function deleteObject(
  client: S3Client,
  key: string,
  headers?: S3Request['headers'],
): Promise<void> {
  await unlessAbsent(call(client, { method: 'DELETE', key, headers }));
}

/** Every page of a listing. One that cannot be followed to its end is an error. */
export async function* listObjects(
  client: S3Client,
  prefix: string,
  { from = {}, signal }: { from?: Marker; signal?: AbortSignal } = {},
): AsyncGenerator<{ objects: ListedObject[]; next?: Marker }> {
  const seen = new Set<string>();
  for (let marker: Marker | undefined = from; marker;) {
    const { token, after }: Marker = marker;
    // A server that knows only the first version of this call goes by `marker`.
    const query = { 'list-type': '2', 'encoding-type': 'url', prefix };
    const rest = { 'continuation-token': token, 'start-after': after, marker: after };
    const request = { method: 'GET', query: { ...query, ...rest }, signal };
    const page = await client.document(request, 'ListBucketResult');
    const decode = (text = ''): string =>
      page.get('EncodingType') === 'url' ? unescape(text.replaceAll('+', ' ')) : text;
    const objects = page.all('Contents').map((object) => ({
      key: decode(object.get('Key')),
      size: Number(object.get('Size') ?? 0),
      etag: object.get('ETag'),
      modifiedAt: Date.parse(object.get('LastModified') ?? ''),
    }));

    const nextToken = page.get('NextContinuationToken');
    const place: string | undefined =
      nextToken || decode(page.get('NextMarker')) || objects.at(-1)?.key;
    const truncated = page.get('IsTruncated')?.trim().toLowerCase();
    const more = truncated ? truncated === 'true' : Boolean(nextToken ?? page.get('NextMarker'));
    const repeats = objects.some(({ key }) => key === after || !key.startsWith(prefix));
    if (repeats || (more && (!place || seen.has(place)))) throw client.error('BrokenListing', 200);
    if (place) seen.add(place);
    marker = more ? { [nextToken ? 'token' : 'after']: place } : undefined;
    yield { objects, next: marker };
  }
}
