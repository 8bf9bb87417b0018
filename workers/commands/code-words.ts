// Which words of a command line are code, where a caller's text must never go.
import { basename } from 'node:path';

interface Interpreter {
  name: RegExp;
  /** An option whose value is a script. Its group is the script, if that is in the same word. */
  inline?: RegExp;
  /** An option that makes the first operand a script. */
  operandIsScript?: RegExp;
  /** An option whose value is the next word. */
  valued?: RegExp;
  /** How a script safely gets the argument `{x}`. */
  safe: string;
}

const INTERPRETERS: Interpreter[] = [
  {
    name: /^(a|ba|da|k|mk|z|c|tc)?sh$/,
    operandIsScript: /^-[a-zA-Z]*c[a-zA-Z]*$/,
    valued: /^([-+][a-zA-Z]*[oO]|--rcfile|--init-file)$/,
    safe: String.raw`["sh", "-c", "echo \"$1\"", "sh", "{x}"]`,
  },
  {
    name: /^(python|pypy)[\d.]*$/,
    inline: /^-[bBdEiIOPqsSuvx]*c(.*)/s,
    valued: /^-[WX]$/,
    safe: '["python3", "-c", "import sys; print(sys.argv[1])", "{x}"]',
  },
  {
    name: /^(node|nodejs|bun|tsx)$/,
    inline: /^(?:-pe|-[ep]|--eval|--print)(?:=(.*))?$/s,
    valued: /^(-[rC]|--(require|import|loader|input-type|env-file|conditions))$/,
    safe: '["node", "-e", "console.log(process.argv[1])", "{x}"]',
  },
  {
    name: /^(perl|ruby|lua|Rscript)[\d.]*$/,
    inline: /^-[\dacglnpsStTuUwW]*[eE](.*)/s,
    valued: /^-[Ir]$/,
    safe: '["perl", "-e", "print $ARGV[0]", "{x}"]',
  },
  {
    name: /^php[\d.]*$/,
    inline: /^-[rBRE](.*)/s,
    valued: /^-[cd]$/,
    safe: '["php", "-r", "echo $argv[1];", "{x}"]',
  },
  {
    name: /^(fish|pwsh|su)$/,
    inline: /^(?:-l?c|--?command)(?:=(.*))?$/is,
    safe: '["./my-script", "{x}"]',
  },
  {
    name: /^[gmn]?awk$/,
    inline: /^(?:-e|--source=?)(.*)/s,
    valued: /^-[vF]$/,
    safe: '["awk", "-v", "x={x}", "{print x}"]',
  },
];

/** Programs that run the rest of their command line, with their options whose value is the next word. */
const LAUNCHERS = new Map([
  ['env', /^(-[uC]|--unset|--chdir)$/],
  ['sudo', /^-[ugCD]$/],
  ['nice', /^-n$/],
  ['timeout', /^-[sk]$/],
  ['stdbuf', /^-[ioe]$/],
  ['xargs', /^-[adEILnPs]$/],
  ['time', /^-[fo]$/],
  ['nohup', undefined],
  ['setsid', undefined],
  ['busybox', undefined],
]);

export interface CodeWords {
  /** The indexes of the words that say which program runs. */
  programs: Set<number>;
  /** By the index of a script, how to pass it an argument. */
  scripts: Map<number, string>;
  endOfOptions?: number;
}

export function codeWordsIn(run: readonly string[]): CodeWords {
  const code: CodeWords = { programs: new Set(), scripts: new Map() };
  const program = skipLaunchers(run, code);
  let ownFrom = program + 1;
  // Anywhere, since `docker run`, `uv run` and many others launch one too.
  for (let at = program; at < run.length; at++) {
    // The usual `$0` of a script is "sh".
    if (code.scripts.has(at - 1)) continue;
    const interpreter = INTERPRETERS.find(({ name }) => name.test(basename(run[at]!)));
    if (interpreter)
      ownFrom = Math.max(ownFrom, readInterpreter(run, at, interpreter, code, at === program));
  }
  // An earlier `--` ends the options of a launcher or an interpreter, and not those of what it runs.
  const end = run.indexOf('--', ownFrom);
  return end < 0 ? code : { ...code, endOfOptions: end };
}

/** Returns the index of the program that is run in the end. */
function skipLaunchers(run: readonly string[], code: CodeWords): number {
  for (let at = 0; ;) {
    code.programs.add(at);
    const name = basename(run[at] ?? '');
    if (!LAUNCHERS.has(name)) return at;
    for (at++; /^(-|[A-Za-z_]\w*=)/.test(run[at] ?? ''); at++) {
      // `env -S` splits its value into a command line.
      if (name === 'env' && /^(-[iv0]*S|--split-string)/.test(run[at]!)) code.programs.add(at);
      if (LAUNCHERS.get(name)?.test(run[at]!)) at++;
    }
    if (name === 'timeout') at++;
  }
}

/** Returns the index of the first word that is the script's own. */
function readInterpreter(
  run: readonly string[],
  start: number,
  { name, inline, operandIsScript, valued, safe }: Interpreter,
  code: CodeWords,
  isProgram: boolean,
): number {
  let [at, hasScript, scriptFollows] = [start + 1, false, name.test('awk')];
  for (; /^[-+]/.test(run[at] ?? ''); at++) {
    const script = inline?.exec(run[at]!);
    scriptFollows ||= operandIsScript?.test(run[at]!) ?? false;
    if (script) {
      // In `node -p -e SCRIPT`, the first option has no value.
      if (!script[1] && inline!.test(run[at + 1] ?? '')) continue;
      code.scripts.set(script[1] ? at : ++at, safe);
      hasScript = true;
    } else if (valued?.test(run[at]!)) at++;
  }
  if (hasScript) return at;
  if (scriptFollows) code.scripts.set(at, safe);
  else if (isProgram) code.programs.add(at);
  // The word after a shell's script is its `$0`.
  return scriptFollows && operandIsScript ? at + 2 : at + 1;
}
