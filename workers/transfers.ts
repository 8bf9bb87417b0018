import type { Tool } from '../src/index.js';
import { builtIn, withClose, withNote } from '../src/tool/define-tool.js';
import { batchTool } from './transfer/sets/batch-tool.js';
import { copyTool } from './transfer/tools/copy.js';
import { downloadTool } from './transfer/tools/download.js';
import { Connections } from './transfer/places/connections.js';
import { describeRemotes, loadRemotes } from './transfer/places/remotes.js';
import {
  parseTransferSettings,
  type TransferOptions,
  type TransferSettings,
} from './transfer/settings.js';
import { uploadTool } from './transfer/tools/upload.js';

export type { TransferOptions };

/** The built-in tools that move files. Options are named like the settings; throws on a wrong one. */
export function transferTools(options: TransferOptions = {}): Tool[] {
  const settings = parseTransferSettings(options);
  loadRemotes(settings);
  const connections = new Connections(settings);
  const tools = [
    downloadTool(connections),
    uploadTool(connections),
    copyTool(connections),
    batchTool(connections),
  ];
  return tools.map((tool) =>
    builtIn(withClose(configured(tool, settings), () => connections.close())),
  );
}

/** Each tool has its own limits, so a parent never takes the room that its children need. */
function configured(tool: Tool, settings: TransferSettings): Tool {
  const { transferTimeout: timeout, transferRetention: retention } = settings;
  const {
    scopes = tool.scopes,
    maxRunning = tool.maxRunning,
    transferRateLimit: rateLimit,
  } = settings;
  return withNote({ ...tool, timeout, retention, scopes, maxRunning, rateLimit }, (owner) =>
    describeRemotes(owner, settings),
  );
}
