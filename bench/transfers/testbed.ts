import { createHash } from 'node:crypto';
import { mkdir, open, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  deployProcesses,
  type ProcessDeployment,
  type Worker,
} from '../../test/support/deployment.js';
import { AWS_ENV, startMinio, startNginx } from '../../test/support/origin-servers.js';
import { bytes, MiB, type Origin, startOrigin } from '../../test/support/origin.js';
import { type Env, type Process, temporaryDirectory } from '../../test/support/process.js';
import { program } from '../../test/support/programs.js';
import { Wire2025 } from '../../test/support/wire.js';
import { type Cost, costIn, costOfPrograms, run } from './measure.js';

export interface Source {
  name: string;
  path: string;
  size: number;
  sha256: string;
}

/** nginx, MinIO, and a deployment of one front end and one worker, all on this machine. */
export class Testbed {
  readonly #sources = new Map<number, Source>();
  #slowOrigin?: Promise<Origin>;

  private constructor(
    readonly directory: string,
    readonly nginx: string,
    readonly minio: string,
    readonly longhaul: ProcessDeployment,
    readonly client: Wire2025,
  ) {}

  static async start(): Promise<Testbed> {
    const directory = temporaryDirectory();
    const [nginx, minio] = await Promise.all([
      startNginx(directory),
      startMinio(directory, ['bench', 'store']),
    ]);
    await mkdir(join(directory, 'copies'));
    const longhaul = await deployProcesses({
      env: {
        LONGHAUL_TOOLS: '',
        LONGHAUL_S3_ENDPOINT: minio.url,
        LONGHAUL_ALLOW_BUCKETS: 's3://bench',
        LONGHAUL_UPLOAD_ROOT: join(directory, 'www'),
        LONGHAUL_DOWNLOAD_ROOT: join(directory, 'copies'),
      },
    });
    return new Testbed(
      directory,
      nginx.url,
      minio.url,
      longhaul,
      await Wire2025.connect(longhaul.frontEnds[0]!.url),
    );
  }

  get worker(): Worker<Process> {
    return this.longhaul.workers.at(-1)!;
  }

  async replaceWorker(signal: NodeJS.Signals, env: Env = {}): Promise<void> {
    await this.worker.kill(signal);
    await this.longhaul.addWorker(env);
  }

  /** Runs rclone, for which `:s3:` is MinIO. */
  rclone(...args: string[]): Promise<Cost> {
    return costOfPrograms(() =>
      run(program('rclone'), [
        ...args,
        '--config=',
        '--s3-no-check-bucket',
        '--s3-provider=Minio',
        `--s3-endpoint=${this.minio}`,
        `--s3-access-key-id=${AWS_ENV.AWS_ACCESS_KEY_ID}`,
        `--s3-secret-access-key=${AWS_ENV.AWS_SECRET_ACCESS_KEY}`,
      ]),
    );
  }

  s5cmd(...args: string[]): Promise<Cost> {
    const flags = ['--log=error', `--endpoint-url=${this.minio}`];
    return costOfPrograms(() => run(program('s5cmd'), [...flags, ...args], AWS_ENV));
  }

  /** The URL of a server that has nginx's files, and waits before each answer. */
  async slowOrigin(delay: number): Promise<string> {
    this.#slowOrigin ??= startOrigin(async ({ request, response }) => {
      const path = join(this.directory, 'www', request.url!.replace(/\/$/, '/index.html'));
      const [content, { mtime }] = await Promise.all([readFile(path), stat(path), sleep(delay)]);
      const type = path.endsWith('.html') ? 'text/html' : 'application/octet-stream';
      const headers = {
        'content-length': content.length,
        'content-type': type,
        'last-modified': mtime.toUTCString(),
      };
      response.writeHead(200, headers).end(content);
    });
    const origin = await this.#slowOrigin;
    origin.hits.length = 0;
    return origin.url;
  }

  /** A file that nginx serves. Past its first GiB it is a hole, to spare the disk. */
  async source(size: number): Promise<Source> {
    const known = this.#sources.get(size);
    if (known) return known;
    const [name, hash, zeros] = [`${size}.bin`, createHash('sha256'), Buffer.alloc(16 * MiB)];
    const path = join(this.directory, 'www', name);
    const file = await open(path, 'w');
    for (let at = 0; at < size; at += zeros.length) {
      const [length, hole] = [Math.min(zeros.length, size - at), at >= 1024 * MiB];
      const block = hole ? zeros.subarray(0, length) : bytes(length, at);
      hash.update(block);
      if (!hole) await file.write(block);
    }
    await file.truncate(size);
    await file.sync();
    await file.close();
    this.#sources.set(size, { name, path, size, sha256: hash.digest('hex') });
    return this.#sources.get(size)!;
  }

  /** Waits for the task's result, which must have the source's hash. */
  async result(taskId: string, source: Source): Promise<{ file?: string }> {
    const result = await this.client.request('tasks/result', { taskId });
    if (result.structuredContent?.sha256 === source.sha256) return result.structuredContent;
    throw new Error(`The transfer went wrong: ${JSON.stringify(result)}`);
  }

  /** From the tool call to its result. The CPU time is the worker's, the front end's and Redis's. */
  async transfer(tool: string, args: object, source: Source): Promise<Cost> {
    const pids = [this.worker, this.longhaul.frontEnds[0]!, this.longhaul.redis.process].map(
      ({ pid }) => pid,
    );
    let file: string | undefined;
    const cost = await costIn(
      pids,
      async () => ({ file } = await this.result(await this.client.create(tool, args), source)),
    );
    if (file) await this.client.call('delete_file', { file });
    return cost;
  }
}
