// The header, and a card for each pool.
import { actionButton, badge, element, fact, part, show } from './draw.js';
import { counted, number, time } from './format.js';

const WAITS = { question: 'input', sleep: 'a sleep', callback: 'a callback', children: 'children' };

export function showPools({ namespace, version, frontEnds, workers, pools, waits }) {
  const running = `${counted(frontEnds, 'front end')} · ${counted(workers, 'worker')}`;
  show(part('deployment'), [`${running} · namespace ${namespace} · version ${version}`]);
  const waiting = Object.entries(waits).flatMap(([kind, count]) =>
    count > 0 ? `${number(count)} for ${WAITS[kind]}` : [],
  );
  show(part('waits'), [waiting.length > 0 && `Open waits: ${waiting.join(', ')}`]);
  show(part('pools'), pools.map(drawPool));
}

function verdict({ depth, workers, slots, used, draining, pausedAt }) {
  if (pausedAt) return badge('parked', 'paused');
  if (workers === 0 && draining > 0) return badge('delayed', 'draining');
  if (workers === 0) return badge(depth.waiting > 0 ? 'failed' : 'idle', 'no workers');
  if (depth.waiting > 0 && used - draining >= slots) return badge('delayed', 'all slots busy');
  if (depth.active + depth.waiting > 0) return badge('succeeded', 'flowing');
  return depth.held > 0 ? badge('held', 'at a limit') : badge('idle');
}

function describeUse({ workers, slots, used, draining }) {
  const parts = [
    workers > 0
      ? `${number(used - draining)} of ${counted(slots, 'slot')} in use, on ${counted(workers, 'worker')}`
      : 'No worker takes tasks',
    draining > 0 && `${counted(draining, 'task')} still on a stopping worker`,
  ];
  return parts.filter(Boolean).join(' · ');
}

function drawPool(status) {
  const { pool, depth, slots, used, draining, oldestWait, pausedAt } = status;
  return element(
    'article',
    { class: 'card', 'aria-label': pool, 'data-key': pool, tabindex: -1 },
    element(
      'div',
      { class: 'heading' },
      element('h3', {}, pool),
      verdict(status),
      pausedAt ? actionButton('resume', 'Resume', pool) : actionButton('pause', 'Pause', pool),
    ),
    element('progress', { value: used - draining, max: slots || 1, 'aria-label': 'Slots in use' }),
    element('p', { class: 'quiet' }, pausedAt && `Since ${time(pausedAt)}. `, describeUse(status)),
    element(
      'dl',
      { class: 'figures' },
      ...Object.entries(depth).map(([state, count]) => fact(state, number(count))),
      fact('oldest wait', depth.waiting > 0 ? oldestWait : '–'),
    ),
  );
}
