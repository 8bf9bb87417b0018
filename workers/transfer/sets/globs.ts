import ignore from 'ignore';
import { failure } from '../failures.js';

/** Each name in a path may be tried against every step, so this bounds the work for one name. */
const MAX_STEPS = 2000;
const CHARACTERS_PER_STEP = 16;
/** An escaped character, a class, or any other character. */
const TOKEN = /\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|./gs;
/** A slash that is not inside a class such as `[^/]`. */
const SEPARATOR = /(?<!(?<!\\)\[[^\]]*)\//;
const BRACES = /(?<!\\)\{([^{},]*,[^{}]*)\}/;

/** What a glob says between two slashes. */
interface Step {
  matches: (name: string) => boolean;
  /** Whether any number of folders may come before it. */
  deep: boolean;
  next?: Step;
  glob: { negated: boolean; foldersOnly: boolean };
}

/** How far the globs have got after one name of a path. */
interface Progress {
  name: string;
  matched: boolean;
  steps: Iterable<Step>;
}

interface GlobFilter {
  accepts(path: string): boolean;
  excludesFolder(path: string): boolean;
}

/** Matches relative paths as `.gitignore` does, and also takes `./name` and `*.{json,csv}`. */
export function globFilter(globs: { include?: string[]; exclude?: string[] }): GlobFilter {
  const included = globs.include?.length ? matcher(globs.include) : (): boolean => true;
  const excluded = globs.exclude?.length ? matcher(globs.exclude) : (): boolean => false;
  return {
    accepts: (path) => included(path, false) && !excluded(path, false),
    excludesFolder: (path) => excluded(path, true),
  };
}

/**
 * Goes through a path one name at a time. `ignore` is asked only about classes: on whole globs it
 * backtracks without bound, as for several `**` or `*[+-9]`, and it remembers every path.
 */
function matcher(globs: string[]): (path: string, isFolder: boolean) => boolean {
  const start: Progress = { name: '', matched: false, steps: expanded(globs).map(firstStep) };
  // Paths come in order, so most share their folders with the one before.
  const trail: Progress[] = [];
  return (path, isFolder) => {
    const names = path.split('/').filter((name) => name && name !== '.');
    let at = start;
    for (const [depth, name] of names.entries()) {
      if (depth === names.length - 1) return advance(at, name, isFolder).matched;
      if (trail[depth]?.name !== name) trail.splice(depth, Infinity, advance(at, name, true));
      at = trail[depth]!;
      if (at.matched) return true;
    }
    return false;
  };
}

/** Steps stay in the order of their globs, so the last glob that matches decides. */
function advance(from: Progress, name: string, isFolder: boolean): Progress {
  const steps = new Set<Step>();
  let matched = false;
  for (const step of from.steps) {
    if (step.deep) steps.add(step);
    if (!step.matches(name)) continue;
    if (step.next) steps.add(step.next);
    else if (isFolder || !step.glob.foldersOnly) matched = !step.glob.negated;
  }
  return { name, matched, steps };
}

/** Each glob as it is written, and then what its braces expand to. */
function expanded(globs: string[]): string[] {
  const all: string[] = [];
  let steps = 0;
  const add = (glob: string, literally: boolean): void => {
    const braces = BRACES.exec(glob);
    if (literally || !braces) {
      all.push(glob);
      steps += Math.max(glob.split('/').length, glob.length / CHARACTERS_PER_STEP);
    }
    if (steps > MAX_STEPS) {
      throw failure(
        'invalid_arguments',
        'The globs are too many or too long once their braces are expanded.',
        'Use fewer globs, or fewer braces.',
      );
    }
    for (const choice of braces?.[1]!.split(',') ?? []) {
      add(
        glob.replace(BRACES, () => choice),
        false,
      );
    }
  };
  for (const glob of globs) add(glob, true);
  return all;
}

function firstStep(text: string): Step {
  const body = text
    .replace(/^!/, '')
    .replace(/(?<!\\) +$/, '')
    .replace(/^(\.\/)+/, '/');
  const glob = { negated: text.startsWith('!'), foldersOnly: body.endsWith('/') };
  const parts = body.replace(/\/$/, '').split(SEPARATOR);
  if (!/\/./s.test(body)) parts.unshift('**');
  else if (parts[0] === '') parts.shift();
  let first: Step | undefined;
  for (const part of parts.reverse()) {
    const deep = /^\*{2,}$/.test(part);
    if (deep && first) first.deep = true;
    else first = { matches: nameMatcher(deep ? '*' : part), deep, next: first, glob };
  }
  return first!;
}

/** Only the latest `*` is ever stretched, so the work is at most the two lengths multiplied. */
function nameMatcher(part: string): (name: string) => boolean {
  const tests = (part.match(TOKEN) ?? []).map(characterTest);
  return (name) => {
    let [next, afterStar, stretched] = [0, -1, 0];
    for (let at = 0; at < name.length;) {
      const test = tests[next];
      if (test === '*') [afterStar, stretched] = [++next, at];
      else if (test?.(name[at]!)) [next, at] = [next + 1, at + 1];
      else if (afterStar < 0) return false;
      else [next, at] = [afterStar, ++stretched];
    }
    while (tests[next] === '*') next++;
    return next === tests.length;
  };
}

function characterTest(token: string): '*' | ((character: string) => boolean) {
  if (token === '*') return token;
  if (token === '?') return () => true;
  if (token.startsWith('[')) {
    const rule = ignore({ ignorecase: false, allowRelativePaths: true }).add([token]);
    return (character) => rule.ignores(character);
  }
  const literal = token.replace(/^\\/, '');
  return (character) => character === literal;
}
