// The schedules of all owners, a page at a time.
import { addressOf, currentFilter } from './address.js';
import { actionButton, badge, element, part, quiet, show } from './draw.js';
import { number, time, words } from './format.js';

export function showSchedules({ active, failing, paused }, { rows, next }) {
  const filter = currentFilter();
  const counts = { all: active + failing + paused, failing, paused };
  const link = (changes, attributes, ...text) =>
    element('a', { href: addressOf({ ...filter, after: '', ...changes }), ...attributes }, ...text);
  const states = Object.entries(counts).map(([state, count]) =>
    link(
      { schedules: state === 'all' ? '' : state },
      {
        class: count > 0 ? state : 'zero',
        'aria-current': state === (filter.schedules ?? 'all') && 'true',
      },
      `${state} `,
      element('b', {}, number(count)),
    ),
  );
  part('schedules').hidden = counts.all === 0;
  show(part('schedule-counts'), [element('div', {}, ...states)]);
  show(part('schedule-pages'), [
    filter.after && link({}, { 'data-key': 'first' }, 'First schedules'),
    next && link({ after: next }, { 'data-key': 'next' }, 'Next schedules'),
  ]);
  show(
    part('schedule-list'),
    rows.length > 0 ? rows.map(drawSchedule) : [element('p', { class: 'quiet' }, 'None matches.')],
  );
}

function drawSchedule(schedule) {
  const { id, name, owner, tool, cron, timeZone, next, paused, failing, runnable, runs } = schedule;
  const subject = JSON.stringify({ id, name, owner });
  const line = (text, attributes) => element('p', { title: text, ...attributes }, text);
  const cell = (...lines) => element('div', {}, ...lines);
  const [last] = runs;
  return element(
    'article',
    { 'aria-label': name, 'data-key': id, tabindex: -1 },
    cell(element('h3', { title: name }, name), line(owner, { class: 'quiet' })),
    cell(line(tool), line(`${cron} · ${timeZone}`, { class: 'quiet' })),
    cell(
      paused ? badge('parked', 'paused') : failing ? badge('failed', 'failing') : badge('active'),
      !paused && line(`next ${time(next)}`, { class: 'quiet' }),
    ),
    cell(
      element('ol', { 'aria-label': 'Last runs' }, ...runs.map(drawRun)),
      last ? line(describe(last), { class: 'quiet' }) : quiet('No run yet'),
    ),
    element(
      'div',
      { class: 'buttons' },
      runnable && actionButton('runSchedule', 'Run now', subject),
      paused
        ? actionButton('resumeSchedule', 'Resume', subject)
        : actionButton('pauseSchedule', 'Pause', subject),
      actionButton('removeSchedule', 'Remove', subject),
    ),
  );
}

/** A link for as long as its task exists. */
function drawRun(run) {
  const { at, outcome, taskId } = run;
  const text = describe(run);
  const attributes = { class: `badge ${outcome}`, title: text, 'aria-label': text };
  return element(
    'li',
    { 'data-key': at },
    taskId
      ? element('a', { ...attributes, href: `#${taskId}` })
      : element('span', { ...attributes, role: 'img' }),
  );
}

function describe({ at, outcome, error, manual, missedSince }) {
  const facts = [
    `${time(at)} ${words(outcome)}`,
    error?.kind ?? error?.class,
    manual && 'started by hand',
    missedSince && `times since ${time(missedSince)} were missed`,
  ];
  return facts.filter(Boolean).join(' · ');
}
