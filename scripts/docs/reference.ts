import type { Command } from 'commander';
import { formatSize } from '../../src/base/quantity.js';
import { createProgram } from '../../src/cli/program.js';
import { ALL_SETTINGS } from '../../src/cli/settings.js';
import { fileTools } from '../../src/front-end/files/file-tools.js';
import { handleTools } from '../../src/front-end/mcp/handles/handle-tools.js';
import { METRICS } from '../../src/process/metrics/definitions.js';
import { ERROR_KINDS } from '../../src/task/error-kinds.js';
import { LIMITS } from '../../src/task/limits.js';
import { describeTool } from '../../src/tool/describe.js';
import { transferTools } from '../../workers/transfers.js';
import { LABEL_VALUES } from './label-values.js';
import { code, escaped, section, table } from './markdown.js';

const TABLES = { settings, commands, tools, errors, metrics, limits };

/** The page, with what stands between `<!-- NAME -->` and `<!-- /NAME -->` made afresh. */
export function withTables(page: string): string {
  return Object.entries(TABLES).reduce((text, [name, parts]) => {
    const between = new RegExp(`(?<=<!-- ${name} -->\n)[^]*(?=<!-- /${name} -->)`);
    if (!between.test(text)) throw new Error(`The page has no markers for "${name}".`);
    return text.replace(between, () => `\n${parts().join('\n\n')}\n\n`);
  }, page);
}

function settings(): string[] {
  const groups = {
    'Every process': [undefined, 'supervisor'],
    'Front ends': ['front end'],
    Workers: ['worker'],
  };
  return Object.entries(groups).map(([title, roles]: [string, unknown[]]) => {
    const rows = ALL_SETTINGS.filter(({ role }) => roles.includes(role)).map(
      ({ flag, variable, help, default: value, otherwise }) => [
        code(flag) + (variable.startsWith('LONGHAUL_') ? '' : ` (${code(variable)})`),
        value === undefined ? otherwise! : code(value),
        help,
      ],
    );
    return section(title, table(['flag', 'default', 'meaning'], rows));
  });
}

function commands(): string[] {
  const all = leavesOf(createProgram());
  const clients = all.filter(({ options }) => options.some(({ long }) => long === '--url'));
  const others = all.filter((command) => !clients.includes(command));
  const list = (some: Command[]): string =>
    table(
      ['command', 'what it does'],
      some.map((command) => [
        code(`${nameOf(command)}${command.usage().replace('[options]', '')}`),
        command.description(),
      ]),
    );

  const flags = new Map<string, { cells: [string, string]; users: Command[] }>();
  for (const command of all) {
    for (const option of command.options) {
      if (option.hidden || ALL_SETTINGS.some(({ flag }) => flag === option.long)) continue;
      const help = escaped(command.createHelp().optionDescription(option));
      const key = option.flags + help;
      if (!flags.has(key)) flags.set(key, { cells: [code(option.flags), help], users: [] });
      flags.get(key)!.users.push(command);
    }
  }
  const rows = [...flags.values()].map(({ cells: [flag, help], users }) => {
    const everyClient = clients.every((client) => users.includes(client));
    const named = users.filter((user) => !(everyClient && clients.includes(user)));
    const names = [...(everyClient ? ['every client'] : []), ...named.map(nameOf).map(code)];
    return [flag, names.join(', '), help];
  });
  return [
    section('Client commands', list(clients)),
    section('Other commands', list(others)),
    section('Flags', table(['flag', 'commands', 'meaning'], rows)),
  ];
}

function leavesOf(command: Command): Command[] {
  if (command.commands.length === 0) return [command];
  const visible = command.createHelp().visibleCommands(command);
  return command.commands.filter((child) => visible.includes(child)).flatMap(leavesOf);
}

function nameOf(command: Command): string {
  return command.parent?.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();
}

