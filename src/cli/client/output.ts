import { isJsonObject, type JsonObject } from '../../base/json.js';
import { manyLines, oneLine } from '../../base/log/terminal-text.js';
import { formatSize } from '../../base/quantity.js';
import { isFileLink } from '../../files/resource-link.js';
import type { ToolResult } from '../../task/result.js';
import { outcomeOf, PROGRESS_META, type WireTask, WORKFLOW_META } from '../../task/wire.js';
import type { StoredFile } from '../../tool/files.js';

const FILE_FIELDS = ['file', 'name', 'path', 'size', 'sha256', 'url', 'expiresAt', 'mediaType'];
const NEWLINE = 10;
const TEXT_TYPE = /^text\/|[/+-](csv|json|jsonl|ndjson|xml|yaml)(;|$)/i;

export function printJson(value: unknown): void {
  // JSON leaves some characters that a terminal acts on unescaped; as escapes they mean the same.
  console.log(manyLines(JSON.stringify(value, null, 2)));
}

/** Columns, padded to their widest cell. The last one runs free. */
export function printTable(rows: string[][]): void {
  const cells = rows.map((row) => row.map(oneLine));
  const width = (column: number): number =>
    cells.reduce((most, row) => Math.max(most, row[column]!.length), 0);
  const widths = cells[0]?.map((_, column) => width(column)) ?? [];
  for (const row of cells) {
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column]!))
        .join('  ')
        .trimEnd(),
    );
  }
}

/** Prints a result, and makes a tool error the command's failure. */
export function printResult(result: ToolResult, json = false): void {
  const { content, structuredContent, isError } = result;
  if (isError) process.exitCode = 1;
  const outcome = isError ? 'tool_error' : 'succeeded';
  if (json) return printJson({ content, structuredContent, isError, outcome });
  const isStructured = !isError && isJsonObject(structuredContent);
  if (isStructured) printFields(structuredContent);
  // Text and links only repeat what is structured.
  const blocks = content.filter((block) =>
    isStructured ? !/^(text|resource_link)$/.test(block.type) : !isFileLink(block),
  );
  for (const block of blocks) {
    const isEmbedded = isJsonObject(block.resource);
    const part = (isEmbedded ? block.resource : block) as JsonObject;
    const text = textOf(part);
    if (isEmbedded && text && !isError && !process.stdout.isTTY) {
      // It may be on its way to a file, so its bytes stay as they are.
      process.stdout.write(text);
      if (block !== blocks.at(-1) && text.at(-1) !== NEWLINE) process.stdout.write('\n');
    } else {
      const line = text?.toString() ?? describe(part, block.type);
      console[isError ? 'error' : 'log'](manyLines(isEmbedded ? line.replace(/\r?\n$/, '') : line));
    }
  }
}

/** Names and values. Further lines of a value are indented, so that none can pass for a field. */
export function printFields(fields: Record<string, unknown>): void {
  printTable(
    Object.entries(fields).flatMap(([name, value]) =>
      linesOf(value).map((line, index) => [index === 0 ? name : '', line]),
    ),
  );
}

function linesOf(value: unknown): string[] {
  if (value === undefined) return [];
  if (typeof value === 'string')
    return value
      .trimEnd()
      .replaceAll('\t', '    ')
      .split(/\r\n?|\n/);
  const files: unknown[] = [value].flat();
  if (files.length === 0 || !files.every(isStoredFile)) return [JSON.stringify(value)];
  return files.flatMap(({ file, name, path = name, size, url }) => [
    `${path} (${formatSize(size)}, file ${file})`,
    url,
  ]);
}

/** An object with further fields is the tool's own, and is printed whole. */
function isStoredFile(value: unknown): value is StoredFile {
  if (!isJsonObject(value)) return false;
  const { file, name, path = name, size, url } = value;
  return (
    [file, name, path, url].every((text) => typeof text === 'string') &&
    typeof size === 'number' &&
    Object.keys(value).every((field) => FILE_FIELDS.includes(field))
  );
}

/** The text of a block or an embedded resource, which may have come as base64. */
function textOf({ text, blob, mimeType }: JsonObject): Buffer | undefined {
  if (typeof text === 'string') return Buffer.from(text);
  const isText = typeof mimeType === 'string' && TEXT_TYPE.test(mimeType);
  return isText && typeof blob === 'string' ? Buffer.from(blob, 'base64') : undefined;
}

function describe({ uri, blob, data = blob, mimeType }: JsonObject, type: string): string {
  if (typeof data !== 'string') return typeof uri === 'string' ? uri : `[${type}]`;
  const facts = [uri, mimeType, formatSize(Buffer.byteLength(data, 'base64'))];
  return `[${type}: ${facts.filter((fact) => typeof fact === 'string').join(', ')}; --json prints it]`;
}

/** Prints what came of a task that has ended, and makes anything but success a failure. */
export function printEnding(task: WireTask, json = false, print = printResult): void {
  if (task.result) return print(task.result, json);
  process.exitCode = 1;
  if (json) printJson(withoutEnvelope(task));
  else console.error(oneLine(task.statusMessage));
}

/** A task, less what only the protocol needs. */
export function withoutEnvelope(task: WireTask): object {
  const progress = task._meta?.[PROGRESS_META];
  const workflow = task._meta?.[WORKFLOW_META];
  return {
    ...task,
    outcome: outcomeOf(task),
    resultType: undefined,
    _meta: undefined,
    progress,
    workflow,
  };
}
