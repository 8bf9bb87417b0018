import type { IncomingMessage, ServerResponse } from 'node:http';
import { watched } from '../../base/net/watchdog.js';
import { removeFile } from '../../files/draft.js';
import { refusalError } from '../../files/file-errors.js';
import type { FileService } from '../../files/file-service.js';
import { AbortReason, isToolError, ToolError } from '../../tool/errors.js';
import { Busy, Conflict, IncomingUpload } from './incoming.js';
import { refuse } from './serve.js';

const TUS_VERSION = '1.0.0';
/** It is kept in Redis for as long as the file. */
const MAX_METADATA = 4096;

const STATUS_OF_KIND: Record<string, number> = {
  not_found: 404,
  too_large: 413,
  quota_exceeded: 413,
  disk_full: 507,
};

interface UploadRequest {
  files: FileService;
  file: string;
  request: IncomingMessage;
  response: ServerResponse;
}

/** A `create_upload` URL takes one PUT. It is also a tus 1.0 endpoint, and that endpoint's one upload. */
const METHODS: Record<string, ((upload: UploadRequest) => Promise<void> | void) | undefined> = {
  async PUT({ files, file, request, response }) {
    if (request.headers['content-range'])
      return refuse(response, 400, 'PUT takes the whole file. Use tus to resume.');
    const incoming = await IncomingUpload.take(files, file);
    const length = numberIn(request, 'content-length');
    if (length !== undefined) await incoming.declare(length);
    await incoming.whole(bodyOf({ files, request }));
    const { name, size, sha256 } = (await files.records.find(file)) ?? {};
    response.writeHead(201, { 'Content-Type': 'application/json' });
    response.end(`${JSON.stringify({ file, name, size, sha256 })}\n`);
  },

  OPTIONS({ files, response }) {
    response.setHeader('Tus-Version', TUS_VERSION);
    response.setHeader('Tus-Extension', 'creation,creation-defer-length,termination');
    response.writeHead(204, { 'Tus-Max-Size': files.settings.maxFileSize }).end();
  },

  async POST({ files, file, request, response }) {
    const length = numberIn(request, 'upload-length');
    if (length === undefined && request.headers['upload-defer-length'] !== '1') {
      return refuse(
        response,
        400,
        'A tus upload begins with Upload-Length or Upload-Defer-Length.',
      );
    }
    const metadata = request.headers['upload-metadata']?.toString();
    if (metadata && metadata.length > MAX_METADATA)
      return refuse(response, 400, `Upload-Metadata may have at most ${MAX_METADATA} bytes.`);
    const incoming = await IncomingUpload.take(files, file, { metadata });
    if (length !== undefined) await incoming.declare(length);
    if (length === 0) await incoming.whole(bodyOf({ files, request }));
    response.writeHead(201, { Location: incoming.url }).end();
  },

  async HEAD({ files, file, response }) {
    const upload = await files.records.upload(file);
    if (!upload) throw refusalError({ refused: 'not_found' });
    const { offset, length } = upload.finished
      ? { offset: upload.finished.size, length: upload.finished.size }
      : { length: upload.options.size, ...upload.progress };
    // An upload that looks complete must have a file, so its length is left for a PATCH to repeat.
    const known = length !== undefined && (offset < length || upload.finished);
    response.setHeader('Upload-Offset', offset);
    if (upload.metadata) response.setHeader('Upload-Metadata', upload.metadata);
    response
      .writeHead(200, known ? { 'Upload-Length': length } : { 'Upload-Defer-Length': 1 })
      .end();
  },

  async PATCH({ files, file, request, response }) {
    if (request.headers['content-type']?.toLowerCase() !== 'application/offset+octet-stream') {
      return refuse(response, 415, 'A PATCH must have the type application/offset+octet-stream.');
    }
    const [at, length] = [numberIn(request, 'upload-offset'), numberIn(request, 'upload-length')];
    if (at === undefined) return refuse(response, 400, 'A PATCH must have an Upload-Offset.');
    const incoming = await IncomingUpload.take(files, file, { at });
    if (length !== undefined) await incoming.declare(length);
    response
      .writeHead(204, { 'Upload-Offset': await incoming.more(bodyOf({ files, request })) })
      .end();
  },

  async DELETE({ files, file, response }) {
    const { store, records } = files;
    const upload = await records.upload(file);
    if (!upload) throw refusalError({ refused: 'not_found' });
    if (upload.finished)
      throw new Conflict('This upload is finished. Its owner can use delete_file.');
    await removeFile({ store, catalog: records.catalog({ owner: upload.owner }) }, file);
    response.writeHead(204).end();
  },
};

export async function receiveFile(
  files: FileService,
  file: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const override = request.method === 'POST' && request.headers['x-http-method-override'];
  const method = String(override || request.method).toUpperCase();
  const handle = METHODS[method];
  response.setHeader('Tus-Resumable', TUS_VERSION);
  if (!handle) {
    response.setHeader('Allow', Object.keys(METHODS).join(', '));
    return refuse(
      response,
      405,
      'This link takes a file, by PUT or tus. list_files gives one that serves it.',
    );
  }
  // An application's body parser has read the bytes, and what is left would make an empty file.
  if (request.readableDidRead) {
    return refuse(response, 415, 'Send the file as "Content-Type: application/octet-stream".');
  }
  if (
    method !== 'PUT' &&
    method !== 'OPTIONS' &&
    request.headers['tus-resumable'] !== TUS_VERSION
  ) {
    response.setHeader('Tus-Version', TUS_VERSION);
    return refuse(response, 412, `Send the file with PUT, or speak tus ${TUS_VERSION}.`);
  }
  try {
    await handle({ files, file, request, response });
  } catch (error) {
    if (error instanceof Busy) return refuse(response, 423, error.message);
    if (error instanceof Conflict) return refuse(response, 409, error.message);
    if (error instanceof AbortReason)
      return refuse(response, 409, 'A later request has taken this upload over.');
    if (!isToolError(error)) throw error;
    const { kind, message, nextStep } = error.diagnostics;
    refuse(response, STATUS_OF_KIND[kind] ?? 400, `${message} ${nextStep}`);
  }
}

/** A refusal half-way leaves the socket open, for the reply that tells of it. */
async function* bodyOf({
  request,
  files,
}: Pick<UploadRequest, 'request' | 'files'>): AsyncGenerator<Uint8Array> {
  const { socket } = request;
  const chunks = request.iterator({ destroyOnReturn: false }) as AsyncIterable<Uint8Array>;
  yield* watched(chunks, files.settings.stallTimeout, () => socket.destroy());
}

function numberIn({ headers }: IncomingMessage, name: string): number | undefined {
  const value = headers[name];
  if (value === undefined || /^\d{1,15}$/.test(String(value)))
    return value === undefined ? value : Number(value);
  throw new ToolError(`The header ${name} is not a number of bytes.`, {
    nextStep: 'Write it in digits.',
  });
}
