// Polls the API, and handles what the operator does.
import { act } from './actions.js';
import { addressWith, chosenTask, go, isId, takeToken, valueOf } from './address.js';
import { ask, hasToken, setToken } from './api.js';
import { part, show } from './draw.js';
import { time } from './format.js';
import { showFilter, showList } from './list.js';
import { showNotice, showTask } from './panel.js';
import { showPools } from './pools.js';
import { showSchedules } from './schedules.js';

const POLL_INTERVAL = 1000;

const main = document.querySelector('main');
const panel = part('task');

let latest = 0;
let timer;
let readAt;
/** The last overview, and the query that it answers. */
let listed;
/** Waits for the list to be drawn, since until then the page may be too short to scroll. */
let scrollsToList = false;
/** The task that the panel is open for, and what had the focus before it opened. */
let opened, opener;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const id = chosenTask();
  try {
    const [overview, schedules, task] = await Promise.all([
      ask(`overview${location.search}`),
      ask(`schedules${location.search}`),
      id &&
        ask(`tasks/${id}`).catch((error) => (error.status === 404 ? error : Promise.reject(error))),
    ]);
    // A slow reply must not draw over a later one.
    if (turn !== latest) return;
    readAt = Date.now();
    listed = { overview, query: location.search };
    showPools(overview);
    showSchedules(overview.schedules, schedules);
    showList(overview);
    if (task instanceof Error) showNotice(id, 'Not found', task.message);
    else if (task) showTask(task);
    part('problem').hidden = part('sign-in').hidden = true;
    main.hidden = false;
    main.classList.remove('stale', 'invalid', 'behind');
    if (scrollsToList) part('list').scrollIntoView();
    scrollsToList = false;
  } catch (error) {
    if (turn !== latest) return;
    showProblem(error);
    if (error.status === 401) return;
  }
  if (!document.hidden) timer = setTimeout(refresh, POLL_INTERVAL);
}

/** What was last known stays in view, dimmed, unless the operator may no longer see it. */
function showProblem({ message, status }) {
  // A mistake in the filter is mended in its form.
  main.hidden = status === 401 || status === 403 || (status !== 400 && !readAt);
  main.classList.add('stale');
  main.classList.toggle('invalid', status === 400);
  part('clear').hidden = status !== 400;
  show(part('problem-text'), [message]);
  const age = `What you see is from ${time(readAt)}, ${Math.round((Date.now() - readAt) / 1000)}s ago.`;
  show(part('data-age'), [!main.hidden && status !== 400 && age]);
  part('problem').hidden = status === 401 && !hasToken();
  part('sign-in').hidden = status !== 401;
  if (status === 401) part('token').focus();
}

/** Does not wait for the front end, so that the panel never shows a task that is not the chosen one. */
function showAddress() {
  const token = takeToken();
  if (token) setToken(token);
  const id = chosenTask();
  showFilter();
  if (listed && listed.query !== location.search) {
    // Until the reply comes, the list's links must not lead back to the filter before.
    showList(listed.overview);
    main.classList.add('behind');
  }
  if (id !== opened) {
    const focused = document.activeElement;
    const outside = focused !== document.body && !panel.contains(focused);
    panel.hidden = !id;
    if (id) {
      if (outside) opener = focused;
      showNotice(id, 'Task', 'Waiting for the front end…');
      if (!part('filter').contains(focused)) panel.focus({ preventScroll: true });
      if (part('schedules').contains(focused)) panel.scrollIntoView();
    } else if (!outside) {
      (opener?.isConnected ? opener : part('list')).focus({ preventScroll: true });
    }
    opened = id;
  }
  void refresh();
}

part('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(part('token').value.trim());
  part('token').value = '';
  void refresh();
});

part('filter').addEventListener('submit', (event) => event.preventDefault());
part('filter').addEventListener('input', ({ target }) => {
  const { name } = target;
  const tidy = valueOf(target);
  const address = addressWith({ [name]: tidy });
  go(name === 'id' && isId(tidy) ? address.replace(/#.*|$/, `#${tidy}`) : address, {
    replace: true,
  });
});

main.addEventListener('click', async (event) => {
  const { action, subject } = event.target.dataset;
  // A click anywhere on a row opens its task, unless it has selected some text.
  const row = getSelection().isCollapsed ? event.target.closest('tr') : undefined;
  const link = event.target.closest('a') ?? row?.querySelector('a');
  if (action) {
    await act(action, subject);
    await refresh();
  } else if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    follow(link);
  }
});

function follow(link) {
  const coversList = 'list' in link.dataset && getComputedStyle(panel).position === 'fixed';
  const turnsPage = part('pages').contains(link);
  if (part('schedules').contains(link) && !link.closest('ol')) part('schedule-list').scroll(0, 0);
  go(coversList ? link.search : link.href);
  scrollsToList = coversList || turnsPage;
}

addEventListener('keydown', ({ key }) => {
  if (key === 'Escape' && opened && !part('dialog').open) go('#');
});
addEventListener('popstate', showAddress);
document.addEventListener('visibilitychange', refresh);
showAddress();
