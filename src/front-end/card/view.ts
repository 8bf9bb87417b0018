import { isJsonObject, type JsonObject } from '../../base/json.js';
import { formatDuration, formatSize } from '../../base/quantity.js';
import { fileIdIn } from '../../files/resource-link.js';
import { asMessage, diagnosticsIn, type ToolResult } from '../../task/result.js';
import { describeProgress, diagnosticsOf, RUNNING } from '../../task/status-message.js';
import { startOf } from '../../task/timing.js';
import type { TaskSnapshot } from '../tasks/snapshot.js';

/** A task that succeeds sooner, and makes no file, gets no card. */
const QUICK = 2000;
const MAX_FILES = 10;
const MAX_QUESTIONS = 5;

/** What the card shows of a task. `ownMessage` marks a message in Longhaul's words, not the tool's. */
export function viewOf(task: TaskSnapshot, title: string | undefined): JsonObject {
  const { tool, outcome } = task.record;
  return { taskId: task.id, tool, title: title ?? tool, ...(outcome ? ending(task) : live(task)) };
}

function live({ record, progress, questions, statusMessage, line }: TaskSnapshot): JsonObject {
  const forPerson = questions.filter(({ kind }) => kind !== 'sampling');
  if (forPerson.length > 0) {
    const shown = forPerson.slice(0, MAX_QUESTIONS).map(({ key, params }) => {
      const { message, requestedSchema: schema, url } = params;
      return { key, message, schema, url };
    });
    return { stage: 'asking', questions: shown };
  }

  const described = progress && describeProgress(progress);
  const working = [described, line, RUNNING].includes(statusMessage);
  return {
    stage: working ? 'working' : 'waiting',
    message: working ? progress?.message : statusMessage.replace(` So far: ${described}`, ''),
    ownMessage: !working && !record.delay?.message,
    fraction: progress?.total ? Math.min(progress.done / progress.total, 1) : undefined,
    figures: progress && describeProgress({ ...progress, message: undefined }).split(', '),
  };
}

function ending(task: TaskSnapshot): JsonObject {
  const { record, result } = task;
  const { outcome, endedAt = record.updatedAt } = record;
  const ms = endedAt - startOf(record);
  const links = result?.content.filter(({ type }) => type === 'resource_link') ?? [];
  const urls = links.length > 0 ? webLinksIn(result!) : undefined;
  return {
    stage: outcome,
    ended: true,
    quick: outcome === 'succeeded' && ms < QUICK && links.length === 0,
    took: formatDuration(ms),
    message: reasonFor(task),
    files: links.slice(0, MAX_FILES).map((link) => ({
      name: link.name,
      size: typeof link.size === 'number' ? formatSize(link.size) : undefined,
      url: urls?.get(fileIdIn(String(link.uri))),
      link,
    })),
    moreFiles: links.length > MAX_FILES ? `and ${links.length - MAX_FILES} more` : undefined,
  };
}

/** For a person, so without the next step that a model is given. */
function reasonFor({ record, result, seal }: TaskSnapshot): string | undefined {
  const { outcome, attempt } = record;
  if (!outcome || outcome === 'succeeded') return undefined;
  if (outcome === 'cancelled') return attempt > 0 ? 'Work already done is not undone.' : undefined;
  if (result) return asMessage(diagnosticsIn(result).message);
  return diagnosticsOf(record, outcome, seal.message(record.reason)).message;
}

/** The `url` of each stored file in the structured result, by the file's id. */
function webLinksIn({ structuredContent }: ToolResult): Map<unknown, string> {
  const urls = new Map<unknown, string>();
  const visit = (value: unknown): void => {
    if (Array.isArray(value)) return value.forEach(visit);
    if (!isJsonObject(value)) return;
    const { file, url } = value;
    if (typeof url === 'string' && file && fileIdIn(url) === file) urls.set(file, url);
    else Object.values(value).forEach(visit);
  };
  visit(structuredContent);
  return urls;
}
