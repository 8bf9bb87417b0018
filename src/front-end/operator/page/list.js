// The filter, its counts, and the table of tasks.
import { addressWith, chosenTask, currentFilter, valueOf } from './address.js';
import {
  actionButton,
  badge,
  drawProgress,
  element,
  part,
  quiet,
  roleOf,
  show,
  taskLink,
} from './draw.js';
import { canRetry, counted, number, time, words } from './format.js';

const LIVE = ['live', 'running', 'asking', 'parked', 'delayed', 'held', 'queued'];
const LIVE_CHILDREN = ['live', 'working', 'asking'];
const FAILURES = ['failures', 'tool_error', 'failed', 'timed_out', 'interrupted'];
const ENDED = ['ended', 'succeeded', 'cancelled'];

/** Sets the form's fields from the address, which may hold a value that no option has yet. */
export function showFilter() {
  const filter = currentFilter();
  for (const field of part('filter').elements) {
    const value = filter[field.name] ?? '';
    if (field.options && ![...field.options].some((option) => option.value === value))
      field.add(new Option(value));
    // Text is tidied on its way to the address, and must not change under the caret.
    if (valueOf(field) !== value) field.value = value;
    field.disabled =
      field.name !== 'id' && Boolean(filter.id || (filter.parent && field.name === 'owner'));
  }
}

export function showList(found) {
  const filter = currentFilter();
  const { tasks, next, tools, counts } = found;
  const { id, parent, tool, before, status = 'live' } = filter;

  const options = ['', ...new Set([...tools, tool].filter(Boolean))];
  show(
    part('filter').elements.tool,
    options.map((value) => element('option', { value, 'data-key': value }, value || 'Any tool')),
  );
  part('filter').elements.tool.value = tool ?? '';
  const groups =
    id || counts.all === undefined ? [] : [parent ? LIVE_CHILDREN : LIVE, FAILURES, ENDED];
  show(
    part('counts'),
    groups.map((group) => drawCounts(group, counts, status)),
  );

  show(part('summary'), drawSummary(found, filter));
  show(part('tasks'), tasks.map(drawRow));
  part('none').hidden = tasks.length > 0;
  show(part('none'), [location.search.length > 1 ? 'No task matches.' : 'No task is live.']);
  const pageLink = (label, cursor) =>
    element('a', { href: addressWith({ before: cursor }), 'data-key': label }, label);
  show(part('pages'), [before && pageLink('First page', ''), next && pageLink('Next page', next)]);
}

function drawSummary({ tasks, total, next, counts, recovered, keepFailed }, filter) {
  const { id, parent, before, status = 'live' } = filter;
  const link = (key, href, text) => element('a', { href, 'data-key': key }, text);
  const has = (group) =>
    total > 0 && (status === 'all' ? counts[group[0]] > 0 : group.includes(status));
  // Of the tasks on other pages, only the setting can tell.
  const mayRetryOthers =
    (next || before) &&
    keepFailed &&
    !parent &&
    status !== 'succeeded' &&
    (has(FAILURES) || has(ENDED));
  const batches = parent && tasks[0]?.batch;
  const hidden = filter.recovered === 'hide';
  return [
    element('strong', {}, batches ? counted(total, 'batch', 'batches') : counted(total, 'task')),
    parent && quiet(batches ? 'of ' : 'children of ', taskLink(parent)),
    recovered > 0 &&
      link(
        'recovered',
        addressWith({ recovered: hidden ? '' : 'hide' }),
        `${hidden ? 'Show' : 'Hide'} ${number(recovered)} whose retry succeeded`,
      ),
    location.search.length > 1 && link('clear', `?${location.hash}`, 'Clear the filter'),
    !id && has([...LIVE, ...LIVE_CHILDREN]) && actionButton('cancelAll', 'Cancel all…'),
    !id && (tasks.some(canRetry) || mayRetryOthers) && actionButton('retryAll', 'Retry all…'),
  ];
}

/** The first of a group stands for several statuses. */
function drawCounts(group, counts, chosen) {
  const links = group.map((status) =>
    element(
      'a',
      {
        href: addressWith({ status }),
        class: counts[status] > 0 ? status : 'zero',
        'aria-current': status === chosen && 'true',
        'data-key': status,
      },
      `${words(status)} `,
      element('b', {}, number(counts[status])),
    ),
  );
  return element('div', {}, ...links);
}

function drawRow(task) {
  const { id, tool, owner, status, attempt, createdAt, endedAt, age, retryOf, retriedAs } = task;
  const cell = (name, ...children) => element('td', { class: name }, ...children);
  const name = (text) => element('p', { title: text }, text);
  const note = (text) => text && element('p', { class: 'quiet' }, text);
  return element(
    'tr',
    { 'data-key': id, 'aria-current': id === chosenTask() && 'true' },
    cell('task', taskLink(id), note(roleOf(task) || (retryOf && 'a retry'))),
    cell('tool', name(tool)),
    cell('owner', name(owner)),
    cell(
      'status',
      badge(status),
      note(task.recovered ? 'retry succeeded' : retriedAs && 'retried'),
    ),
    cell('detail', ...drawProgress(task)),
    cell('attempts', number(attempt)),
    cell(
      'time',
      time(endedAt ?? createdAt),
      note(endedAt ? `ended after ${age}` : `created ${age} ago`),
    ),
  );
}
