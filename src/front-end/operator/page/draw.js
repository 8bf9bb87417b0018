// Makes and updates elements. All text goes in as text nodes, never as markup.
import { localized, number, words } from './format.js';

export const part = (id) => document.getElementById(id);

/** An attribute or a child that is `false` or `undefined` is left out. */
export function element(name, attributes, ...children) {
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(attributes))
    if (value !== undefined && value !== false) made.setAttribute(key, value);
  made.append(...children.filter(Boolean));
  return made;
}

/**
 * Makes `parent` hold these, changing only what differs, so that focus and selection survive. An
 * element with a `data-key` is only ever updated from one with the same key: what has the focus
 * never comes to stand for another task, or another action. If it goes, the focus passes to the
 * nearest element around it that has a `tabindex`.
 */
export function show(parent, children) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const nodes = children.filter(Boolean).map((child) => {
    const next = typeof child === 'string' ? document.createTextNode(child) : child;
    const old = unused.get(keyOf(next))?.shift();
    if (old && !old.isEqualNode(next)) update(old, next);
    return old ?? next;
  });
  for (const node of [...unused.values()].flat()) {
    if (node.contains(document.activeElement))
      parent.closest('[tabindex]')?.focus({ preventScroll: true });
    node.remove();
  }

  let place = parent.firstChild;
  for (const node of nodes) {
    // Moving a node takes the focus from it, so the others move around that one.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = next.data);
  for (const name of old.getAttributeNames())
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    // The page's security policy allows styles from a script, but not as an attribute.
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  show(old, Array.from(next.childNodes));
}

export const quiet = (...children) => element('span', { class: 'quiet' }, ...children);

export const badge = (kind, text = words(kind)) =>
  element('span', { class: `badge ${kind}` }, text);

export const fact = (name, ...value) =>
  element('div', { 'data-key': name }, element('dt', {}, name), element('dd', {}, ...value));

export const taskLink = (id) =>
  element('a', { href: `#${id}`, class: 'id', 'data-key': id }, id.slice(0, 8));

/** A click on it runs the action of that name in actions.js, which is given `subject`. */
export const actionButton = (action, label, subject) =>
  element(
    'button',
    { 'data-action': action, 'data-subject': subject, 'data-key': `${action} ${subject}` },
    label,
  );

/** What a child is to its parent. */
export const roleOf = ({ batch, item }) =>
  batch ? 'batch' : item !== undefined && `item ${number(item)}`;

export function drawProgress({ fraction, detail, status, live, error }) {
  // Counts name their own kinds.
  const label = !error?.counts && (error?.kind ?? error?.class);
  const text = localized(detail);
  return [
    live &&
      fraction !== undefined &&
      element('progress', { value: fraction, class: status, 'aria-label': 'Progress' }),
    element(
      'p',
      { class: 'quiet', title: text },
      label && element('code', {}, label),
      label && ' ',
      text,
    ),
  ];
}
