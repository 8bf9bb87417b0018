import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Blocks } from '../../src/base/net/send-blocks.js';
import { failure } from './failures.js';

/** `algorithm:hex`, in lower case. `git` is the SHA-1 that git gives a blob. */
export type Checksum = string;

const DIGITS: Record<string, number> = {
  sha512: 128,
  sha384: 96,
  sha256: 64,
  sha224: 56,
  sha1: 40,
  md5: 32,
};

/** Takes any case, `sha-256:…`, and bare hex, whose length tells the algorithm. */
export function parseChecksum(text: string): Checksum | undefined {
  const [, named, hex = ''] =
    /^(?:([a-z\d-]+)\s*[:=]\s*)?([\da-f]+)$/.exec(text.trim().toLowerCase()) ?? [];
  const algorithm = Object.keys(DIGITS).find((name) => DIGITS[name] === hex.length);
  return algorithm && (named?.replace('-', '') ?? algorithm) === algorithm
    ? `${algorithm}:${hex}`
    : undefined;
}

export const CHECKSUM = z
  .string()
  .refine(
    parseChecksum,
    'write sha256:, sha512:, sha384:, sha224:, sha1: or md5:, and then the whole hash in hex',
  )
  .overwrite((text) => parseChecksum(text) ?? text)
  .describe('sha256:…, sha512:…, sha1:… or md5:…');

export interface Hasher {
  update(bytes: Uint8Array): unknown;
  digest(encoding: 'hex'): string;
}

/** Only `git` needs the content's size. */
export async function createHasher(algorithm: string, size?: number): Promise<Hasher> {
  if (algorithm === 'git') return createHash('sha1').update(`blob ${size}\0`);
  if (!algorithm.startsWith('crc')) return createHash(algorithm);
  return (await import('hash-wasm')).createCRC32(CRC_POLYNOMIALS[algorithm]);
}

export const CRC_POLYNOMIALS: Record<string, number> = { crc32: 0xedb88320, crc32c: 0x82f63b78 };

export async function checksumsOf(
  content: Blocks,
  algorithms: string[],
  size?: number,
): Promise<Checksum[]> {
  const hashers = await Promise.all(algorithms.map((name) => createHasher(name, size)));
  for await (const block of content) for (const hasher of hashers) hasher.update(block);
  return hashers.map((hasher, at) => `${algorithms[at]}:${hasher.digest('hex')}`);
}

/** The algorithms of these checksums, and SHA-256, which every copy gets. */
export function algorithmsFor(checksums: readonly Checksum[] = []): string[] {
  return [...new Set(['sha256', ...checksums.map(algorithmOf)])];
}

export function algorithmOf(checksum: Checksum): string {
  return checksum.slice(0, checksum.indexOf(':'));
}

/** The SHA-256 among them, as bare hex. */
export function sha256In(checksums: readonly Checksum[] = []): string | undefined {
  return checksums.find((checksum) => algorithmOf(checksum) === 'sha256')?.slice('sha256:'.length);
}

/** Throws unless each of `expected` is among `found`. */
export function verify(expected: readonly Checksum[], found: readonly Checksum[]): void {
  const wrong = expected.find((checksum) => !found.includes(checksum));
  if (!wrong) return;
  const actual = found.find((checksum) => algorithmOf(checksum) === algorithmOf(wrong));
  throw failure(
    'checksum_mismatch',
    `The file's checksum is ${actual}, and not ${wrong}. It was not kept.`,
    'Check the checksum and the source.',
  );
}
