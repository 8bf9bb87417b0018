import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Readable } from 'node:stream';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment, StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ignore } from '../../src/base/errors.js';
import { withTimeout } from '../../src/base/timeout.js';
import { HAS_GROUPS, ProcessGroup } from '../../src/worker/process-group.js';
import type { Address } from './address.js';
import { Lines, MAX_MESSAGE, readMessage } from './messages.js';

type Launch = Address & { type: 'stdio' };

/** How long a server has to exit: once its input has ended, and again after SIGTERM. */
const EXIT_TIMEOUT = 1000;

/** `onOutput` gets all that the server prints, apart from its messages. */
export function stdioTransport(address: Launch, onOutput: (text: string) => void): Transport {
  if (!existsSync(address.cwd)) throw new Error(`there is no directory ${address.cwd}`);
  // Should the server be Longhaul itself, it must not find this setting in a .env and recur.
  const env = { ...getDefaultEnvironment(), ...address.env, LONGHAUL_WRAP: '' };
  const launch = { ...address, env };
  if (HAS_GROUPS) return new ServerProcess(launch, onOutput);
  // Windows has no process groups, and the SDK knows how to start its .cmd files.
  const transport = new StdioClientTransport({
    ...launch,
    stderr: 'pipe',
    maxBufferSize: MAX_MESSAGE,
  });
  (transport.stderr as Readable).setEncoding('utf8').on('data', onOutput);
  return transport;
}

/** A server in a process group of its own, since `npx` and `sh -c` do not pass a signal on. */
class ServerProcess implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  #child?: ChildProcessWithoutNullStreams;
  #outputEnded: Promise<unknown> = Promise.resolve();
  #group?: ProcessGroup;
  #closing?: Promise<void>;
  #callId?: unknown;

  constructor(
    private readonly launch: Launch,
    private readonly onOutput: (text: string) => void,
  ) {}

  /** The SDK knows a stdio transport by `pid` and `stderr`. */
  get pid(): number | undefined {
    return this.#child?.pid;
  }

  get stderr(): Readable | undefined {
    return this.#child?.stderr;
  }

  async start(): Promise<void> {
    const { command, args, cwd, env } = this.launch;
    const child = (this.#child = spawn(command, args, { cwd, env, detached: true }));
    this.#group = new ProcessGroup(child);
    this.#outputEnded = once(child, 'close').catch(ignore);
    await once(child, 'spawn');

    const lines = new Lines();
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      try {
        for (const line of lines.push(text)) this.#receive(line);
      } catch (error) {
        child.stdout.destroy(error as Error);
      }
    });
    child.stderr.setEncoding('utf8').on('data', this.onOutput);
    for (const stream of child.stdio) stream?.on('error', ignore);
    // Either may come alone: what the server has started can keep its output open.
    child.on('exit', () => void this.close());
    child.stdout.on('close', () => void this.close());
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if ('id' in message && 'method' in message && message.method === 'tools/call')
      this.#callId = message.id;
    this.#child?.stdin.write(`${JSON.stringify(message)}\n`);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#end());
  }

  #receive(line: string): void {
    const message = readMessage(line, this.#callId);
    if (message) this.onmessage?.(message);
    else this.onOutput(line);
  }

  async #end(): Promise<void> {
    this.#child?.stdin?.end();
    await withTimeout(EXIT_TIMEOUT, this.#outputEnded);
    await this.#group?.end(EXIT_TIMEOUT);
    for (const stream of this.#child?.stdio ?? []) stream?.destroy();
    this.onclose?.();
  }
}
