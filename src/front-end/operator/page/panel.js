// The panel of the chosen task.
import { addressOf } from './address.js';
import {
  actionButton,
  badge,
  drawProgress,
  element,
  fact,
  part,
  quiet,
  roleOf,
  show,
  taskLink,
} from './draw.js';
import { canRetry, localized, number, obstacleText, time, words } from './format.js';

const STRETCHES = {
  waiting: 'Waiting',
  omitted: 'Earlier attempts',
  retried: 'threw',
  died: 'worker died',
};

const hasMessage = ({ status }) => status === 'tool_error' || status === 'failed';

/** What there is to say of a task that has not been read. It has no buttons. */
export function showNotice(id, title, text) {
  showPanel(id, [element('h3', {}, title)], [element('p', { class: 'quiet' }, text)]);
}

export function showTask(task) {
  const { id, tool, owner, parent, error, waits, kept, createdAt, timeline } = task;
  const end = timeline.at(-1)?.to;
  // A child that has succeeded is not kept, so there may be none to list.
  const counts = (text) =>
    kept.total > 0 ? listLink(localized(text), { parent: id }) : localized(text);
  showPanel(
    id,
    [element('h3', {}, tool), badge(task.status)],
    [
      element('div', { 'data-key': 'progress' }, ...drawProgress({ ...task, error: undefined })),
      [task, ...(kept?.tasks ?? [])].some(hasMessage) && drawWhy(task),
      element(
        'dl',
        { class: 'facts' },
        error?.kind && fact('error kind', element('code', {}, error.kind)),
        error?.class && fact('error class', element('code', {}, error.class)),
        fact('owner', listLink(owner, { owner })),
        fact('pool', task.pool),
        fact('created', time(createdAt)),
        task.startAt && fact('start time', time(task.startAt)),
        task.endedAt && fact('ended', time(task.endedAt), ' ', quiet(`after ${task.age}`)),
        task.retryOf && fact('retry of', taskLink(task.retryOf)),
        task.retriedAs &&
          fact('retried as', taskLink(task.retriedAs), task.recovered && quiet(' retry succeeded')),
        waits && !task.detail.includes(waits) && fact('waits', localized(waits)),
        parent && fact(task.batch ? 'batch of' : 'parent', taskLink(parent)),
        task.item !== undefined && fact('item', number(task.item), quiet(' of its map, from 0')),
        task.children && fact('children', counts(task.children)),
        task.batches && fact('batches', counts(task.batches)),
      ),
      drawAction(task),
      kept?.tasks.length > 0 && drawChildren(id, kept),
      element(
        'ol',
        { 'aria-label': 'Timeline' },
        ...timeline.map((stretch) => drawStretch(stretch, createdAt, end)),
      ),
    ],
  );
}

function showPanel(id, heading, body) {
  const close = element('a', { href: '#', class: 'close', 'aria-label': 'Close' }, '×');
  show(part('task'), [
    element('div', { class: 'heading', 'data-key': 'heading' }, ...heading, close),
    element('p', { class: 'id quiet', 'data-key': 'id' }, id),
    ...body,
  ]);
}

/** page.js takes the panel out of the way of the list that such a link asks for. */
function listLink(text, filter) {
  return element('a', { href: addressOf({ status: 'all', ...filter }), 'data-list': '' }, text);
}

function drawWhy({ id, error }) {
  return element(
    'p',
    { class: 'quiet why', 'data-key': 'why' },
    error?.counts ? 'For the names and the message, run ' : 'To read why, run ',
    element('code', {}, `longhaul tasks why ${id}`),
  );
}

function drawAction(task) {
  const { id, live, retryObstacle } = task;
  if (live) return actionButton('cancel', 'Cancel task', id);
  if (canRetry(task)) return actionButton('retry', 'Retry task', id);
  if (retryObstacle === 'succeeded' || retryObstacle === 'retried') return undefined;
  return element('p', { class: 'quiet' }, `It cannot be retried: ${obstacleText(retryObstacle)}.`);
}

function drawChildren(parent, { tasks, total }) {
  const more = total - tasks.length;
  return element(
    'ol',
    {
      class: 'children',
      'aria-label': tasks[0].batch ? 'Batches' : 'Children',
      'data-key': 'children',
    },
    ...tasks.map(drawChild),
    more > 0 && element('li', {}, listLink(`and ${number(more)} more`, { parent })),
  );
}

function drawChild(child) {
  const { id, tool, status, detail, batch } = child;
  return element(
    'li',
    { title: localized(detail), 'data-key': id },
    taskLink(id),
    element('span', {}, !batch && `${tool} `, quiet(roleOf(child))),
    badge(status),
  );
}

function drawStretch({ kind, attempt, worker, awaited, from, to, duration }, start, end) {
  const share = (ms) => `${(100 * ms) / Math.max(end - start, 1)}%`;
  const bar = element('span', { class: kind });
  bar.style.left = `min(${share(from - start)}, 100% - 4px)`;
  bar.style.width = share(to - from);
  const what = STRETCHES[kind] ?? words(kind);
  return element(
    'li',
    { title: `From ${time(from)}` },
    element(attempt ? 'strong' : 'span', {}, attempt ? `Attempt ${attempt}: ${what}` : what),
    quiet(duration),
    element('div', { class: 'track' }, bar),
    worker && quiet(`on ${worker}`),
    awaited && quiet(localized(awaited)),
  );
}
