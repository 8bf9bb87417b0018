// Numbers, times and names, each in one form all over the page.

const TIME = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  hourCycle: 'h23',
});
/** A quoted name, which stays as it is; an ISO time; or a long number. */
const FIGURE = /"[^"]*"|(\d{4}-\d\d-\d\dT[\d:.]+Z)|(\b\d{4,})/g;

export const number = (count) => count.toLocaleString('en');
export const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;
export const words = (name) => name.replaceAll('_', ' ');
export const time = (ms) => TIME.format(ms);

/** A status message is written for clients, with its times in UTC. */
export function localized(message) {
  return message.replace(FIGURE, (quoted, iso, digits) => {
    if (iso) return time(Date.parse(iso));
    return digits ? number(Number(digits)) : quoted;
  });
}

/** Why a task or a schedule is left as it is. Each follows a count, or "It cannot be …:". */
const OBSTACLES = {
  ended: 'ended already',
  expired: 'expired',
  moved_on: 'no longer matching the filter',
  live: 'not ended yet',
  succeeded: 'succeeded',
  last_run_live: 'its last run has not ended',
  child: 'a child of another task',
  cleaning_up: 'still stopping or cleaning up',
  retried: 'retried already',
  not_kept: 'arguments not kept (see --keep-failed)',
  outcome_unknown: 'outcome unknown',
  unknown_tool: 'tool no longer served',
  prepare_asks: 'the tool asks a question before it starts',
  call_refused: 'the tool now refuses the call',
  error: "an error, which is in the front end's log",
};

/** An unknown outcome is the one obstacle that an operator can override. */
export const canRetry = ({ retryObstacle }) =>
  !retryObstacle || retryObstacle === 'outcome_unknown';

export const obstacleText = (obstacle) => OBSTACLES[obstacle] ?? `refused (${words(obstacle)})`;
