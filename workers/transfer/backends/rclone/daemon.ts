// One remote's rclone process, which takes requests on a Unix socket in a private folder.
import { spawn } from 'node:child_process';
import { mkdtemp } from 'node:fs/promises';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, ignore, SetupError } from '../../../../src/base/errors.js';
import {
  HttpClient,
  type Reply,
  type Request,
  textOf,
} from '../../../../src/base/net/http-client.js';
import { childEnv } from '../../../../src/worker/child-env.js';
import { makeFolder, removeFolder } from '../../../../src/worker/exec/work-folder.js';
import { HAS_GROUPS, ProcessGroup } from '../../../../src/worker/process-group.js';
import { failure, kindOf, readOnly, TransientError } from '../../failures.js';
import { causeOf } from './causes.js';
import {
  checkInstalled,
  type Configuration,
  configure,
  type RcloneRemote,
  ROOT,
} from './program.js';

/** 108 bytes on Linux and 104 on macOS, with a closing zero. */
const MAX_SOCKET_PATH = 103;
const START_TIMEOUT = 60_000;
const POLL_INTERVAL = 10;
const MAX_REPLY = 500_000_000;
/** A listing, or a move on the server, is silent until it is done. rclone has timeouts of its own. */
const CALL_TIMEOUT = 3_600_000;

/** Stands for the socket in requests. */
const RCLONE = new URL('http://rclone');

const FLAGS = [
  // Only this user can reach the socket, and could as well read a password from the environment.
  '--rc-no-auth',
  '--rc-serve',
  // By default a request is cut after an hour.
  '--rc-server-read-timeout=1y',
  '--rc-server-write-timeout=1y',
  '--rc-job-expire-duration=1s',
  '--rc-job-expire-interval=10s',
  '--low-level-retries=3',
  // Otherwise a move onto a file of the same size and time would keep the old one.
  '--ignore-times',
];

/** A running rclone. `rclone serve webdav` is too slow: it lists every folder of a path to find one file. */
export class Daemon {
  ignoresCase = false;
  readonly #reads: HttpClient;
  readonly #calls: HttpClient;

  private constructor(
    private readonly remote: RcloneRemote,
    readonly configuration: Configuration,
    socket: string,
    stallTimeout: number,
    readonly end: () => Promise<void>,
  ) {
    const sockets = { [RCLONE.origin]: socket };
    this.#reads = new HttpClient({ stallTimeout, sockets });
    this.#calls = new HttpClient({ stallTimeout: CALL_TIMEOUT, sockets });
  }

  /** `onEnd` is called when it ends, for whatever reason. */
  static async start(
    remote: RcloneRemote,
    stallTimeout: number,
    onEnd: () => void,
  ): Promise<Daemon> {
    const configuration = await checkInstalled()
      .then(() => configure(remote))
      .catch((error: unknown) => {
        if (!(error instanceof SetupError)) throw error;
        throw failure('remote_not_ready', error.reason, `Ask the operator: ${error.fix}`);
      });
    const folder = await socketFolder();
    const socket = `${folder}/s`;
    const child = spawn('rclone', ['rcd', `--rc-addr=unix://${socket}`, ...FLAGS], {
      detached: HAS_GROUPS,
      // Its heap is so small that collecting it would take a sixth of its time.
      env: childEnv({ GOGC: '400', ...configuration.env }),
      // Its log may quote a secret.
      stdio: 'ignore',
    });
    const group = new ProcessGroup(child);
    const end = async (): Promise<void> => {
      onEnd();
      await group.end(0);
      await removeFolder(folder);
    };
    let running = true;
    for (const event of ['error', 'exit'])
      child.on(event, () => {
        running = false;
        end().catch(ignore);
      });
    child.unref();
    const deadline = performance.now() + START_TIMEOUT;
    while (!(await isListening(socket))) {
      if (!running || performance.now() > deadline) {
        await end();
        throw new TransientError('connection_lost', 'rclone did not start.');
      }
      await sleep(POLL_INTERVAL);
    }
    return new Daemon(remote, configuration, socket, stallTimeout, end);
  }

