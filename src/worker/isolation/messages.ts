import type { StoreOptions } from '../../files/blobs/open-store.js';
import type { FileCatalog } from '../../files/file-catalog.js';
import type { Journal } from '../../task/attempt.js';
import type { ToolContext, ToolLog } from '../../tool/context.js';
import type { AbortReason } from '../../tool/errors.js';
import type { AttemptInput } from '../attempt/attempt.js';
import type { Exit } from '../attempt/ending.js';

/** What a worker does on behalf of an isolated tool, since only the worker can reach Redis. */
export type Services = Journal & FileCatalog;

export interface RunMessage {
  kind: 'run';
  /** The path of the module that exports the tool. */
  module: string;
  tool: string;
  task: AttemptInput;
  keepsMessages: boolean;
  store: StoreOptions;
  timeoutMs: number;
}

/** From a worker to the process of an isolated tool. */
export type WorkerMessage =
  | RunMessage
  | { kind: 'stop'; reason: AbortReason['kind'] }
  | { kind: 'wake' }
  | { kind: 'reply'; id: number; value?: unknown; failure?: string };

/** From that process to its worker. */
export type ToolMessage =
  | { kind: 'request'; id: number; service: keyof Services; args: unknown[] }
  | { kind: 'progress'; args: Parameters<ToolContext['progress']> }
  | { kind: 'log'; level: keyof ToolLog; fields: object; message?: string }
  | { kind: 'message'; level: keyof ToolLog; message: string }
  | { kind: 'output'; text: string; dropped: number }
  | { kind: 'waiting'; waiting: boolean }
  | { kind: 'stopping' }
  | { kind: 'ended'; exit: Exit; reason?: AbortReason['kind'] };

/** Other code in the tool's process may use the channel too, so ours travel in an envelope. */
export interface Envelope {
  longhaul?: ToolMessage;
}
