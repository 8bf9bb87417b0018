export { createServer, type Server, type ServerOptions } from './front-end/create-server.js';
export { createWorker, type Worker, type WorkerOptions } from './worker/create-worker.js';
export { defineTool, type Tool, type ToolDefinition } from './tool/define-tool.js';
export { RetryLater, ToolError } from './tool/errors.js';
export { rawResult } from './tool/raw-result.js';

export type { Authenticate, Identity } from './front-end/auth/identity.js';
export type { RegisterOptions } from './front-end/embed/options.js';
export type { ToolResult } from './task/result.js';
export type { Outcome } from './task/states.js';
export type {
  Checkpoint,
  CleanupContext,
  PrepareContext,
  ResumableContext,
  ToolContext,
} from './tool/context.js';
export type { AbortReason, ToolErrorOptions } from './tool/errors.js';
export type { ExecOptions, ExecResult } from './tool/exec.js';
export type { ByteRange, Draft, FileContent, Files, StoredFile } from './tool/files.js';
export type { RawResult } from './tool/raw-result.js';
