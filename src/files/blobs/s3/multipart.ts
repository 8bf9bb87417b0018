import { digest } from '../../../base/id.js';
import { type Body, bodyOf, type S3Client } from './client.js';
import { call } from './objects.js';
import { unlessAbsent } from './protocol.js';

/** A part publishes nothing, so it is always safe to send again. */
const PART_TRIES = 3;

export interface Part {
  etag: string;
  size: number;
}

/**
 * A multipart upload, which attempts continue in turn. A worker that wakes can still replace a
 * part while the upload is open. Its ETag then differs, which `fingerprint` shows to the next
 * attempt, and which S3 notices when the upload is completed.
 */
export class Multipart {
  /** By number, the parts that the object is to be made of. */
  readonly parts = new Map<number, Part>();

  constructor(
    private readonly client: S3Client,
    readonly key: string,
    readonly id: string,
  ) {}

  /** It takes no signal: if the reply with the upload's id were lost, no one could abort it. */
  static async begin(
    client: S3Client,
    key: string,
    headers?: Record<string, string>,
  ): Promise<Multipart> {
    const request = { method: 'POST', key, query: { uploads: '' }, headers };
    const reply = await client.document(request, 'InitiateMultipartUploadResult');
    return new Multipart(client, key, reply.get('UploadId') ?? '');
  }

  /** The open uploads to exactly this key. MinIO lists none for a shorter prefix. */
  static async allTo(client: S3Client, key: string): Promise<Multipart[]> {
    const request = { method: 'GET', query: { uploads: '', prefix: key } };
    return (await client.document(request, 'ListMultipartUploadsResult'))
      .all('Upload')
      .filter((upload) => upload.get('Key') === key)
      .map((upload) => new Multipart(client, key, upload.get('UploadId') ?? ''));
  }

  /** The parts that S3 has. `undefined` if the upload is over. */
  async list(signal?: AbortSignal): Promise<Map<number, Part> | undefined> {
    const parts = new Map<number, Part>();
    let marker: string | undefined;
    do {
      const query = { uploadId: this.id, 'max-parts': '1000', 'part-number-marker': marker };
      const request = { method: 'GET', key: this.key, query, signal };
      const page = await unlessAbsent(this.client.document(request, 'ListPartsResult'));
      if (!page) return undefined;
      for (const part of page.all('Part')) {
        const [etag = '', size] = [part.get('ETag'), Number(part.get('Size'))];
        parts.set(Number(part.get('PartNumber')), { etag, size });
      }
      marker = page.get('IsTruncated') === 'true' ? page.get('NextPartNumberMarker') : undefined;
    } while (marker);
    return parts;
  }

  async send(number: number, body: Body, signal?: AbortSignal): Promise<void> {
    const tries = body.md5 === null ? 1 : PART_TRIES;
    const { etag = '' } = await call(this.client, { ...this.#part(number), body, signal, tries });
    this.parts.set(number, { etag, size: body.size });
  }

  /** Has S3 fill a part from the object and the range that `headers` name. */
  async copy(
    number: number,
    size: number,
    headers: Record<string, string>,
    signal: AbortSignal,
  ): Promise<void> {
    const request = { ...this.#part(number), headers, signal, tries: PART_TRIES };
    const reply = await this.client.document(request, 'CopyPartResult');
    this.parts.set(number, { etag: reply.get('ETag') ?? '', size });
  }

  /** A digest of the parts' ETags, up to the part `last`. */
  fingerprint(last = Infinity): string {
    const parts = this.#inOrder().filter(([number]) => number <= last);
    return digest(...parts.map(([number, { etag }]) => `${number} ${etag.replaceAll('"', '')}`));
  }

  /** Returns the object's ETag. */
  async complete(
    headers?: Record<string, string>,
    signal?: AbortSignal,
  ): Promise<string | undefined> {
    const parts = this.#inOrder().map(([number, { etag }]) => {
      const text = etag.replace(/[<&]/g, (mark) => `&#${mark.charCodeAt(0)};`);
      return `<Part><PartNumber>${number}</PartNumber><ETag>${text}</ETag></Part>`;
    });
    const xml = `<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`;
    const request = {
      method: 'POST',
      key: this.key,
      query: { uploadId: this.id },
      headers,
      signal,
    };
    const body = bodyOf(Buffer.from(xml));
    const reply = await this.client.document({ ...request, body }, 'CompleteMultipartUploadResult');
    return reply.get('ETag');
  }

  async abort(): Promise<void> {
    const request = { method: 'DELETE', key: this.key, query: { uploadId: this.id } };
    await unlessAbsent(call(this.client, request));
  }

  #part(number: number): { method: string; key: string; query: Record<string, string> } {
    return { method: 'PUT', key: this.key, query: { partNumber: `${number}`, uploadId: this.id } };
  }

  #inOrder(): [number, Part][] {
    return [...this.parts].toSorted(([a], [b]) => a - b);
  }
}
