import { setTimeout as sleep } from 'node:timers/promises';
import { Wire2025, Wire2026, type WireError } from '../support/wire.js';
import { type Call } from './plan.js';

/** What a client was told of a task, in the words of no protocol. */
export interface Sighting {
  taskId?: string;
  /** An outcome, once it has one. */
  state: string;
  /** The text of its result. */
  text?: string;
}

/** One way of using tasks. Every method may be called again after a failure. */
export interface Path {
  create(params: object): Promise<Sighting>;
  /** Waits a while for news, and gives this answer to any question. */
  follow(taskId: string, answer: object): Promise<Sighting>;
  cancel(taskId: string): Promise<unknown>;
}

const POLL_INTERVAL = 1000;

export const isLive = ({ state }: Sighting) => state === 'working' || state === 'input_required';

export async function openPaths(url: string, token: string): Promise<Record<Call['path'], Path>> {
  return {
    tasks_2026: polling(new Wire2026(url, { token })),
    tasks_2025: blocking(await Wire2025.connect(url, { token })),
    handle: handles(await Wire2025.connect(url, { token, capabilities: {} })),
  };
}

export function sightingOf2026({ taskId, status, result, error }: any): Sighting {
  return { taskId, ...(result ? ofResult(result) : { state: error?.data.outcome ?? status }) };
}

function ofResult({ isError, content }: any): Sighting {
  return { state: isError ? 'tool_error' : 'succeeded', text: content[0].text };
}

/** The error of a task that has ended is a sighting; any other is a failure of the request. */
function ofError(error: WireError): Sighting {
  if (!error.data?.outcome) throw error;
  return { taskId: error.data.taskId, state: error.data.outcome };
}

function polling(client: Wire2026): Path {
  return {
    create: async (params) => ({
      taskId: (await client.request('tools/call', params)).taskId,
      state: 'working',
    }),
    async follow(taskId, answer) {
      const seen = sightingOf2026(await client.get(taskId));
      if (seen.state === 'input_required') await client.answer(taskId, { name: answer });
      if (isLive(seen)) await sleep(POLL_INTERVAL);
      return seen;
    },
    cancel: (taskId) => client.cancel(taskId),
  };
}

/** It never polls, so a notification that is lost for good leaves it stuck. */
function blocking(client: Wire2025): Path {
  return {
    async create(params) {
      const { task } = await client.request('tools/call', { ...params, task: {} });
      return { taskId: task.taskId, state: 'working' };
    },
    async follow(taskId, content) {
      const reply = await client.start('tasks/result', { taskId });
      for (let answered = 0; !reply.over; await Promise.race([reply.ended, sleep(50)])) {
        const request = reply.of('elicitation/create')[answered];
        const sent =
          request && (await client.respond(request, { action: 'accept', content }).catch(() => {}));
        if (sent?.http.ok) answered++;
      }
      return reply.result().then(ofResult, ofError);
    },
    // This generation refuses to cancel a task that has ended.
    cancel: (taskId) =>
      client.cancel(taskId).catch((error: WireError) => {
        if (error.code !== -32602) throw error;
      }),
  };
}

function handles(client: Wire2025): Path {
  const ofReply = (reply: any): Sighting => {
    const { taskId, status, diagnostics } = reply.structuredContent ?? {};
    if (diagnostics?.taskId) return { taskId: diagnostics.taskId, state: diagnostics.kind };
    if (!taskId) return ofResult(reply);
    // If Redis fails between an ending and the reading of its result, the call returns a handle.
    return { taskId, state: ['completed', 'failed'].includes(status) ? 'working' : status };
  };
  return {
    create: (params) => client.request('tools/call', params).then(ofReply),
    async follow(taskId, name) {
      const seen = await client.call('wait_task', { taskId, seconds: 2 }).then(ofReply);
      if (seen.state === 'input_required')
        await client.call('answer_task', { taskId, answers: { name } });
      return seen;
    },
    cancel: (taskId) => client.call('cancel_task', { taskId }),
  };
}
