import { z } from 'zod';
import { messageOf } from '../base/errors.js';
import { formatDuration, parseDuration, parseSize } from '../base/quantity.js';

/** Which processes a setting matters to. `start` and `stdio` take them all. */
export type Role = 'front end' | 'worker' | 'supervisor';

export interface SettingInfo {
  /** One line, for `--help` and the docs. */
  help: string;
  /** The word in `--flag <value>`. A switch has none. */
  value?: string;
  /** The default, as a user would write it. */
  default?: string;
  /** What happens without a value, where there is no default. */
  otherwise?: string;
  /** Every one, unless given. */
  role?: Role;
  /** Where it is not `LONGHAUL_` and the name. */
  variable?: string;
}

export const settingInfo = z.registry<SettingInfo>();

/** A setting that always has a value. */
export function setting<Kind extends z.ZodType>(
  kind: Kind,
  info: SettingInfo & { default: string },
): z.ZodPrefault<Kind> {
  const schema = kind.prefault(info.default as never);
  settingInfo.add(schema, info);
  return schema;
}

export function optionalSetting<Kind extends z.ZodType>(
  kind: Kind,
  info: Omit<SettingInfo, 'default'>,
): z.ZodOptional<Kind> {
  const schema = kind.optional();
  settingInfo.add(schema, info);
  return schema;
}

/** Keeps the text, so that checked settings can be handed to `transferTools` and checked again. */
export function checkedBy(parse: (value: string) => unknown): (value: string) => string {
  return (value) => {
    parse(value);
    return value;
  };
}

/** A kind of value that `parse` reads. What `parse` throws becomes the error message. */
export function parsed<Output, Input>(
  input: z.ZodType<Input, Input>,
  parse: (value: Input) => Output,
): z.ZodType<Output, Input> {
  return input.transform((value, ctx) => {
    try {
      return parse(value);
    } catch (error) {
      ctx.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
}

export const text: z.ZodType<string, string> = z.string().trim();

const textOrNumber = z.union([z.string(), z.number()], 'expected text or a number');
type Amount = z.ZodType<number, string | number>;

/** The most that a timer can wait, rounded down. */
const MAX_DURATION = 24 * 86_400_000;

export function duration(min = 0, max = MAX_DURATION): Amount {
  return parsed(textOrNumber, (value) => {
    const ms = parseDuration(value);
    if (ms >= min && ms <= max) return ms;
    throw new RangeError(`must be between ${formatDuration(min)} and ${formatDuration(max)}`);
  });
}

export const size: Amount = parsed(textOrNumber, parseSize);

export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): Amount {
  return parsed(textOrNumber, (value) => {
    const digits = String(value).trim();
    const number = /^\d+([_,]\d{3})*$/.test(digits) ? Number(digits.replace(/\D/g, '')) : NaN;
    if (number >= min && number <= max) return number;
    const range = max === Number.MAX_SAFE_INTEGER ? `, ${min} or more` : ` from ${min} to ${max}`;
    throw new RangeError(`${JSON.stringify(value)} is not valid; write a whole number${range}`);
  });
}

export const toggle: z.ZodType<boolean, string | boolean> = parsed(
  z.union([z.string(), z.boolean()]),
  (value) => {
    const word = String(value).trim();
    if (/^(true|yes|on|1|false|no|off|0)$/i.test(word)) return /^(true|yes|on|1)$/i.test(word);
    throw new RangeError(`${JSON.stringify(value)} is not valid; write true or false`);
  },
);

export function choice<const Word extends string>(...words: Word[]): z.ZodType<Word, string> {
  return parsed(text, (value) => {
    const word = words.find((known) => known === value.toLowerCase());
    if (word) return word;
    throw new RangeError(`${JSON.stringify(value)} is not valid; write ${words.join(', ')}`);
  });
}

/** Items with commas between them, or an array. `parse` reads each item. */
export function list<Item>(parse: (item: string) => Item): z.ZodType<Item[], string | string[]> {
  return parsed(z.union([z.string(), z.array(z.string())]), (value) =>
    (typeof value === 'string' ? value.split(/[,\n]/) : value)
      .map((item) => item.trim())
      .filter(Boolean)
      .map(parse),
  );
}

/** An http or https URL, without a trailing slash. */
export function parseHttpUrl(value: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.search || url.hash) {
    throw new RangeError('write a plain http or https URL, such as https://mcp.example.com');
  }
  return url.href.replace(/\/+$/, '');
}
