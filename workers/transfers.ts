import { parseTransferSettings, type TransferOptions } from '../src/files/transfer-settings.js';
import type { Tool } from '../src/index.js';
import { downloadTool } from './tools/download.js';
import { uploadTool } from './tools/upload.js';

export type { TransferOptions };

/** The built-in tools that move files. Options are named like the settings; throws on a wrong one. */
export function transferTools(options: TransferOptions = {}): Tool[] {
  const settings = parseTransferSettings(options);
  return [downloadTool(settings), uploadTool(settings)];
}
