// Which task each card has found, for a host that draws a card again but has no result to give it.
// A host's cards may share this storage, or have none.

const STORAGE_KEY = 'longhaul tasks';
const MAX_REMEMBERED = 100;

/** Pairs of a call's id and its task's, oldest first. */
export function remembered() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    return new Map();
  }
}

export function remember(callId, taskId) {
  const pairs = [...remembered().set(callId, taskId)].slice(-MAX_REMEMBERED);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(pairs));
  } catch {
    // The card then waits for the call's result, the next time that it is drawn.
  }
}
