// What the buttons do. One that asks does so once, in the dialog, and then acts on what it named.
import { go, queryOf } from './address.js';
import { ask } from './api.js';
import { element, part, show } from './draw.js';
import { counted, number, obstacleText, words } from './format.js';

/** The most that the front end takes in one request. */
const BATCH = 50;
const VERBS = {
  cancel: { verb: 'Cancel', past: 'Cancelled', effect: 'Effects already made are not undone.' },
  retry: { verb: 'Retry', past: 'Retried', effect: 'A retry is a new task of the same owner.' },
};

const dialog = part('dialog');
const filterOf = (query) => Object.fromEntries(new URLSearchParams(query));

const ACTIONS = {
  cancel: (id, step) => changeTasks('cancel', { id }, step),
  retry: (id, step) => changeTasks('retry', { id }, step),
  cancelAll: (query, step) => changeTasks('cancel', filterOf(query), step),
  retryAll: (query, step) => changeTasks('retry', filterOf(query), step),
  async pause(pool, step) {
    const effect = 'Its running tasks go on, and no other starts until it is resumed.';
    await step.confirm(`Pause the pool ${pool}?`, [paragraph(effect)], 'Pause');
    await ask(`pools/${encodeURIComponent(pool)}/pause`, {});
    dialog.close();
  },
  resume: (pool) => ask(`pools/${encodeURIComponent(pool)}/resume`, {}),
  async runSchedule(subject, { tell, confirm }) {
    const { id, name, owner } = JSON.parse(subject);
    const effect = `It makes a task of the owner ${owner}, and keeps its usual times.`;
    await confirm(`Run the schedule ${name} now?`, [paragraph(effect)], 'Run now');
    const { taskId, obstacle } = await ask('schedules/run', { id });
    if (obstacle)
      return tell('Not run', [paragraph(`It cannot be run: ${obstacleText(obstacle)}.`)]);
    dialog.close();
    go(`#${taskId}`);
  },
  pauseSchedule: (subject) => ask('schedules/pause', JSON.parse(subject)),
  resumeSchedule: (subject) => ask('schedules/resume', JSON.parse(subject)),
  async removeSchedule(subject, { confirm }) {
    const { id, name, owner } = JSON.parse(subject);
    const effect = `Only its owner, ${owner}, can add it again. A live run goes on.`;
    await confirm(`Remove the schedule ${name}?`, [paragraph(effect)], 'Remove');
    await ask('schedules/remove', { id });
    dialog.close();
  },
};

/** Closing the dialog stops the action before its next request. */
export async function act(action, subject) {
  const closed = new AbortController();
  const { signal } = closed;
  // The event comes a moment after the closing, by when the dialog may be open for this action.
  dialog.addEventListener('close', () => dialog.open || closed.abort(), { signal });
  const tell = (title, body, { yes, no = 'Close' } = {}) => {
    signal.throwIfAborted();
    show(part('dialog-title'), [title]);
    show(part('dialog-body'), body);
    show(part('yes'), [yes]);
    show(part('no'), [no]);
    part('yes').hidden = !yes;
    part('yes').disabled = false;
    part('yes').dataset.verb = action;
    if (!dialog.open) dialog.showModal();
    part('no').focus();
  };
  const confirm = (title, body, yes) =>
    new Promise((resolve, reject) => {
      tell(title, body, { yes, no: 'Go back' });
      part('yes').addEventListener('click', resolve, { signal, once: true });
      signal.addEventListener('abort', () => reject(signal.reason));
    });
  try {
    await ACTIONS[action](subject, { tell, confirm });
  } catch (error) {
    if (!signal.aborted) tell('That did not finish', [paragraph(error.message)]);
  } finally {
    closed.abort();
  }
}

part('no').addEventListener('click', () => dialog.close());

async function changeTasks(action, filter, { tell, confirm }) {
  const { verb, past, effect } = VERBS[action];
  const found = await preview(action, filter, tell);
  const idsOf = (force) =>
    found
      .filter(({ obstacle }) => !obstacle || (force && obstacle === 'outcome_unknown'))
      .map(({ id }) => id);
  const [sure, all] = [idsOf(false), idsOf(true)];
  const ruledOut = drawObstacles(found.filter(({ obstacle }) => obstacle !== 'outcome_unknown'));
  if (all.length === 0) return tell(`Nothing to ${action}`, [ruledOut]);

  const labelOf = (ids) => `${verb} ${counted(ids.length, 'task')}`;
  const force = element('input', { type: 'checkbox' });
  const unknown = `Include ${counted(all.length - sure.length, 'task')} whose outcome is unknown. Work that was done may be done again.`;
  force.onchange = () => {
    const ids = force.checked ? all : sure;
    show(part('yes'), [labelOf(ids)]);
    part('yes').disabled = ids.length === 0;
  };
  const confirmed = confirm(
    filter.id ? `${verb} task ${filter.id.slice(0, 8)}?` : `${verb} all that match?`,
    [
      paragraph(`${filter.id ? '' : `${describe(filter)} `}${effect}`),
      ruledOut,
      all.length > sure.length && element('label', {}, force, unknown),
    ],
    labelOf(sure),
  );
  force.onchange();
  await confirmed;

  const ids = force.checked ? all : sure;
  const verdicts = [];
  const done = () =>
    `${past} ${counted(verdicts.filter(({ obstacle }) => !obstacle).length, 'task')}`;
  for (let at = 0; at < ids.length; at += BATCH) {
    const bar = element('progress', { value: at, max: ids.length, 'aria-label': 'Done so far' });
    tell(`${done()} of ${number(ids.length)}`, [bar], { no: 'Stop' });
    const batch = { ids: ids.slice(at, at + BATCH), force: force.checked };
    const { tasks } = await ask(action + queryOf(filter), batch).catch(({ message }) => {
      throw new Error(
        `${message} ${done()} before that, and perhaps some of the next ${batch.ids.length}.`,
      );
    });
    verdicts.push(...tasks);
  }
  if (!filter.id || verdicts[0].obstacle) return tell(done(), [drawObstacles(verdicts)]);
  dialog.close();
  if (verdicts[0].retriedAs) go(`#${verdicts[0].retriedAs}`);
}

async function preview(action, filter, tell) {
  // By id, since a task that ends between two pages comes twice.
  const found = new Map();
  let before;
  do {
    tell('Counting…', [paragraph(`${counted(found.size, 'task')} so far.`)]);
    const { tasks, next } = await ask(`${action}/preview${queryOf({ ...filter, before })}`);
    for (const task of tasks) found.set(task.id, task);
    before = next;
  } while (before);
  return [...found.values()];
}

function paragraph(text) {
  return element('p', {}, text);
}

function describe({ status = 'live', tool, owner, since, parent }) {
  const conditions = [
    words(status),
    tool && `tool ${tool}`,
    parent ? `children of ${parent.slice(0, 8)}` : owner && `owner ${owner}`,
    since && `last ${since}`,
  ];
  return `Filter: ${conditions.filter(Boolean).join(', ')}.`;
}

function drawObstacles(verdicts) {
  const groups = Map.groupBy(
    verdicts.filter(({ obstacle }) => obstacle),
    ({ obstacle }) => obstacle,
  );
  const lines = [...groups].map(([obstacle, { length }]) =>
    element('li', {}, `${number(length)} left out: ${obstacleText(obstacle)}`),
  );
  return lines.length > 0 && element('ul', { class: 'quiet' }, ...lines);
}
