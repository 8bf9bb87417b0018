import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { program } from './programs.js';

export interface Server {
  url: string;
  pid: number;
  stop(): Promise<void>;
}

/** What a process needs to use the tests' MinIO, and to look nowhere else for credentials. */
export const AWS_ENV = {
  AWS_ACCESS_KEY_ID: 'longhaul-test',
  AWS_SECRET_ACCESS_KEY: 'longhaul-test-secret',
  AWS_REGION: 'us-east-1',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
};

async function sparePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Neither program can be told to pick a port, and another may take a spare one first. */
async function serve(start: (port: number) => ChildProcess, ready: RegExp): Promise<Server> {
  let output = '';
  for (let tries = 0; tries < 3; tries++) {
    const port = await sparePort();
    const child = start(port);
    const exited = once(child, 'exit');
    const kill = () => child.kill();
    process.once('exit', kill);
    output = '';
    for (const stream of [child.stdout!, child.stderr!])
      stream.on('data', (text) => (output = (output + text).slice(-10_000)));
    while (child.exitCode === null && child.signalCode === null && !ready.test(output))
      await sleep(20);
    const stop = async () => void (kill(), process.off('exit', kill), await exited);
    if (ready.test(output)) return { url: `http://127.0.0.1:${port}`, pid: child.pid!, stop };
    await stop();
  }
  throw new Error(`The server did not start:\n${output}`);
}

/** Serves `<directory>/www`; under `/slow/`, at `rate` a connection. `<directory>/access.log` has the bytes sent. */
export function startNginx(directory: string, rate = '10m'): Promise<Server> {
  const www = join(directory, 'www');
  mkdirSync(www, { recursive: true });
  return serve((port) => {
    const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (kind) => `${kind}_temp_path temp;`,
    );
    const config = `
      daemon off; pid nginx.pid; error_log stderr notice;
      ${process.getuid?.() === 0 ? 'user root;' : ''}
      events {}
      http {
        ${temporary.join(' ')}
        log_format bytes '$body_bytes_sent';
        access_log access.log bytes;
        sendfile on;
        limit_conn_zone $binary_remote_addr zone=clients:1m;
        server {
          listen 127.0.0.1:${port};
          root ${www};
          location /slow/ { alias ${www}/; limit_rate ${rate}; }
          location /two/ { alias ${www}/; limit_rate ${rate}; limit_conn clients 2; }
        }
      }`;
    writeFileSync(join(directory, 'nginx.conf'), config);
    return spawn(program('nginx'), ['-p', directory, '-c', 'nginx.conf', '-e', 'stderr']);
  }, /start worker process/);
}

export async function startMinio(
  directory: string,
  buckets: string[],
): Promise<Server & { client: S3Client }> {
  Object.assign(process.env, AWS_ENV);
  const env = {
    HOME: directory,
    MINIO_ROOT_USER: AWS_ENV.AWS_ACCESS_KEY_ID,
    MINIO_ROOT_PASSWORD: AWS_ENV.AWS_SECRET_ACCESS_KEY,
    MINIO_UPDATE: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    MINIO_BROWSER: 'off',
  };
  const server = await serve(
    (port) =>
      spawn(
        program('minio'),
        ['server', '--address', `127.0.0.1:${port}`, join(directory, 'minio')],
        { env },
      ),
    /API: http/,
  );
  const client = new S3Client({
    endpoint: server.url,
    forcePathStyle: true,
    maxAttempts: 8,
    requestChecksumCalculation: 'WHEN_REQUIRED',
  });
  for (const Bucket of buckets) await client.send(new CreateBucketCommand({ Bucket }));
  return { ...server, client };
}
