import { existsSync, readFileSync } from 'node:fs';
import { HttpClient } from '../../../../src/base/net/http-client.js';
import type { Place } from '../../../../workers/transfer/backends/backend.js';
import { Put } from '../../../../workers/transfer/backends/http/put.js';

const client = new HttpClient({ stallTimeout: 60_000 });
export const access = { clientFor: () => client };

export function putAt(url: string): Place {
  const delivered = { value: undefined, save: async () => {} };
  return { backend: new Put(access, url, delivered), path: '' };
}

export function contentAt(path: string) {
  return existsSync(path) ? readFileSync(path) : undefined;
}
