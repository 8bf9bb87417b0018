// Who has used what. It reads up to 90 days, so only while it is open, and less often than the rest.
import { ask } from './api.js';
import { element, part, quiet, show } from './draw.js';
import { counted, number } from './format.js';

const POLL_INTERVAL = 30_000;
const FIGURES = { tasks: 'Tasks', failed: 'Failed', seconds: 'Time', bytes: 'Bytes' };
const DATE = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  timeZone: 'UTC',
});

const [view, choices, body] = ['usage', 'usage-choices', 'usage-body'].map(part);
const dateOf = ({ day }) => DATE.format(Date.parse(day));
const textOf = (row, figure) => row.words[figure] ?? number(row[figure]);

let latest = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  if (!view.open || document.hidden) return;
  const query = new URLSearchParams(new FormData(choices));
  const parts = await ask(`usage?${query}`).then(
    (usage) => draw(usage, query.get('figure')),
    ({ message }) => [element('p', { role: 'alert' }, message)],
  );
  // A slow reply must not draw over a later one.
  if (turn !== latest) return;
  show(body, parts);
  timer = setTimeout(refresh, POLL_INTERVAL);
}

function draw({ days, rows, more }, figure) {
  if (rows.length === 0) return [quiet('No task has ended in that time.')];
  const rest = more > 0 && quiet(`“longhaul usage” lists ${counted(more, 'more row')}.`);
  const scrolling = {
    class: 'rows',
    tabindex: 0,
    role: 'group',
    'aria-label': 'By owner and tool',
  };
  return [drawChart(days, figure), element('div', scrolling, drawTable(rows, figure), rest)];
}

function drawChart(days, figure) {
  const peak = days.reduce((most, day) => (day[figure] > most[figure] ? day : most));
  const bars = days.map((day) => {
    const text = `${dateOf(day)}: ${textOf(day, figure)}`;
    const bar = element('span', { class: day[figure] > 0 && 'used' });
    bar.style.height = `${(100 * day[figure]) / (peak[figure] || 1)}%`;
    return element('div', { role: 'img', 'aria-label': text, title: text }, bar);
  });
  const caption = `${FIGURES[figure]} by day (UTC), at most ${textOf(peak, figure)}`;
  return element(
    'figure',
    { class: figure },
    element('figcaption', { class: 'quiet' }, caption),
    element('div', { class: 'bars' }, ...bars),
    element('p', { 'aria-hidden': 'true' }, quiet(dateOf(days[0])), quiet(dateOf(days.at(-1)))),
  );
}

function drawTable(rows, sortedBy) {
  const headings = Object.entries({ owner: 'Owner', tool: 'Tool', ...FIGURES }).map(([key, name]) =>
    element('th', { scope: 'col', 'aria-sort': key === sortedBy && 'descending' }, name),
  );
  const drawRow = (row) =>
    element(
      'tr',
      {},
      ...[row.owner, row.tool].map((name) => element('td', { title: name }, name)),
      ...Object.keys(FIGURES).map((figure) => element('td', {}, textOf(row, figure))),
    );
  return element(
    'table',
    {},
    element('thead', {}, element('tr', {}, ...headings)),
    element('tbody', {}, ...rows.map(drawRow)),
  );
}

view.addEventListener('toggle', refresh);
choices.addEventListener('input', refresh);
document.addEventListener('visibilitychange', refresh);
