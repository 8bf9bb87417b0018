import fc from 'fast-check';
import { expect, test } from 'vitest';
import { attachment } from '../../../../src/base/net/attachment.js';
import {
  bestName,
  expectsFile,
  suggestedName,
} from '../../../../workers/transfer/backends/http/naming.js';
import { anyText } from '../../../support/parsing.js';

const named = (header: string) => suggestedName({ 'content-disposition': header });
const raw = (text: string) => Buffer.from(text).toString('latin1');

test.each([
  ['attachment; filename="%E8%A6%8B%E7%A9%8D%20A.pdf"', '見積 A.pdf'],
  ['filename="orders.csv"', 'orders.csv'],
  ['; FileName = orders.csv ;', 'orders.csv'],
  ['inline; filename="=?UTF-8?B?6KaL56mNLnBkZg==?="', '見積.pdf'],
  ['inline; filename==?iso-8859-1?q?caf=E9_1?= =?utf-8?Q?.txt?=', 'café 1.txt'],
  ['inline; filename="=?Shift_JIS?B?k/qWew==?="', '日本'],
  ['attachment; filename="100% done.txt"', '100% done.txt'],
  ['attachment; filename=my report+1.pdf; size=3', 'my report+1.pdf'],
  ["attachment; filename='a.txt'", "'a.txt'"],
  ['attachment; filename="a;\\"b\\".txt"', 'a;"b".txt'],
  ['attachment; filename="open.txt', 'open.txt'],
  ['attachment; note="; filename=a"; filename=b; filename=c', 'b'],
  ['attachment; filename=""; filename=c', 'c'],
  ['attachment; filename="a", attachment; filename="a"', 'a'],
  ["attachment; filename=a; filename*=UTF-8'en'e%CC%81", 'é'],
  ["attachment; filename*=iso-8859-1''%E9; filename=a", 'é'],
  ["attachment; filename*=UTF-8''%E9; filename=a", 'a'],
  ["attachment; filename*=nonsense''b; filename=a", 'a'],
  [`attachment; filename*="UTF-8''b"; filename=a`, 'a'],
  ['attachment; filename*=b; filename=a', 'a'],
  [raw('attachment; filename=見積 voilà'), '見積 voilà'],
  ['attachment; filename="café.txt"', 'café.txt'],
  ['attachment; filename="caf%E9.txt"', undefined],
  ['attachment; broken; filename=a', undefined],
  ['inline', undefined],
])('%s suggests %s', (header, name) => {
  expect(named(header)).toBe(name);
});

test('any header suggests a name or nothing', () => {
  const pieces = fc.constantFrom(
    'filename',
    '*',
    '=',
    '"',
    ';',
    "utf-8''",
    '%',
    '=?utf-8?b?',
    '?=',
  );
  const headers = fc.array(fc.oneof(pieces, pieces, anyText));
  fc.assert(fc.property(headers, (parts) => named(`filename=${parts.join('')}`) !== ''));
});

test('a name survives the header that Longhaul sends', () => {
  const names = fc.array(fc.constantFrom(...'a é 語 %z " ; \' \\ ='.split(' '), ' '));
  fc.assert(
    fc.property(
      names,
      (parts) => named(attachment(`f${parts.join('')}f`)) === `f${parts.join('')}f`,
    ),
  );
});

const url = (path: string) => new URL(path, 'https://example.com');

test.each([
  ['/latest', '/v2/tool.zip', 'tool.zip'],
  ['/a%20b.csv', '/serve.php', 'a b.csv'],
  ['/', '/', 'example.com'],
])('%s, redirected to %s, is named %s', (asked, reached, name) => {
  expect(bestName(url(asked), url(reached))).toBe(name);
});

test.each([
  ['/a.csv', '/a.csv', true],
  ['/report', '/login', true],
  ['/a.html', '/a.html', false],
])('%s, redirected to %s, should be a file: %s', (asked, reached, expected) => {
  expect(expectsFile(url(asked), url(reached))).toBe(expected);
});
