import { isJsonObject } from '../base/json.js';

/** What may be said of an error to an operator, who is never shown its message. */
export interface ErrorLabel {
  /** The `kind` of a `ToolError` or a `RetryLater`. */
  kind?: string;
  /** The class of any other error. */
  class?: string;
  counts?: FailureCounts;
}

/** How many of the things that a tool worked on have failed. */
export interface FailureCounts {
  /** What is counted, in the plural, such as `files`. */
  unit: string;
  total: number;
  /** By kind of failure, such as `{ not_found: 2 }`. */
  failed: Record<string, number>;
}

const IDENTIFIER = /^[a-z][\w-]{0,39}$/i;
const MAX_KINDS = 8;
const OTHER = 'other';
/** Lua's JSON keeps 14 digits. */
const MAX_COUNT = 1e14;

/** Anything but a short identifier may be a user's text, and is left out. */
export function labelOf(field: 'kind' | 'class', word: unknown): ErrorLabel | undefined {
  return isIdentifier(word) ? { [field]: word } : undefined;
}

/**
 * Counts that are safe to store unsealed, or nothing if they make no sense. Rare kinds, and those
 * that are no identifier, are counted as `other`.
 */
export function countsOf(given: unknown): FailureCounts | undefined {
  if (!isJsonObject(given)) return undefined;
  const { unit, total, failed } = given;
  if (!isIdentifier(unit) || !isCount(total) || !isJsonObject(failed)) return undefined;
  if (!Object.values(failed).every(isCount)) return undefined;
  const kinds = byFrequency(failed as FailureCounts['failed']);
  const sum = sumOf(kinds);
  if (sum === 0 || sum > total) return undefined;
  const named = kinds.filter(([kind]) => isIdentifier(kind) && kind !== OTHER).slice(0, MAX_KINDS);
  const rest = sum - sumOf(named);
  return { unit, total, failed: Object.fromEntries(rest > 0 ? [...named, [OTHER, rest]] : named) };
}

/** Such as "3 of 20 files failed: 2 not_found, 1 forbidden". */
export function describeCounts({ unit, total, failed }: FailureCounts): string {
  const kinds = byFrequency(failed);
  const each = kinds.map(([kind, count]) => `${count} ${kind}`);
  return `${sumOf(kinds)} of ${total} ${unit} failed: ${each.join(', ')}`;
}

function isIdentifier(word: unknown): word is string {
  return typeof word === 'string' && IDENTIFIER.test(word);
}

function isCount(value: unknown): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= 0 && value < MAX_COUNT;
}

/** With `other` last. Ties go by name, since Lua does not keep the order of keys. */
function byFrequency(failed: FailureCounts['failed']): [string, number][] {
  return Object.entries(failed)
    .filter(([, count]) => count > 0)
    .toSorted(
      ([a, m], [b, n]) => Number(a === OTHER) - Number(b === OTHER) || n - m || (a < b ? -1 : 1),
    );
}

function sumOf(kinds: [string, number][]): number {
  return kinds.reduce((sum, [, count]) => sum + count, 0);
}
