// What the buttons do. One that asks does so once, in the dialog, and then acts on what it named.
import { currentFilter, go, isId, queryOf } from './address.js';
import { ask } from './api.js';
import { paragraph, withDialog } from './dialog.js';
import { element } from './draw.js';
import { counted, number, obstacleText, words } from './format.js';

/** The most that the front end takes in one request. */
const BATCH = 50;
const VERBS = {
  cancel: { verb: 'Cancel', past: 'Cancelled', effect: 'Effects already made are not undone.' },
  retry: { verb: 'Retry', past: 'Retried', effect: 'A retry is a new task of the same owner.' },
};

const ACTIONS = {
  cancel: (id, dialog) => changeTasks('cancel', { id }, dialog),
  retry: (id, dialog) => changeTasks('retry', { id }, dialog),
  // The filter that the form shows, which the list may not have caught up with.
  cancelAll: (_, dialog) => changeTasks('cancel', currentFilter(), dialog),
  retryAll: (_, dialog) => changeTasks('retry', currentFilter(), dialog),
  async pause(pool, dialog) {
    const effect = 'Its running tasks go on, and no other starts until it is resumed.';
    await dialog.confirm(`Pause the pool ${pool}?`, [paragraph(effect)], 'Pause');
    await ask(`pools/${encodeURIComponent(pool)}/pause`, {});
    dialog.close();
  },
  resume: (pool) => ask(`pools/${encodeURIComponent(pool)}/resume`, {}),
  async runSchedule(subject, dialog) {
    const { id, name, owner } = JSON.parse(subject);
    const effect = `It makes a task of the owner ${owner}, and keeps its usual times.`;
    await dialog.confirm(`Run the schedule ${name} now?`, [paragraph(effect)], 'Run now');
    const { taskId, obstacle } = await ask('schedules/run', { id });
    if (obstacle)
      return dialog.tell('Not run', [paragraph(`It cannot be run: ${obstacleText(obstacle)}.`)]);
    dialog.close();
    go(`#${taskId}`);
  },
  pauseSchedule: (subject) => ask('schedules/pause', JSON.parse(subject)),
  resumeSchedule: (subject) => ask('schedules/resume', JSON.parse(subject)),
  async removeSchedule(subject, dialog) {
    const { id, name, owner } = JSON.parse(subject);
    const effect = `Only its owner, ${owner}, can add it again. A live run goes on.`;
    await dialog.confirm(`Remove the schedule ${name}?`, [paragraph(effect)], 'Remove');
    await ask('schedules/remove', { id });
    dialog.close();
  },
};

export const act = (action, subject) =>
  withDialog(action, (dialog) => ACTIONS[action](subject, dialog));

async function changeTasks(action, filter, dialog) {
  const found = await preview(action, filter, dialog);
  const ruledOut = found.filter(({ obstacle }) => obstacle && obstacle !== 'outcome_unknown');
  if (ruledOut.length === found.length)
    return dialog.tell(`Nothing to ${action}`, [drawObstacles(ruledOut)]);

  const chosen = await choose(action, filter, found, dialog);
  const verdicts = await send(action, filter, chosen, dialog);
  const done = describeDone(action, verdicts);
  const left = chosen.ids.length - verdicts.length;
  if (left > 0) {
    const stopped = paragraph(`Stopped, with ${counted(left, 'task')} left untouched.`);
    return dialog.tell(done, [stopped, drawObstacles(verdicts)]);
  }
  if (!isId(filter.id) || verdicts[0].obstacle) return dialog.tell(done, [drawObstacles(verdicts)]);
  dialog.close();
  if (verdicts[0].retriedAs) go(`#${verdicts[0].retriedAs}`);
}

async function preview(action, filter, dialog) {
  // By id, since a task that ends between two pages comes twice.
  const found = new Map();
  let before;
  do {
    dialog.tell('Counting…', [paragraph(`${counted(found.size, 'task')} so far.`)]);
    const { tasks, next } = await ask(`${action}/preview${queryOf({ ...filter, before })}`);
    for (const task of tasks) found.set(task.id, task);
    before = next;
  } while (before);
  return [...found.values()];
}

/** Has the operator confirm, and say whether tasks of unknown outcome are included. */
async function choose(action, filter, found, dialog) {
  const { verb, effect } = VERBS[action];
  const idsWith = (obstacle) =>
    found.flatMap((task) => (task.obstacle === obstacle ? task.id : []));
  const [sure, unknown] = [idsWith(undefined), idsWith('outcome_unknown')];
  const force = element('input', { type: 'checkbox' });
  const ids = () => (force.checked ? [...sure, ...unknown] : sure);
  const include = `Include ${counted(unknown.length, 'task')} whose outcome is unknown. Work that was done may be done again.`;
  const one = isId(filter.id);
  const confirmed = dialog.confirm(
    one ? `${verb} task ${filter.id.slice(0, 8)}?` : `${verb} all that match?`,
    [
      paragraph(one ? effect : `Filter: ${describeFilter(filter)}. ${effect}`),
      drawObstacles(found.filter(({ obstacle }) => obstacle !== 'outcome_unknown')),
      unknown.length > 0 && element('label', {}, force, include),
    ],
  );
  force.onchange = () => dialog.offer(`${verb} ${counted(ids().length, 'task')}`, ids().length > 0);
  force.onchange();
  await confirmed;
  return { ids: ids(), force: force.checked };
}

/** Stop lets the request that is under way finish, so that its tasks are counted. */
async function send(action, filter, { ids, force }, dialog) {
  const verdicts = [];
  const stop = new AbortController();
  for (let at = 0; at < ids.length && !stop.signal.aborted; at += BATCH) {
    const done = describeDone(action, verdicts);
    const bar = element('progress', { value: at, max: ids.length, 'aria-label': 'Done so far' });
    dialog.working(`${done} of ${number(ids.length)}`, [bar], () => stop.abort());
    const batch = { ids: ids.slice(at, at + BATCH), force };
    const { tasks } = await ask(action + queryOf(filter), batch).catch(({ message }) => {
      throw new Error(
        `${message} ${done} before that, and perhaps some of the next ${batch.ids.length}.`,
      );
    });
    verdicts.push(...tasks);
  }
  return verdicts;
}

function describeDone(action, verdicts) {
  const { length } = verdicts.filter(({ obstacle }) => !obstacle);
  return `${VERBS[action].past} ${counted(length, 'task')}`;
}

function describeFilter({ id, status = 'live', tool, owner, since, parent }) {
  if (id) return `ids that begin with ${id}`;
  const conditions = [
    words(status),
    tool && `tool ${tool}`,
    parent ? `children of ${parent.slice(0, 8)}` : owner && `owner ${owner}`,
    since && `last ${since}`,
  ];
  return conditions.filter(Boolean).join(', ');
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
