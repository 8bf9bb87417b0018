// Draws a task as card/view.ts describes it. All text goes in as text nodes, never as markup.
import { element, part, show } from '../../operator/page/draw.js';
import { localized } from '../../operator/page/format.js';
import { askHost, host, isWebLink, reportHeight } from './host.js';
import { drawQuestion } from './question.js';

const RING = 'M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13';
const ICONS = {
  working: 'M8 1.5a6.5 6.5 0 1 1-6.5 6.5',
  waiting: `${RING}M8 4.5V8l2.2 1.5`,
  asking: `${RING}M6.2 6.3a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.1M8 11.3v.1`,
  succeeded: `${RING}M5.2 8.2l2 2l3.6-4.2`,
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  cancelled: `${RING}M3.5 12.5l9-9`,
  away: `${RING}M8 4.8v3.7M8 11.1v.1`,
};

/** An icon and a word for each stage. */
const STAGES = {
  working: ['working', 'Running'],
  waiting: ['waiting', 'Waiting'],
  asking: ['asking', 'Needs input'],
  succeeded: ['succeeded', 'Done'],
  tool_error: ['failed', 'Failed'],
  failed: ['failed', 'Failed'],
  timed_out: ['failed', 'Timed out'],
  interrupted: ['failed', 'Interrupted'],
  cancelled: ['cancelled', 'Cancelled'],
  expired: ['waiting', 'Expired'],
  away: ['away', 'Reconnecting'],
};

/** The forms on show, by their question. A form is made once, so that what is typed in it stays. */
const forms = new Map();

export function drawCard({ task, subject, output, away, notice }, actions) {
  const { ended, fraction, figures = [], files = [], moreFiles } = task;
  const [icon, word] = STAGES[away && !ended ? 'away' : task.stage];
  const hadFocus = document.activeElement !== document.body;
  part('card').hidden = false;
  part('card').className = ended ? 'ended' : '';
  drawIcon(icon);
  show(part('title'), [task.title]);
  show(part('state'), [task.stage === 'succeeded' ? `${word} in ${task.took}` : word]);
  part('cancel').hidden = Boolean(ended);
  show(part('subject'), [files.length === 0 && subject]);
  show(part('message'), [task.ownMessage ? localized(task.message) : task.message]);

  part('bar').hidden = fraction === undefined;
  part('bar').ariaValueNow = Math.floor(fraction * 100);
  part('done').style.width = `${fraction * 100}%`;
  // While the server is away, a rate and a time left are soon untrue.
  const current = [figures[0], !away && figures.slice(1).join(' · ')].filter(Boolean);
  show(
    part('figures'),
    current.map((figure) => element('span', {}, localized(figure))),
  );

  drawOutput(task.stage === 'succeeded' && files.length > 0 ? '' : output.trimEnd());
  drawQuestions(task.questions ?? [], actions.answer);
  if (files.length === 0 || !part('files').hasChildNodes()) {
    part('files').replaceChildren(...files.map((file) => drawFile(file, actions.notify)));
    if (moreFiles) part('files').append(element('li', {}, element('small', {}, moreFiles)));
  }
  const offline = away && !ended && 'The server is not answering. Trying again…';
  show(part('notice'), [offline || notice]);

  const focused = document.activeElement;
  if (hadFocus && document.hasFocus() && (focused === document.body || focused.hidden))
    part('card').focus({ preventScroll: true });
  reportHeight();
}

function drawIcon(name) {
  if (part('icon').className === name) return;
  const [svg, path] = ['svg', 'path'].map((tag) =>
    document.createElementNS('http://www.w3.org/2000/svg', tag),
  );
  svg.setAttribute('viewBox', '0 0 16 16');
  path.setAttribute('d', ICONS[name]);
  svg.append(path);
  part('icon').className = name;
  part('icon').replaceChildren(svg);
}

function drawOutput(text) {
  const box = part('output');
  const atEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - 4;
  show(box, [text]);
  if (atEnd) box.scrollTop = box.scrollHeight;
}

function drawQuestions(questions, answer) {
  const open = new Map(questions.map((question) => [JSON.stringify(question), question]));
  for (const [id, form] of forms) {
    if (open.has(id)) continue;
    form.remove();
    forms.delete(id);
  }
  for (const [id, question] of open) {
    if (forms.has(id)) continue;
    const form = drawQuestion(question, (reply) => answer(question.key, reply));
    forms.set(id, form);
    part('questions').append(form);
  }
}

function drawFile({ name, size, link, url = link.uri }, notify) {
  const { openLinks, downloadFile } = host.capabilities;
  // A web link serves a file of any size, which a resource does not.
  const how =
    (openLinks && isWebLink(url) && ['ui/open-link', { url }]) ||
    (downloadFile && ['ui/download-file', { contents: [link] }]);
  const label = element(how ? 'button' : 'span', {}, name);
  if (how) {
    label.addEventListener('click', async () =>
      notify((await askHost(...how)) ? undefined : 'The file was not opened.'),
    );
  }
  return element('li', {}, label, size && element('small', {}, size));
}
