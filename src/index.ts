export { createServer, type Server, type ServerOptions } from './app/create-server.js';
export { createWorker, type Worker, type WorkerOptions } from './app/create-worker.js';
export { defineTool, type Tool, type ToolDefinition } from './tool/define-tool.js';
export { RetryLater, ToolError } from './tool/errors.js';
export { rawResult } from './tool/raw-result.js';

export type { Authenticate, Identity } from './auth/identity.js';
export type { RegisterOptions } from './embed/host.js';
export type { ToolResult } from './task/result.js';
export type { Outcome } from './task/states.js';
export type { Checkpoint, CleanupContext, PrepareContext, ToolContext } from './tool/context.js';
export type { AbortReason, ToolErrorOptions } from './tool/errors.js';
export type { ByteRange, Draft, FileContent, Files, StoredFile } from './tool/files.js';
export type { RawResult } from './tool/raw-result.js';
