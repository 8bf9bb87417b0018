import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  S3Client,
} from '@aws-sdk/client-s3';
import { sha256 } from './origin.js';
import { freePort } from './ports.js';
import { Process } from './process.js';
import { program } from './programs.js';
import { until } from './until.js';

export interface Server {
  url: string;
  process: Process;
}

/** What a process needs to use the tests' MinIO, and to look nowhere else for credentials. */
export const AWS_ENV = {
  AWS_ACCESS_KEY_ID: 'longhaul-test',
  AWS_SECRET_ACCESS_KEY: 'longhaul-test-secret',
  AWS_REGION: 'us-east-1',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
};

export async function serve(start: (port: number) => Process, ready: RegExp): Promise<Server> {
  const port = await freePort();
  const child = start(port);
  const output = () => child.stdout + child.stderr;
  await until(() => ready.test(output()) || !child.alive, `${ready} from a server`);
  if (!child.alive) throw new Error(`The server did not start:\n${output()}`);
  return { url: `http://127.0.0.1:${port}`, process: child };
}

/**
 * Serves `<directory>/www`; under `/slow/`, at `rate` a connection. `/dav/` takes a PUT.
 * `<directory>/access.log` has the bytes sent.
 */
export function startNginx(directory: string, rate = '10m'): Promise<Server> {
  const www = join(directory, 'www');
  mkdirSync(www, { recursive: true });
  return serve((port) => {
    const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (kind) => `${kind}_temp_path temp;`,
    );
    const config = `
      daemon off; pid nginx.pid; error_log stderr notice;
      # One process, so that killing it leaves none behind.
      master_process off;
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
          # A reply's last chunk escapes the limit, so large ones would favour making many requests.
          location /slow/ { alias ${www}/; limit_rate ${rate}; sendfile_max_chunk 256k; }
          location /dav/ { dav_methods PUT; create_full_put_path on; client_max_body_size 0; }
          location /index/ { alias ${www}/; autoindex on; }
          location /private/ { alias ${www}/; autoindex on; auth_basic closed; auth_basic_user_file users; }
          location /gzip/ { alias ${www}/; gzip_static always; }
          location /two/ { alias ${www}/; limit_rate ${rate}; limit_conn clients 2; }
        }
      }`;
    writeFileSync(join(directory, 'nginx.conf'), config);
    return new Process(program('nginx'), ['-p', directory, '-c', 'nginx.conf', '-e', 'stderr']);
  }, /getrlimit/);
}

export async function startMinio(
  directory: string,
  buckets: string[],
  region?: string,
): Promise<Server & { client: S3Client }> {
  Object.assign(process.env, AWS_ENV);
  const env = {
    HOME: directory,
    MINIO_ROOT_USER: AWS_ENV.AWS_ACCESS_KEY_ID,
    MINIO_ROOT_PASSWORD: AWS_ENV.AWS_SECRET_ACCESS_KEY,
    MINIO_SITE_REGION: region,
    MINIO_UPDATE: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    MINIO_BROWSER: 'off',
  };
  const server = await serve(
    (port) =>
      new Process(
        program('minio'),
        ['server', '--address', `127.0.0.1:${port}`, join(directory, 'minio')],
        { env },
      ),
    /API: http/,
  );
  const client = new S3Client({
    region,
    endpoint: server.url,
    forcePathStyle: true,
    maxAttempts: 8,
    requestChecksumCalculation: 'WHEN_REQUIRED',
  });
  for (const Bucket of buckets) await client.send(new CreateBucketCommand({ Bucket }));
  return { ...server, client };
}

/** The hash of each object under a prefix, by its path from there, but not Longhaul's notes. */
export async function hashesInBucket(
  client: S3Client,
  Bucket: string,
  Prefix: string,
): Promise<Record<string, string>> {
  const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket, Prefix }));
  const hashes = Contents.filter(({ Key }) => !Key!.includes('.longhaul-copy/notes/')).map(
    async ({ Key }) => {
      const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
      return [Key!.slice(Prefix.length), sha256(await Body!.transformToByteArray())];
    },
  );
  return Object.fromEntries(await Promise.all(hashes));
}
