import { objectAt } from '../../base/net/json-rpc.js';
import { type FileFinder, isRefused } from '../../files/file-catalog.js';
import { fileIdIn, resourceLink } from '../../files/resource-link.js';
import { markOf } from '../../files/store-mark.js';
import { LIMITS } from '../../task/limits.js';
import type { ToolResult } from '../../task/result.js';
import type { ToolLog } from '../../tool/context.js';
import type { AttemptInput } from './attempt.js';
import type { Exit } from './ending.js';

/** In JSON, a string that has the shape of an id, and whether it is the value of a `file` field. */
const ID_IN_JSON = /"(file":")?([0-9a-f]{32})"/g;

/**
 * Gives a client's result a `resource_link` for each of the owner's files that it names. The work is
 * done by now, so a result that cannot have its links is kept without them. Never throws.
 */
export async function withFileLinks(
  exit: Exit,
  task: Pick<AttemptInput, 'path' | 'maxResultSize'>,
  files: FileFinder,
  log: ToolLog,
): Promise<Exit> {
  if (task.path === 'child' || !('result' in exit)) return exit;
  try {
    const ids = await unlinkedIds(exit.result, files);
    const records = await Promise.all(ids.map((id) => files.use(id)));
    const links = records.flatMap((record) => (isRefused(record) ? [] : [resourceLink(record)]));
    if (links.length === 0) return exit;
    const bytes = exit.bytes + Buffer.byteLength(JSON.stringify(links));
    if (bytes > task.maxResultSize) return exit;
    const content = [...exit.result.content, ...links];
    return { ...exit, bytes, result: { ...exit.result, content } };
  } catch (err) {
    log.warn({ err }, "The result's files could not be linked");
    return exit;
  }
}

async function unlinkedIds(result: ToolResult, files: FileFinder): Promise<string[]> {
  const json = JSON.stringify(result.structuredContent ?? null);
  const ids = new Set<string>();
  let linked: Set<string | undefined> | undefined;
  let mark: string | undefined;
  for (const [, isField, id = ''] of json.matchAll(ID_IN_JSON)) {
    // Task ids and MD5s have the same shape. They lack the store's mark, which saves looking them up.
    if (!isField && markOf(id) !== (mark ??= await files.storeMark())) continue;
    linked ??= new Set(result.content.map(linkedId));
    if (!linked.has(id) && ids.add(id).size === LIMITS.linksPerResult) break;
  }
  return [...ids];
}

function linkedId(block: ToolResult['content'][number]): string | undefined {
  const { uri } = objectAt(block, 'resource') ?? block;
  return typeof uri === 'string' ? fileIdIn(uri) : undefined;
}
