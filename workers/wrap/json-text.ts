import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from 'jsonc-parser';
import { SetupError } from '../../src/base/errors.js';

const MAX_LENGTH = 16 * 1024 * 1024;

/** JSON that may have comments and trailing commas. Throws a `RangeError` that names the line. */
export function parseJsonText(text: string, { numbersAsTyped = true } = {}): unknown {
  if (text.length > MAX_LENGTH) throw new RangeError('it is over the limit of 16 MiB');
  const at = (offset: number): string => {
    const lines = text.slice(0, offset).split('\n');
    return `line ${lines.length}, column ${lines.at(-1)!.length + 1}`;
  };
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [error] = errors;
  if (error) {
    const problem = printParseErrorCode(error.error)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    throw new RangeError(`it is not JSON: ${problem} at ${at(error.offset)}`);
  }
  // Parsers let the last one win, and a server would silently go missing.
  const repeated = root && repeatedKey(root);
  if (repeated) {
    throw new RangeError(
      `${JSON.stringify(repeated.value)} is given twice (${at(repeated.offset)})`,
    );
  }
  if (root && numbersAsTyped) keepDigits(root, text);
  return root && getNodeValue(root);
}

/** The line of the value at `keys`, or of the nearest one around it that is there. */
function lineOf(text: string, keys: (string | number)[]): number {
  const root = parseTree(text, [], { allowTrailingComma: true });
  const nodes = keys.map((_key, at) => root && findNodeAtLocation(root, keys.slice(0, at + 1)));
  const node = nodes.findLast(Boolean);
  const start = node?.parent?.type === 'property' ? node.parent : node;
  return text.slice(0, start?.offset ?? 0).split('\n').length;
}

/** The error that names the line and the key of a mistake in the file at `path`. */
export function mistakeAt(
  path: string,
  text: string,
  keys: (string | number)[],
  problem: string,
): SetupError {
  // A whole header, with its token, may have been pasted as a key.
  const place = keys
    .map((key) => JSON.stringify(typeof key === 'number' ? key : key.replace(/[\s:=].*/s, '…')))
    .join('.');
  const end = problem.endsWith('?') ? '' : '.';
  return new SetupError(
    `Correct ${path}, line ${lineOf(text, keys)}${place && `, at ${place}`}: ${problem}${end}`,
  );
}

/** An id such as 812345678901234567, or a version such as 3.10, becomes the text that was typed. */
function keepDigits(node: Node, text: string): void {
  for (const child of node.children ?? []) keepDigits(child, text);
  if (node.type !== 'number') return;
  const typed = text.slice(node.offset, node.offset + node.length);
  if (String(node.value) !== typed && !/e|\.0$/i.test(typed)) Object.assign(node, { value: typed });
}

function repeatedKey({ type, children = [] }: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of children) {
    const key = type === 'object' ? child.children?.[0] : undefined;
    if (key && seen.has(key.value)) return key;
    seen.add(key?.value);
    const deeper = repeatedKey(child);
    if (deeper) return deeper;
  }
  return undefined;
}
