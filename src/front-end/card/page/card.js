// Finds the task of the call that this card was drawn for, and follows it to its end.
import { part } from '../../operator/page/draw.js';
import { words } from '../../operator/page/format.js';
import { drawCard } from './draw-card.js';
import { askHost, callTool, connect, host, isWebLink } from './host.js';
import { remember, remembered } from './memory.js';

const READ_TOOL = 'longhaul_card_read';
const ANSWER_TOOL = 'longhaul_card_answer';
const TASK_META = 'longhaul/card';

/** Time for a quick call to end, or for a host to hand over a result that it has kept. */
const FIRST_DELAY = 1000;
const SEARCH_DELAYS = [FIRST_DELAY, 1000, 2000, 4000, 8000];
const MIN_POLL = 1000;
const MAX_POLL = 5000;
const MAX_RETRY = 15_000;
const MAX_OUTPUT = 8192;

const state = { task: undefined, subject: undefined, output: '', away: false, notice: undefined };
let taskId;
let cursor = 0;
/** What the host has given for the call: nothing yet, a `handle`, or its `result`. */
let given;
let closed = false;
let wake = () => {};

const delay = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** VS Code gives `toolCall` in place of the specification's `toolInfo`. */
const callId = () => host.context.toolCall?.toolCallId;

const actions = {
  async answer(key, answer) {
    await callTool(ANSWER_TOOL, { taskId, key, answer });
    wake();
  },
  notify(notice) {
    state.notice = notice;
    draw();
  },
};

function draw() {
  // The host shows a quick call's result itself.
  if (state.task && !(state.task.quick && part('card').hidden)) drawCard(state, actions);
}

function takeInput({ arguments: args = {} }) {
  // Of all the arguments, only a link surely says what a call is about. Its query may be a secret.
  const link = Object.values(args).find((value) => isWebLink(value) && URL.canParse(value));
  const url = link && new URL(link);
  state.subject = url && url.host + url.pathname;
  void search(args);
}

/** A host may hold back the result, and with it the task's id, until the task has ended. */
async function search(args) {
  const { toolInfo, toolCall } = host.context;
  const tool = toolInfo?.tool?.name ?? toolCall?.toolName;
  for (const ms of SEARCH_DELAYS) {
    await delay(ms);
    if (given || taskId || closed || !tool) return;
    const known = remembered();
    if (known.has(callId())) return follow(known.get(callId()));
    const age = Math.round(performance.now());
    const call = { tool, arguments: args, requestId: toolInfo?.id, age, not: [...known.values()] };
    const found = await callTool(READ_TOOL, { call }).catch(() => undefined);
    if (found?.taskId && !given) return follow(found.taskId);
  }
}

function takeResult({ _meta, structuredContent: handle }) {
  const task = _meta?.[TASK_META] ?? (handle?.nextStep && handle.statusMessage ? handle : {});
  given = task.taskId && !task.ended ? 'handle' : 'result';
  if (!task.taskId) return;
  if (task.ended) {
    state.task = task;
    draw();
  }
  void follow(task.taskId);
}

/**
 * Polls, and holds no request open: a browser has six connections to a server, for all the cards
 * and the conversation itself.
 */
async function follow(id) {
  if (id === taskId) return wake();
  if (state.task?.taskId !== id) Object.assign(state, { task: undefined, output: '' });
  [taskId, cursor] = [id, 0];
  if (callId()) remember(callId(), id);

  let pause = MIN_POLL;
  let sawLive = false;
  // A task that has printed something is read once more, for its last lines.
  let unread = !state.task?.ended;
  while (unread && id === taskId && !closed) {
    let woken = false;
    wake = () => (woken = true);
    const changed = await read(id);
    draw();
    if (state.task?.ended) break;
    sawLive ||= !state.away;
    const longest = state.away || document.hidden ? MAX_RETRY : MAX_POLL;
    pause = changed && !document.hidden ? MIN_POLL : Math.min(pause * 1.5, longest);
    if (!woken) await new Promise((resolve) => setTimeout((wake = resolve), pause));
    unread = !state.task?.ended || state.output !== '';
  }
  if (sawLive && id === taskId && !closed) await tellHost();
}

/** Gives whether anything has changed. */
async function read(id) {
  const before = JSON.stringify(state);
  const tool = host.context.toolInfo?.tool;
  const title = state.task?.title ?? tool?.title ?? tool?.name ?? 'Task';
  const reply = await callTool(READ_TOOL, { taskId: id, cursor }).catch((error) => error);
  if (id !== taskId) return false;
  state.away = !reply?.taskId && reply?.kind !== 'not_found';
  if (state.away) {
    state.task ??= { title, stage: 'waiting' };
  } else if (reply.taskId) {
    const { output, ...task } = reply;
    // The result may have overtaken this reply.
    if (!state.task?.ended) state.task = task;
    if (task.ended) state.notice = undefined;
    cursor = output?.cursor ?? cursor;
    const kept = output?.dropped ? '' : state.output;
    state.output = (kept + (output?.text ?? '')).slice(-MAX_OUTPUT);
  } else if (!state.task?.ended) {
    const message = 'The server no longer keeps this task or its result.';
    state.task = { title, stage: 'expired', ended: true, message };
  }
  return JSON.stringify(state) !== before;
}

/**
 * A host that has no handle gets the ending from its call. None of the tool's text goes in, since a
 * host may pass it on as the user's words.
 */
async function tellHost() {
  const { tool, stage } = state.task;
  if (given !== 'handle' || stage === 'expired') return;
  const next =
    stage === 'cancelled'
      ? 'Do not start it again unless the user asks.'
      : `For its result, call wait_task with ${JSON.stringify({ taskId })}.`;
  const content = [
    { type: 'text', text: `${tool}: ${words(stage)}. Task ${taskId} has ended. ${next}` },
  ];
  const { updateModelContext, message } = host.capabilities;
  if (updateModelContext) await askHost('ui/update-model-context', { content });
  else if (message) await askHost('ui/message', { role: 'user', content });
}

part('cancel').addEventListener('click', async ({ currentTarget: button }) => {
  if (button.ariaDisabled === 'true') return;
  button.ariaDisabled = 'true';
  try {
    await callTool('cancel_task', { taskId });
  } catch (error) {
    button.ariaDisabled = 'false';
    actions.notify(`Could not cancel: ${error.message}`);
  }
  wake();
});
document.addEventListener('visibilitychange', () => wake());

await connect({
  'ui/notifications/tool-input': takeInput,
  'ui/notifications/tool-result': takeResult,
  'ui/resource-teardown': () => (closed = true),
});
