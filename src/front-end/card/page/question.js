// A question as a form.
import { element } from '../../operator/page/draw.js';
import { words } from '../../operator/page/format.js';
import { askHost, isWebLink, reportHeight } from './host.js';

const INPUT_TYPES = { email: 'email', uri: 'url', date: 'date', 'date-time': 'datetime-local' };

/** `send` takes the answer, and rejects if the server refuses it. */
export function drawQuestion({ message, schema, url }, send) {
  const problem = element('p', { class: 'problem', role: 'alert' });
  const form = element('form', { 'aria-label': message }, element('p', {}, message));
  const button = (label, act, kind) => {
    const made = element('button', { type: 'button', class: kind }, label);
    made.addEventListener('click', async () => {
      // A disabled button would lose the focus.
      if (made.ariaDisabled === 'true') return;
      made.ariaDisabled = 'true';
      problem.textContent = '';
      await act().catch((error) => (problem.textContent = error.message));
      made.ariaDisabled = 'false';
      reportHeight();
    });
    return made;
  };

  const buttons = url ? addLink(form, url, button, send) : addFields(form, schema, button, send);
  const decline = button('Decline', () => send({ action: 'decline' }));
  form.append(problem, element('div', { class: 'buttons' }, ...buttons, decline));
  return form;
}

function addLink(form, url, button, send) {
  const { protocol, host: site, pathname, search, hash } = new URL(url);
  const address = [`${protocol}//`, element('b', {}, site), pathname + search + hash];
  form.append(element('p', { class: 'address' }, ...(isWebLink(url) ? address : [url])));
  const open = async () => {
    if (!isWebLink(url) || !(await askHost('ui/open-link', { url })))
      throw new Error('The link was not opened. Copy it into your browser.');
  };
  return [button('Open link', open, 'primary'), button('Done', () => send({ action: 'accept' }))];
}

function addFields(form, { properties, required = [] }, button, send) {
  const fields = Object.entries(properties).map(([name, schema]) => ({
    name,
    ...drawField(name, schema, required.includes(name)),
  }));
  form.append(...fields.map(({ node }) => node));
  const accept = async () => {
    if (!form.reportValidity()) return;
    const content = Object.fromEntries(
      fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined),
    );
    await send({ action: 'accept', content });
  };
  const submit = button(fields.length > 0 ? 'Submit' : 'Accept', accept, 'primary');
  form.addEventListener('submit', (event) => event.preventDefault());
  // A sandbox may forbid forms, and then there is no `submit` event.
  form.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.isComposing || !event.target.matches('input')) return;
    event.preventDefault();
    submit.click();
  });
  return [submit];
}

/** Gives its `node`, and `read`, which gives its value or `undefined`. */
function drawField(name, schema, required) {
  const title = schema.title ?? words(name).replace(/^./, (first) => first.toUpperCase());
  const hint = schema.description && element('small', {}, schema.description);
  if (schema.type === 'boolean') {
    const { node, box } = drawCheckbox(title, schema.default === true, hint);
    return { node, read: () => box.checked };
  }

  const label = [title, !required && element('small', {}, ' (optional)')];
  const several = schema.type === 'array' && choicesOf(schema.items ?? {});
  if (several) {
    const boxes = several.map(([value, text]) =>
      drawCheckbox(text, defaultsOf(schema).includes(value)),
    );
    const children = [element('legend', {}, ...label), ...boxes.map(({ node }) => node), hint];
    const read = () => {
      const chosen = several.filter((_, at) => boxes[at].box.checked).map(([value]) => value);
      return required || chosen.length > 0 || schema.default ? chosen : undefined;
    };
    return { node: element('fieldset', { class: 'field' }, ...children), read };
  }

  const { control, parse } = drawControl(schema);
  control.required = required;
  return {
    node: element('label', { class: 'field' }, element('span', {}, ...label), control, hint),
    read: () => (control.value === '' ? undefined : parse(control.value)),
  };
}

const defaultsOf = (schema) => [schema.default ?? []].flat();

function drawCheckbox(text, checked, hint) {
  const box = element('input', { type: 'checkbox', checked: Boolean(checked) });
  return { box, node: element('label', { class: 'choice' }, box, element('span', {}, text), hint) };
}

/** Pairs of a value and its title, if the schema lists its values. */
function choicesOf({ enum: values, enumNames, oneOf, anyOf }) {
  if (values) return values.map((value, at) => [value, String(enumNames?.[at] ?? value)]);
  const options = oneOf ?? anyOf;
  if (!options?.every((option) => option.const !== undefined)) return undefined;
  return options.map((option) => [option.const, String(option.title ?? option.const)]);
}

function drawControl(schema) {
  const { type, format, default: value } = schema;
  const choices = choicesOf(schema);
  if (choices) {
    const options = choices.map(([choice, text], at) =>
      element('option', { value: at, selected: choice === value }, text),
    );
    const control = element('select', {}, element('option', { value: '' }), ...options);
    return { control, parse: (at) => choices[at][0] };
  }
  if (type === 'array') {
    const control = element(
      'textarea',
      { placeholder: 'One on each line' },
      defaultsOf(schema).join('\n'),
    );
    const item = /number|integer/.test(schema.items?.type) ? Number : String;
    return { control, parse: (text) => text.split('\n').filter(Boolean).map(item) };
  }
  if (type !== 'string') {
    const step = type === 'integer' ? 1 : 'any';
    const limits = { min: schema.minimum, max: schema.maximum, step };
    return { control: element('input', { type: 'number', value, ...limits }), parse: Number };
  }
  const limits = { minlength: schema.minLength, maxlength: schema.maxLength };
  const control = element('input', { type: INPUT_TYPES[format] ?? 'text', value, ...limits });
  if (format !== 'date-time') return { control, parse: String };
  // The control shows local time, and has no zone.
  const time = new Date(value);
  control.step = 'any';
  control.valueAsNumber = time.getTime() - time.getTimezoneOffset() * 60_000;
  return { control, parse: (local) => new Date(local).toISOString() };
}
