// The one dialog, in which an action asks, shows its progress, and says what it has done.
import { element, part, show } from './draw.js';

const dialog = part('dialog');
const [heading, no, yes] = ['dialog-title', 'no', 'yes'].map(part);

/** What the buttons do in the view that is shown. */
let onYes, onStop;
/** Takes the focus if the button that opened the dialog has gone by the time that it closes. */
let home;

export const paragraph = (text) => element('p', {}, text);

/**
 * Lends the dialog to `run`, and shows what that throws. Once the dialog is closed, each method
 * throws, which ends the action before its next request.
 */
export async function withDialog(verb, run) {
  const closed = new AbortController();
  const { signal } = closed;
  // The event comes a moment after the closing, by when the dialog may be open for this action.
  dialog.addEventListener('close', () => dialog.open || closed.abort(), { signal });
  home = document.activeElement.closest('[tabindex]');
  yes.dataset.verb = verb;
  const open = (view) => {
    signal.throwIfAborted();
    draw(view);
  };
  try {
    await run({
      tell: (title, body) => open({ title, body, back: 'Close' }),
      working: (title, body, stop) => open({ title, body, back: 'Stop', stop }),
      confirm: (title, body, label) =>
        new Promise((accept, reject) => {
          open({ title, body, back: 'Go back', label, accept });
          signal.addEventListener('abort', () => reject(signal.reason));
        }),
      offer: (label, enabled) => signal.aborted || offer(label, enabled),
      close: () => signal.aborted || dialog.close(),
    });
  } catch (error) {
    if (!signal.aborted)
      draw({ title: 'That did not finish', body: [paragraph(error.message)], back: 'Close' });
  } finally {
    closed.abort();
  }
}

/** Sets everything, so that nothing is left of the view before. */
function draw({ title, body, back, label, accept, stop }) {
  const isNew = !dialog.open || no.textContent !== back;
  show(heading, [title]);
  part('dialog-body').replaceChildren(...body.filter(Boolean));
  show(no, [back]);
  offer(label);
  [onYes, onStop] = [accept, stop];
  if (!dialog.open) dialog.showModal();
  // A second press of the key that confirmed must neither stop the work nor hide its result.
  if (isNew) (accept ? no : heading).focus();
}

function offer(label, enabled = true) {
  show(yes, [label]);
  yes.hidden = !label;
  yes.disabled = !enabled;
}

dialog.addEventListener('click', ({ target, detail: clicks }) => {
  // By the second half of a double click, another button may be under the pointer.
  if (clicks > 1) return;
  if (target === yes) onYes();
  if (target === no) (onStop ?? (() => dialog.close()))();
});
dialog.addEventListener('cancel', (event) => {
  if (!onStop) return;
  event.preventDefault();
  onStop();
});
dialog.addEventListener('close', () => {
  const focused = document.activeElement;
  if (!dialog.open && (focused === document.body || dialog.contains(focused)))
    home?.focus({ preventScroll: true });
});
