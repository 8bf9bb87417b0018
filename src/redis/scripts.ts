import { readFileSync } from 'node:fs';
import { EVENT_RETENTION, MAX_EVENTS } from '../task/event.js';
import { LIMITS } from '../task/limits.js';
import { FORMAT } from '../task/record.js';
import { MAX_RUNS } from '../task/schedule.js';
import { STATUS_OF, TRANSITIONS } from '../task/states.js';
import {
  CLEANUP_DEADLINE,
  MAX_CLEANUP_ATTEMPTS,
  MAX_DEATHS,
  RECONCILE_INTERVAL,
} from '../task/timing.js';
import { USAGE_DAYS } from '../task/usage.js';

const CONSTANTS = {
  MAX_WAITS: LIMITS.waitsPerTask,
  MAX_MAP_RESULTS: LIMITS.mapBytes,
  MAX_LOG_LINES: LIMITS.logLines,
  MAX_OUTPUT_ENTRIES: LIMITS.outputEntries,
  MAX_OUTPUT_BYTES: LIMITS.outputBytes,
  MAX_RUNS,
  FORMAT,
  TRANSITIONS,
  STATUS_OF,
  CLEANUP_DEADLINE,
  MAX_CLEANUP_ATTEMPTS,
  MAX_DEATHS,
  RECONCILE_INTERVAL,
  MAX_EVENTS,
  EVENT_RETENTION,
  USAGE_DAYS,
};
const INCLUDE = /^-- include ([\w-]+)\r?$/gm;
const COMMENT = /^ *--.*$/gm;
const FUNCTION = /^local function (\w+)\(.*?^end\r?$/gms;

/** Scripts that admit new work. All others run at `maxmemory` too, so that tasks can finish. */
const ADMITTING = new Set(['create', 'open-session', 'schedule-put']);

/**
 * The whole source of `lua/<name>.lua`: what it uses of the constants and of the parts of
 * `lua/shared` that it includes, and its own body, which `run_batch` in base.lua runs.
 */
export function assemble(name: string): string {
  const parts = new Map<string, string>();
  const gather = (source: string): string => {
    for (const [, part = ''] of source.matchAll(INCLUDE)) {
      if (!parts.has(part)) parts.set(part, gather(read(`shared/${part}`)));
    }
    return source;
  };
  const body = gather(read(name));
  // Lua defines every function anew on each call, and searches the enclosing function's variables
  // for each that it uses. Those of base.lua are the most used, so they stay out of that search.
  const [base, ...others] = parts.values();
  const main = [...others, `return run_batch(function()\n${body}\nend)`].join('\n');
  const code = withoutUnused(`${base}\nreturn (function()\n${main}\nend)()`.replace(COMMENT, ''));
  const constants = Object.entries(CONSTANTS)
    .filter(([constant]) => code.includes(constant))
    .map(([constant, value]) => `local ${constant} = ${literal(value)}`);
  return [ADMITTING.has(name) ? '#!lua' : '#!lua flags=allow-oom', ...constants, code].join('\n');
}

function withoutUnused(code: string): string {
  const uses = new Map<string, number>();
  for (const word of code.split(/\W+/)) uses.set(word, (uses.get(word) ?? 0) + 1);
  const less = code.replace(FUNCTION, (whole, name: string) => (uses.get(name) === 1 ? '' : whole));
  return less === code ? code : withoutUnused(less);
}

function read(name: string): string {
  return readFileSync(new URL(`lua/${name}.lua`, import.meta.url), 'utf8');
}

function literal(value: unknown): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const fields = Object.entries(value).map(([field, item]) => `${field} = ${literal(item)}`);
  return `{ ${fields.join(', ')} }`;
}
