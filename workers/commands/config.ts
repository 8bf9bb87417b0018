import { resolve } from 'node:path';
import { z } from 'zod';
import { messageOf, SetupError } from '../../src/base/errors.js';
import type { JsonObject } from '../../src/base/json.js';
import { didYouMean } from '../../src/base/suggestion.js';
import { DEFINITION } from '../../src/tool/define-tool.js';
import type { ExecOptions } from '../../src/tool/exec.js';
import { type Environment, expand, UnsetVariable, workspaceOf } from '../wrap/address.js';
import { mistakeAt, parseJsonText } from '../wrap/json-text.js';
import { argumentSchema, takesFiles } from './arguments.js';
import { codeWordsIn } from './code-words.js';
import { COMMANDS_FILE, type Written } from './schema.js';
import { namesIn, parseWord, type Template, type Word } from './template.js';

/** One entry of a file of commands, checked, with its variables filled in. */
export interface Command {
  name: string;
  program: string;
  template: Template;
  inputSchema: z.ZodType<JsonObject>;
  stdin?: 'json';
  exec: Pick<ExecOptions, 'env' | 'outputs' | 'progress' | 'successCodes'>;
  options: Omit<Written, 'run' | 'input' | 'stdin' | keyof Command['exec']>;
  /** Names a variable that has no value here. Only a worker needs it. */
  unset?: SetupError;
}

type Keys = (string | number)[];
type WrongAt = (keys: Keys, problem: string) => SetupError;

/** Throws a `SetupError` that names the line and the key at fault. */
export function parseCommands(text: string, path: string, env: Environment): Command[] {
  let root: unknown;
  try {
    root = structuredClone(parseJsonText(text, { numbersAsTyped: false }));
  } catch (error) {
    throw new SetupError(`Correct ${path}: ${messageOf(error)}.`);
  }
  const wrongAt: WrongAt = (keys, problem) =>
    mistakeAt(path, text, keys, problem.replace(/\.$/, ''));
  const issues = COMMANDS_FILE.safeParse(root).error?.issues ?? [];
  // A mistyped key is the cause of the missing one.
  const stray = issues.find((issue) => issue.code === 'unrecognized_keys');
  if (stray) throw wrongAt([...(stray.path as Keys), stray.keys[0]!], stray.message);
  if (issues[0]) throw wrongAt(issues[0].path as Keys, issues[0].message);

  // As written, since `defineTool` reads durations itself.
  return Object.entries(root as Record<string, Written>)
    .filter(([name]) => name !== '$schema')
    .map(([name, written]) =>
      commandOf(name, written, env, workspaceOf(path), (keys, problem) =>
        wrongAt([name, ...keys], problem),
      ),
    );
}

function commandOf(
  name: string,
  written: Written,
  variables: Environment,
  workspace: string,
  wrongAt: WrongAt,
): Command {
  const [badName] = DEFINITION.shape.name.safeParse(name).error?.issues ?? [];
  if (badName) throw wrongAt([], badName.message);
  if (JSON.stringify(written).includes('\uFFFD'))
    throw wrongAt([], 'a character in it cannot be read; save the file as UTF-8');
  if (written.retry && !written.resumable)
    throw wrongAt(['retry'], 'it runs the command again, so it needs "resumable": true');
  const { run, input = {}, stdin, env = {}, outputs, progress, successCodes, ...options } = written;

  let unset: SetupError | undefined;
  const fill = (text: string, keys: Keys, isScript = false): string => {
    try {
      // A script's `${name}` is its own, even if the worker has a variable of that name.
      const known = isScript && !text.startsWith('${env:') ? {} : variables;
      return expand(text, known, workspace, isScript);
    } catch (error) {
      if (!(error instanceof UnsetVariable)) throw error;
      unset ??= wrongAt(keys, error.message);
      return text;
    }
  };
  const { scripts, endOfOptions } = codeWordsIn(run);
  const words = run.map((text, at) =>
    parseWord(text.replace(/^~(?=\/)/, '${userHome}'), (variable) =>
      fill(variable, ['run', at], scripts.has(at)),
    ),
  );
  checkPlaceholders(written, words, wrongAt);
  // The working directory is new and empty, so a relative program can only be meant from the file.
  const typed = words[0]!.filter((part) => typeof part === 'string').join('');
  if (!typed) throw wrongAt(['run', 0], 'name a program');
  const program = typed.includes('/') ? resolve(workspace, typed) : typed;
  const filled = Object.entries(env).map(([key, text]) => [key, fill(text, ['env', key])] as const);

  const shape = Object.entries(input).map(([key, schema]) => {
    try {
      return [key, argumentSchema(schema)] as const;
    } catch (error) {
      throw wrongAt(['input', key], messageOf(error));
    }
  });
  return {
    name,
    program,
    template: { words: words.with(0, [program]), input, endOfOptions },
    inputSchema: z.object(Object.fromEntries(shape)),
    stdin,
    exec: { env: Object.fromEntries(filled), outputs, progress, successCodes },
    options,
    unset,
  };
}

function checkPlaceholders(
  { run, input = {}, stdin, env = {}, outputs = [] }: Written,
  words: Word[],
  wrongAt: WrongAt,
): void {
  const { programs, scripts } = codeWordsIn(run);
  const declared = Object.keys(input);
  for (const [at, word] of words.entries()) {
    const wrong = (problem: string): SetupError => wrongAt(['run', at], problem);
    for (const name of namesIn(word)) {
      const escape = `For the text {${name}}, write {{${name}}}`;
      if (!declared.includes(name))
        throw wrong(
          `{${name}} names no argument in "input". ${escape}.${didYouMean(name, declared)}`,
        );
      const safe = scripts.get(at)?.replace('{x}', `{${name}}`);
      if (safe)
        throw wrong(
          `{${name}} is inside a script, where a caller's text would be run as code. Pass it as a word of its own, as in ${safe}. ${escape}`,
        );
      if (programs.has(at))
        throw wrong(
          `{${name}} would let a caller choose the program. Name the program here, with one command for each`,
        );
      if (word.length > 1 && [input[name]!.type].flat().includes('array'))
        throw wrong(`{${name}} is an array, which fills whole words. Write "{${name}}" alone`);
    }
  }
  // Without the value of `-v`, the script of `awk -v x={x} SCRIPT {y}` would be the caller's `y`.
  for (const name of declared.filter(
    (each) => input[each]!.optional || input[each]!.type === 'array',
  )) {
    const kept = run.filter((_, at) => !namesIn(words[at]!).includes(name));
    const code = codeWordsIn(kept);
    if (
      [...code.programs, ...code.scripts.keys()].some(
        (at) => namesIn(parseWord(kept[at] ?? '')).length > 0,
      )
    )
      throw wrongAt(
        ['input', name],
        'without it, a later argument would be run as code. Put it in one word with its option',
      );
  }
  for (const [key, texts] of Object.entries({ env, outputs })) {
    const names = Object.values(texts).flatMap((text) => namesIn(parseWord(text)));
    const name = names.find((each) => declared.includes(each));
    if (name) throw wrongAt([key], `{${name}} is filled in only in "run"`);
  }
  const used = words.flatMap(namesIn);
  const unused = declared.find(
    (name) => !stdin && !used.includes(name) && !takesFiles(input[name]!),
  );
  if (unused)
    throw wrongAt(
      ['input', unused],
      `the program never gets it. Write {${unused}} in "run", or add "stdin": "json"`,
    );
}
