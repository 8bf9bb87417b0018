export { runTool } from './testing/run-tool.js';

export type { Moment, RunOptions, ScriptedAnswer, ToolRun } from './testing/run-tool.js';