  /** Tries once: a server may lock an account after a few wrong passwords. */
  async logIn(): Promise<void> {
    const { Features } = await this.call<{ Features: { CaseInsensitive: boolean } }>('fsinfo', {
      _config: { LowLevelRetries: 1 },
    });
    this.ignoresCase = Features.CaseInsensitive;
    // What rclone has opened would keep that setting. It is opened again now, and not by many files at once.
    await this.post('fscache/clear', {});
    await this.call('fsinfo', {});
  }

  /** One of rclone's `operations`, on the remote. */
  call<T>(
    operation: string,
    input: { remote?: string; [key: string]: unknown },
    signal?: AbortSignal,
  ): Promise<T> {
    if (!/^(fsinfo|stat|list)$/.test(operation)) this.#checkWritable();
    // Without a group, rclone begins new statistics for each call.
    return this.post(`operations/${operation}`, { fs: ROOT, _group: 'all', ...input }, signal);
  }

  async post<T>(
    method: string,
    input: { remote?: string } & Record<string, unknown>,
    signal?: AbortSignal,
  ): Promise<T> {
    const body = Buffer.from(JSON.stringify(input));
    const headers = { 'content-type': 'application/json', 'content-length': String(body.length) };
    const request = { method: 'POST', headers, body: [body], signal };
    return this.resultOf(await this.#send(this.#calls, `/${method}`, request), input.remote);
  }

  /** Writes the files of a `multipart/form-data` body into a folder. */
  async upload(folder: string, request: Omit<Request, 'method'>): Promise<void> {
    this.#checkWritable();
    const path = `/operations/uploadfile?_group=all&fs=${ROOT}&remote=${encodeURIComponent(folder)}`;
    await this.resultOf(
      await this.#send(this.#calls, path, { method: 'POST', ...request }),
      folder,
    );
  }

  /** A GET or a HEAD. */
  fetch(path: string, request: Request): Promise<Reply> {
    return this.#send(this.#reads, `/[${ROOT}]/${encodeURIComponent(path)}`, request);
  }

  /** Throws the cause, if the reply is an error. */
  async resultOf<T>(reply: Reply, path?: string): Promise<T> {
    const text = await textOf(reply, MAX_REPLY).finally(() => reply.close());
    if (text === undefined)
      throw failure('too_many_files', 'A folder has too many files.', 'Name them in a "manifest".');
    const result = (text.startsWith('{') ? JSON.parse(text) : { error: text }) as {
      error?: string;
    };
    if (reply.status === 200) return result as T;
    const error = this.explain(result.error ?? '', path);
    // The next one reads the known hosts and the keys again, and tries them only once.
    const refused = /^(bad_host_key|unauthorized)$/.test(kindOf(error) ?? '');
    if (refused && this.configuration.type !== 'http') await this.end();
    throw error;
  }

  explain(text: string, path?: string): Error {
    return causeOf(text, this.remote.name, this.configuration.secrets, path);
  }

  async #send(client: HttpClient, path: string, request: Request): Promise<Reply> {
    try {
      return await client.send({ url: RCLONE, path }, request);
    } catch (error) {
      // A cleaner of temporary files has removed the socket.
      if (codeOf(error) === 'ENOENT') await this.end();
      throw error;
    }
  }

  #checkWritable(): void {
    if (!this.remote.write) throw readOnly(this.remote.name);
  }
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => (socket.destroy(), resolve(true)));
    socket.on('error', () => resolve(false));
  });
}

async function socketFolder(): Promise<string> {
  const folder = await makeFolder();
  if (Buffer.byteLength(`${folder}/s`) <= MAX_SOCKET_PATH) return folder;
  await removeFolder(folder);
  return mkdtemp('/tmp/longhaul-rclone-');
}
