import type { IHasher } from 'hash-wasm';
import { type Checksum, CRC_POLYNOMIALS, createHasher, type Hasher } from '../../checksum.js';

const MiB = 1024 * 1024;
/** What one worker may hash the slow way: about a quarter of a core's work, after a first burst. */
const BURST = 64 * MiB;
const BYTES_PER_MS = (48 * MiB) / 1000;
let allowance = { bytes: BURST, at: 0 };

function afford(bytes: number): boolean {
  const at = performance.now();
  const left = Math.min(BURST, allowance.bytes + (at - allowance.at) * BYTES_PER_MS);
  allowance = { bytes: left >= bytes ? left - bytes : left, at };
  return left >= bytes;
}

/**
 * The hashes of a multipart upload. Its parts cannot be read back, so a later attempt needs either
 * the hashes' state or the source's bytes again. Node's own hashes cannot be saved, and those that
 * can are eight times slower. So both run, and the slow ones are dropped if the bytes come faster
 * than those can follow, which is when the source is cheap to read again.
 */
export class PartHash {
  private constructor(
    private readonly algorithms: string[],
    private readonly fast: Hasher[] | undefined,
    private savable: IHasher[] | undefined,
  ) {}

  /** With `resumable` false, it saves nothing. */
  static async start(
    algorithms: string[],
    size: number | undefined,
    resumable: boolean,
  ): Promise<PartHash> {
    const fast = await Promise.all(algorithms.map((name) => createHasher(name, size)));
    return new PartHash(
      algorithms,
      fast,
      resumable ? await savableHashers(algorithms, size) : undefined,
    );
  }

  /** `undefined` if the state is of other hashes, or of another version of their library. */
  static async resume(algorithms: string[], state: string[]): Promise<PartHash | undefined> {
    const hashers = await savableHashers(algorithms);
    try {
      for (const [at, hasher] of hashers.entries()) hasher.load(Buffer.from(state[at]!, 'base64'));
      return new PartHash(algorithms, undefined, hashers);
    } catch {
      return undefined;
    }
  }

  update(bytes: Uint8Array): void {
    if (this.fast && this.savable && !afford(bytes.length)) this.savable = undefined;
    for (const hasher of [...(this.fast ?? []), ...(this.savable ?? [])]) hasher.update(bytes);
  }

  save(): string[] | undefined {
    return this.savable?.map((hasher) => Buffer.from(hasher.save()).toString('base64'));
  }

  digest(): Checksum[] {
    const hashers: Hasher[] = this.fast ?? this.savable!;
    return hashers.map((hasher, at) => `${this.algorithms[at]}:${hasher.digest('hex')}`);
  }
}

async function savableHashers(algorithms: string[], size?: number): Promise<IHasher[]> {
  const wasm = await import('hash-wasm');
  const create = async (name: string): Promise<IHasher> => {
    if (name === 'git') return (await wasm.createSHA1()).update(`blob ${size}\0`);
    if (name.startsWith('crc')) return wasm.createCRC32(CRC_POLYNOMIALS[name]);
    return wasm[`create${name.toUpperCase()}` as 'createSHA256']();
  };
  return Promise.all(algorithms.map(create));
}