interface Schema {
  type?: string;
  enum?: string[];
  default?: unknown;
  description?: string;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

function tools(): string[] {
  // The services are used only once a tool is called.
  const all = [
    ...transferTools().filter(({ internal }) => !internal),
    ...fileTools(undefined as never),
    ...handleTools(undefined as never),
  ];
  const firstUse = new Map<string, string>();
  return all.map((tool) => {
    const rows = fieldsOf(describeTool(tool, false).inputSchema as Schema).map(
      ([name, { type, enum: values, default: value, description = '' }, required]) => {
        const first = description.length > 60 && firstUse.get(description);
        if (!first) firstUse.set(description, tool.name);
        const notes = [values?.map(code).join(', ') ?? type];
        if (required) notes.push('required');
        if (value !== undefined) notes.push(`default ${code(value)}`);
        return [
          code(name),
          notes.join('; '),
          first ? `As in ${code(first)}.` : escaped(description),
        ];
      },
    );
    const summary = tool.description.split(/(?<=\.) /)[0]!;
    return section(code(tool.name), summary, table(['argument', 'type', 'meaning'], rows));
  });
}

function fieldsOf({ properties = {}, required }: Schema, prefix = ''): [string, Schema, boolean][] {
  return Object.entries(properties).flatMap(([name, field]): [string, Schema, boolean][] => [
    [prefix + name, field, required?.includes(name) ?? false],
    ...fieldsOf(field.items ?? {}, `${name}[].`),
  ]);
}

function errors(): string[] {
  return Object.entries(ERROR_KINDS).map(([title, kinds]) => {
    const rows = Object.entries(kinds).map(([kind, meaning]) => [code(kind), meaning]);
    return section(title, table(['kind', 'meaning'], rows));
  });
}

function metrics(): string[] {
  const all = Object.values(METRICS);
  const rows = all.map(({ name, type, labels, source, help }) => [
    code(name + (labels.length > 0 ? `{${labels.join(',')}}` : '')),
    type,
    source,
    help,
  ]);
  const values = Object.entries(LABEL_VALUES).flatMap(([key, labels]) =>
    Object.entries<readonly string[]>(labels).map(([label, words]) => [
      code(METRICS[key as keyof typeof METRICS].name),
      code(label),
      words.map(code).join(', '),
    ]),
  );
  return [
    table(['metric', 'type', 'source', 'meaning'], rows),
    table(['metric', 'label', 'values'], values),
  ];
}

const FAILS = 'the task fails';

/** What each fixed limit is of, and what happens past it. */
const LIMITED: Record<keyof typeof LIMITS, [what: string, past: string]> = {
  jsonDepth: ["depth of a message's JSON", 'HTTP 400'],
  messagesPerBatch: ['messages in a JSON-RPC batch', 'HTTP 400'],
  idsPerSubscription: ['task ids in a subscription', '`-32602`'],
  keyLength: ["characters in an idempotency key or a question's key", 'the call or task fails'],
  ownerLength: ["characters in an owner's name", 'the request fails'],
  claimsBytes: ["a caller's claims", 'the request fails'],
  questionsPerTask: ['questions in a task', FAILS],
  questionBytes: ['a question or an answer', 'the task fails, or the answer is refused'],
  memoBytes: ["a step's result, a checkpoint, or what `prepare` returns", 'the call or task fails'],
  memosPerTask: ['steps and checkpoints in a task', FAILS],
  memoBytesPerTask: ['their total size', FAILS],
  waitsPerTask: ['sleeps, callbacks, calls and maps in a task', FAILS],
  mapInputs: ['inputs of a map', FAILS],
  mapBytes: ["a map's inputs, or its results", FAILS],
  childDepth: ['levels of child tasks', FAILS],
  callbackBytes: ["a callback's body", 'HTTP 413'],
  messageLength: ['characters in a status or log message', 'it is truncated'],
  logLines: ["messages in a task's log", 'the oldest are dropped'],
  outputPerWrite: ['characters in one write of live output', 'the oldest are dropped'],
  outputEntries: ['writes of live output that are kept', 'the oldest are dropped'],
  outputBytes: ['their total size', 'the oldest are dropped'],
  outputPerHandle: ['characters of output in a handle', 'the oldest are left out'],
  resourceBytes: ['a file in `resources/read`', 'a link is returned'],
  linksPerResult: ['files with a `resource_link` in one result', 'the rest get none'],
  startsPerSpan: ["the `max` of a tool's `rateLimit`", 'the tool is rejected'],
};

function limits(): string[] {
  const rows = Object.entries(LIMITED).map(([key, [what, past]]) => {
    const value = LIMITS[key as keyof typeof LIMITS];
    return [what, key.includes('Bytes') ? formatSize(value) : value.toLocaleString('en'), past];
  });
  return [table(['limit', 'value', 'when exceeded'], rows)];
}
