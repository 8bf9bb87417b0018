import { expect, onTestFinished, test, vi } from 'vitest';
import { printResult, printTable } from '../../src/cli/client/output.js';

test('a table may have more rows than a function can take arguments', () => {
  const lines: string[] = [];
  vi.stubGlobal('console', { log: (line: string) => lines.push(line) });
  onTestFinished(() => void vi.unstubAllGlobals());
  printTable([['TASK', 'TOOL'], ...Array.from({ length: 200_000 }, () => ['a', 'b'])]);
  expect([lines.length, lines.at(-1)]).toEqual([200_001, 'a     b']);
});

const FILE = { file: 'f1', name: 'a.mp4', size: 2048, sha256: '00', url: 'http://h/a.mp4' };

test.each([
  ['lines', 'a\r\n\tb\rc\n', ['x  a', '       b', '   c']],
  ['escapes', 'a\n\u001b[2J', ['x  a', '   \\u001b[2J']],
  ['no text', '', ['x']],
  ['no value', undefined, []],
  ['a file', { ...FILE, expiresAt: 'soon' }, ['x  a.mp4 (2 KiB, file f1)', '   http://h/a.mp4']],
  [
    'files',
    [FILE, { ...FILE, path: 'b/a.mp4' }],
    [
      'x  a.mp4 (2 KiB, file f1)',
      '   http://h/a.mp4',
      '   b/a.mp4 (2 KiB, file f1)',
      '   http://h/a.mp4',
    ],
  ],
  ['no files', [], ['x  []']],
  ['more than a file', { ...FILE, rows: 1 }, [`x  ${JSON.stringify({ ...FILE, rows: 1 })}`]],
  ['more than files', [FILE, null], [`x  ${JSON.stringify([FILE, null])}`]],
])('a field of a result is printed: %s', (_what, x, expected) => {
  const lines: string[] = [];
  vi.stubGlobal('console', { log: (line: string) => lines.push(line) });
  onTestFinished(() => void vi.unstubAllGlobals());
  printResult({ content: [], structuredContent: { x } });
  expect(lines).toEqual(expected);
});

const CSV = 'a,b\r\n1,é';
const embedded = (resource: object) => ({
  type: 'resource',
  resource: { uri: 'file:///a', ...resource },
});

test.each([
  ['text', { content: [embedded({ text: CSV })] }, CSV],
  [
    'base64',
    { content: [embedded({ mimeType: 'text/csv', blob: Buffer.from(CSV).toString('base64') })] },
    CSV,
  ],
  [
    'more after it',
    { content: [embedded({ text: CSV }), { type: 'text', text: 'end' }] },
    `${CSV}\nend\n`,
  ],
  [
    'structured content',
    {
      content: [{ type: 'text', text: '{}' }, embedded({ text: CSV })],
      structuredContent: { rows: 1 },
    },
    `rows  1\n${CSV}`,
  ],
  [
    'a link to a stored file',
    { content: [{ type: 'resource_link', uri: 'longhaul://files/a/b' }, embedded({ text: CSV })] },
    CSV,
  ],
  [
    'binary',
    { content: [embedded({ mimeType: 'image/png', blob: 'AAAA' })] },
    '[resource: file:///a, image/png, 3 B; --json prints it]\n',
  ],
  ['a terminal', { content: [embedded({ text: 'a\r\n\u001b[2J\n' })] }, 'a\n\\u001b[2J\n'],
])('an embedded resource is printed: %s', (what, result, expected) => {
  let printed = '';
  const write = (bytes: unknown) => Boolean((printed += String(bytes)));
  const stdout = vi
    .spyOn(process, 'stdout', 'get')
    .mockReturnValue({ write, isTTY: what === 'a terminal' } as never);
  vi.stubGlobal('console', { log: (line: string) => write(`${line}\n`) });
  try {
    printResult(result as never);
  } finally {
    stdout.mockRestore();
    vi.unstubAllGlobals();
  }
  expect(printed).toBe(expected);
});
