import type { JsonObject } from '../../../base/json.js';
import type { RpcRequest } from '../../../base/net/json-rpc.js';
import { isFileLink } from '../../../files/resource-link.js';
import type { Question } from '../../../task/question.js';
import type { ToolResult } from '../../../task/result.js';
import type { TaskSnapshot } from '../../tasks/snapshot.js';
import { requestFor } from '../call-params.js';
import { commonFields } from '../projection.js';
import { type Client, VERSION_2025, VERSION_WITH_LINKS } from './handshake.js';

export function wireTask(task: TaskSnapshot): JsonObject {
  return Object.assign(commonFields(task), { ttl: task.ttl, pollInterval: task.pollInterval });
}

/** The `_meta` that ties a message to a task. */
export function relatedTo(taskId: string): JsonObject {
  return { 'io.modelcontextprotocol/related-task': { taskId } };
}

export function createdTask(task: TaskSnapshot): JsonObject {
  const response = `The task ${task.id} has been started and goes on in the background. Do not start it again.`;
  return {
    task: wireTask(task),
    _meta: { 'io.modelcontextprotocol/model-immediate-response': response },
  };
}

/** A client from before `resource_link` would refuse the whole result. A tool's own links become text. */
export function resultFor({ protocolVersion }: Client, result: object): object {
  if (protocolVersion >= VERSION_WITH_LINKS) return result;
  const { content } = result as Partial<ToolResult>;
  if (!content?.some(({ type }) => type === 'resource_link')) return result;
  return {
    ...result,
    content: content
      .filter((block) => !isFileLink(block))
      .map((block) =>
        block.type === 'resource_link' ? { type: 'text', text: String(block.uri) } : block,
      ),
  };
}

/** A question as a request to a 2025 client. `extra` joins its params. */
export function questionRequest(
  id: string,
  question: Question,
  client: Client,
  extra: JsonObject = {},
): RpcRequest {
  const { method, params } = requestFor(question);
  const older = client.protocolVersion !== VERSION_2025;
  const variant =
    question.kind === 'url' ? { elicitationId: id } : older ? { mode: undefined } : undefined;
  return { jsonrpc: '2.0', id, method, params: { ...params, ...variant, ...extra } };
}
