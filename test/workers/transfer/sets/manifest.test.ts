import { hash } from 'node:crypto';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { pathOfUrl } from '../../../../workers/transfer/sets/manifest-entry.js';
import { readManifest } from '../../../../workers/transfer/sets/manifest.js';
import { anyText } from '../../../support/parsing.js';

const SHA = hash('sha256', 'a');
const MD5 = hash('md5', 'a');
const SHA512 = hash('sha512', 'a');
const U = 'https://example.com/a.csv';
const URL_A = 'https://example.com/x/a%20b.txt?sig=1,2';

async function read(content: string | Buffer, chunk = Infinity, warnings: string[] = []) {
  const bytes = Buffer.from(content);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunk) chunks.push(bytes.subarray(at, at + chunk));
  const entries = [];
  for await (const page of readManifest(Readable.from(chunks), (text) => warnings.push(text)))
    entries.push(...page);
  return entries;
}

const quiet = () => {};

const refused = (words: string) => ({
  diagnostics: { kind: 'invalid_manifest', message: expect.stringContaining(words) },
});

const summed = { path: 'd/a b', checksums: [`sha256:${SHA}`] };
const linked = { path: 'a b.txt', from: URL_A };
const full = { ...summed, from: URL_A, size: 0 };
const object = JSON.stringify({ url: URL_A, path: 'd/a b', size: 0, checksum: SHA, other: [{}] });

test.each([
  [`${SHA}  d/a b`, summed, 1],
  [`# sums\n\n${SHA.toUpperCase()} *./d/a b\n`, summed, 3],
  [`${SHA} d/a b`, summed, 1],
  [`\\${SHA}  a\\\\n\\nb`, { ...summed, path: 'a\\n\nb' }, 1],
  [`${SHA}  a\\nb`, { ...summed, path: 'a\\nb' }, 1],
  [`SHA256 (d/a b) = ${SHA}`, summed, 1],
  [`SHA2-256(d/a b)= ${SHA}`, summed, 1],
  [`MD5 (a (1)) = ${MD5}`, { path: 'a (1)', checksums: [`md5:${MD5}`] }, 1],
  [` ${URL_A} `, linked, 1],
  ['./50%, a#b', { path: '50%, a#b' }, 1],
  ['../x', { path: '../x' }, 1],
  ['/etc/x', { path: '/etc/x' }, 1],
  ['a', { path: 'a' }, 1],
  [`["${URL_A}"]`, linked, 1],
  [`\n[\n// one\n${object},\n]`, full, 4],
  [object, full, 1],
  [`// exported today\n${object}`, full, 2],
  ['sep=;\npath;size\na;12.0', { path: 'a', size: 12 }, 3],
  [`"${URL_A}"`, linked, 1],
  [`{"Path":"d/a b","SHA256":"${SHA}","size":null}`, summed, 1],
  [`url,path,size,checksum\n"${URL_A}",d/a b,0,sha256:${SHA}`, full, 2],
  [`#\nNote; PATH ;"Sha256"\n;;\n# no\n\n"x\ny";./d/a b;${SHA}\n`, summed, 6],
  [`path\tsize\tsha256\nd/a b\t\t${SHA}`, summed, 2],
  [`URL\n"${URL_A}"`, linked, 2],
  ['url,path\nold/a#1,new/a', { from: 'old/a#1', path: 'new/a' }, 2],
  [
    `path,sha256,md5\nd/a b,${SHA},${MD5}`,
    { ...summed, checksums: [`sha256:${SHA}`, `md5:${MD5}`] },
    2,
  ],
])('reads %j', async (text, entry, line) => {
  expect(await read(text)).toEqual([{ ...entry, line }]);
});

test.each(['', '\n', '# nothing', '[]', 'url,size\n'])('finds no entry in %j', async (text) => {
  expect(await read(text)).toEqual([]);
});

test.each([
  ['\n<!DOCTYPE html><title>Sign in</title>', 'is an HTML'],
  [`${SHA}  a\n\nnonsense`, 'Line 3 of the manifest is not a checksum'],
  [`${SHA.slice(1)}  a`, 'Line 1 of the manifest has a checksum that is not'],
  [`BLAKE3 (a) = ${SHA}`, 'Line 1 of the manifest has a checksum that is not'],
  [`\\${SHA}  a\\q`, 'Line 1 of the manifest has an unknown backslash'],
  [`Checksums\n${SHA}  a`, 'Line 2 of the manifest has a checksum, but'],
  [`a.txt,${SHA}`, 'Line 1 of the manifest has a checksum, but'],
  ['a.txt\nhttps://', 'Line 2 of the manifest has a URL that is not valid'],
  ['{"url":"a"}\n{"url":', 'Line 2 of the manifest is not a whole JSON'],
  ['{"url":7}', 'Line 1 of the manifest has a "url" that is not'],
  ['[\n"a",\n7]', 'Line 3 of the manifest has no URL or path'],
  ['[\n"a"\n"b"]', 'Line 3 of the manifest is not valid JSON'],
  ['['.repeat(40), 'Line 1 of the manifest is nested'],
  ['path,size\na,1\nb,1.5', 'Line 3 of the manifest has a size'],
  [
    `path,sha256\na,${MD5}`,
    'Line 2 of the manifest has a checksum in "sha256" that is not a whole sha256',
  ],
  ['path,size\na,1.000', 'Line 2 of the manifest has a size'],
  ['```json\n[]\n```', 'Line 1 of the manifest is Markdown'],
  ['path,size\na,1,2', 'Line 2 of the manifest has 3 columns'],
  [`path,size,sha256\na,1,${SHA}\nb,1`, 'Line 3 of the manifest has 2 columns'],
  ['path,Path\na,b', 'among "path", "Path"'],
  ['#\npath\na\n"b"c', 'Line 4 of the manifest is not valid CSV'],
])('refuses %j', async (text, words) => {
  await expect(read(text)).rejects.toMatchObject(refused(words));
});

const a = { path: 'a.csv', from: U };
const md5 = { checksums: [`md5:${MD5}`] };
const base64 = hash('md5', 'a', 'base64');

test.each<[string, ...object[]]>([
  [`${SHA512}  a`, { path: 'a', checksums: [`sha512:${SHA512}`] }],
  [
    `SHA384 (a) = ${hash('sha384', 'a')}`,
    { path: 'a', checksums: [`sha384:${hash('sha384', 'a')}`] },
  ],
  [`${MD5}  01 intro.mp3`, { path: '01 intro.mp3', ...md5 }],
  ['https://example.com/d/', { path: '', from: 'https://example.com/d/' }],
  [`filename,md5sum\na,${MD5}`, { path: 'a', ...md5 }],
  [
    `id\tfile_name\tmd5_hash\tFile Size (bytes)\n7\ta\t${base64}\t1,024`,
    { path: 'a', size: 1024, ...md5 },
  ],
  [`Name;sha256_checksum\nd/a b;${SHA}`, summed],
  [`image_url,license_url,hashtags\n${U},${U}.html,x`, a],
  [`id,location\n7,${U}`, a],
  [`name,url\nTraining set,${U}`, a],
  [
    `Download links,,\nMade on Monday, by us\n\nTitle,Download Link,Size\nx,${U},0.01GB\nTotal,,1GB`,
    a,
  ],
  [`Our files\n\nurl\n${U}`, a],
  [`url,Size (MB)\n${U},12\nTotal`, a],
  [`url|size\n${U}|N/A\nurl|size\n${U}|12 B`, a, { ...a, size: 12 }],
  [`path,crc32,md5\na,1234abcd,${MD5}`, { path: 'a', ...md5 }],
  [`{"downloadUrl":"${U}","md5Hash":"${base64}","fileSize":"3"}`, { ...a, size: 3, ...md5 }],
  [
    `[{"Path":"d","Size":-1,"IsDir":true},{"Path":"d/a","Name":"a","Size":1,"IsDir":false,"Hashes":{"md5":"${MD5}"}}]`,
    { path: 'd/a', size: 1, ...md5 },
  ],
  [
    `${U}\t${URL_A}\n  out=b\n\tdir=./d/\n checksum=md5=${MD5}\n${U}\n dir=e\n split=2\n out=c`,
    { from: U, path: 'd/b', ...md5 },
    { from: U, path: 'e/c' },
  ],
  [
    `${U} 12 data/a b%25%20\n${U}\t-\tb`,
    { from: U, path: 'data/a b%%20', size: 12 },
    { from: U, path: 'b' },
  ],
  [`#EXTM3U\n#EXTINF:1,A\n${U}`, a],
])('reads the list %j', async (text, ...entries) => {
  expect(await read(text, 7)).toEqual(
    entries.map((entry) => ({ ...entry, line: expect.any(Number) })),
  );
});

test.each([
  'Smith, John.pdf\nDoe, Jane.pdf',
  'a,b.txt\nc,d.txt',
  'README\nLICENSE\nmy notes\nfile\nurl',
  '01 intro.mp3\n2019 report.pdf',
  'my file, copy.txt\nb.txt',
  'year=2020/a.parquet',
  `${MD5}\nobjects/${SHA}\nPage ${MD5}.md`,
  'Song | Band.mp4\nA - B.mp3',
  'v1.2 notes.txt\nMr. X.doc',
  'Reports, 2019/summary\nReports, 2020/summary',
  'Chapter 1: Start.pdf',
  '2024-01-02 notes.txt',
  'total\nb',
])('takes %j as paths', async (text) => {
  expect((await read(text)).map(({ path }) => path)).toEqual(text.split('\n'));
});

test.each([
  'https://example.com/Report 2019 final.pdf',
  `https://example.com/${SHA}`,
  'https://example.com/get?u=a.csv,https://b/c',
  'https://web.archive.org/web/2020/https://example.com/a.csv',
  'https://example.com/a.pdf;jsessionid=1',
  'https://example.com/iiif/0,0,90,90/full/0/default.jpg',
])('takes %j as one URL', async (from) => {
  expect(await read(from)).toMatchObject([{ from }]);
});

test.each([
  'total 8\n-rw-r--r-- 1 me me 12 Jan  1 10:00 a.txt',
  '-rw-r--r-- 1 me me 12 Jan  1 10:00 a.txt',
  '2024-01-02 10:00:00       1234 a.txt',
  '     1234 2024-01-02 10:00:00.000000000 a.txt',
  '     1234 a.txt',
  '4.0K\ta.txt',
  '.:\na.txt',
  '.\n├── a.txt',
  '4038471504 75 a.txt',
  `#!/bin/sh\nwget ${U}`,
  `curl -O "${U}"`,
  `url = "${U}"`,
  '<?xml version="1.0"?><metalink/>',
  'files:\n  - a.txt',
  `url: ${U}`,
  '- a.txt',
  `* [a](${U})`,
  `[a](${U})`,
  `| url |\n|---|\n| ${U} |`,
  `| url | size |\n|---|---|\n| ${U} | 1 |`,
  ` ${MD5}     1234 main/Packages`,
  `${MD5} 1234 a.tar.gz`,
  `Origin: Debian\nMD5Sum:\n ${MD5} 1 a`,
  `a.txt ${MD5}`,
  `a.txt: ${SHA}`,
  `${MD5},a.txt`,
  '; made by cksfv\na.bin 1A2B3C4D',
  'd/a.bin 1A2B3C4D',
  '1a2b3c4d5e6f7a8b  a.bin',
  'PK\x03\x04\x14\0',
  'PAR1\x15\x04',
  `{"url":"${U}","files":["a"]}`,
  '{\n"files": ["a"]\n}',
  `{"message":"Not Found","documentation_url":"${U}"}`,
  `{"${URL_A}":"a"}`,
  'Not Found',
  '404: Not Found',
  'Forbidden',
  'Please see the file a.txt for more.',
  `Files\n${U}`,
  `${U} b.csv`,
  `${U},b.csv`,
  'https://example.com/a;1024;data/b.csv',
  `${URL_A} b.csv`,
  `${U} ${U}`,
  `${U}\t1\t${base64}`,
  'a.jpg,cat\nb.jpg,dog',
  'name,age\nAnn,7',
  '1,2,3\n4,5,6',
  `version ${U}\noid sha256:${SHA}`,
  'path\n"a',
])('refuses the unknown form %j, and quotes no URL', async (text) => {
  const error = await read(text).catch((thrown: unknown) => thrown);
  expect(error).toMatchObject(refused('manifest'));
  expect((error as Error).message).not.toContain('example.com');
});

test.each([
  ['id,label\n1,cat', 'among "id", "label"'],
  [`image_url,mask_url\n${URL_A},${U}`, 'among "image_url", "mask_url"'],
  ['path,crc32\na,1234abcd', 'hash in "crc32"'],
  [`path,SHA3-256\na,${SHA}`, 'hash in "SHA3-256"'],
  ['{"path":"a","file_hash":7}', 'checksum in "file_hash"'],
])('names the columns of %j', async (text, words) => {
  await expect(read(text)).rejects.toMatchObject(refused(words));
});

test.each([
  `path,etag\na,${MD5}`,
  `path,md5,crc32\na,${MD5},1234abcd`,
  'path,size\nTotal,0',
  `${U}\n header=secret`,
])('warns of what it leaves out of %j', async (text) => {
  const warnings: string[] = [];
  await read(text, Infinity, warnings);
  expect(warnings).toEqual([expect.not.stringContaining('secret')]);
});

test('reads inside a PGP signature, and says that it is not checked', async () => {
  const signed = `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n- ${SHA}  d/a b\n`;
  const signature = '-----BEGIN PGP SIGNATURE-----\n\niQIz\n=ab\n-----END PGP SIGNATURE-----';
  const warnings: string[] = [];
  expect(await read(signed + signature, 5, warnings)).toEqual([{ ...summed, line: 4 }]);
  expect(warnings).toEqual(["The manifest's PGP signature was not checked."]);
  await expect(read(signed)).rejects.toMatchObject(refused('ends before'));
});

test('refuses gzip that is cut short, or that unpacks to more than the limit', async () => {
  await expect(read(gzipSync('a\nb\n').subarray(0, -4))).rejects.toMatchObject(
    refused('cut short'),
  );
  const member = gzipSync(`#${'x'.repeat(2 ** 15)}\n`.repeat(32));
  await expect(read(Buffer.concat(Array(257).fill(member)))).rejects.toMatchObject(
    refused('256 MiB'),
  );
});

test('refuses a name in another encoding', async () => {
  const latin = Buffer.from('a\ncafé\n', 'latin1');
  await expect(read(latin)).rejects.toMatchObject(refused('Line 2 of the manifest is not UTF-8'));
});

describe('a manifest without end', () => {
  function endless(first: string, again: string) {
    const stream = new Readable({ read: () => stream.push(again.repeat(20_000)) });
    stream.push(first);
    return stream;
  }

  test.each(['a\n', `${MD5}  a\n`, '{"url":"a"}\n', 'path\na\n'])(
    'yields from %j at once, and is closed when its reader stops',
    async (text) => {
      const stream = endless(text, text);
      const closed = new Promise((resolve) => stream.on('close', resolve));
      const entries = readManifest(stream, quiet);
      expect((await entries.next()).value[0]).toMatchObject({ path: 'a' });
      await entries.return(undefined);
      await closed;
    },
  );

  test.each([
    ['', 'Line 1 of the manifest is longer'],
    ['#', 'Line 1 of the manifest is longer'],
    ['path\n', 'Line 2 of the manifest is longer'],
    ['["', 'JSON array of more than'],
    ['<html>', 'is an HTML'],
  ])('is refused after %j', async (first, words) => {
    await expect(readManifest(endless(first, 'x'), quiet).next()).rejects.toMatchObject(
      refused(words),
    );
  });
});

test('reads a JSON array on one line that is longer than a line may be', async () => {
  expect(await read(JSON.stringify(Array(2000).fill(URL_A)), 4096)).toHaveLength(2000);
});

test.each(['a\n', '[', 'path\n'])('passes on an error of its source after %j', async (text) => {
  const error = new Error('lost');
  const cut = async function* () {
    yield Buffer.from(text);
    throw error;
  };
  await expect(Readable.from(readManifest(cut(), quiet)).toArray()).rejects.toBe(error);
});

test.each([
  [URL_A, 'a b.txt'],
  ['https://example.com/a+b%23%C3%A9#c', 'a+b#é'],
  ['https://example.com/100%', '100%'],
  ['https://example.com', ''],
])('the path of %s is %j', (url, path) => {
  expect(pathOfUrl(url)).toBe(path);
});

describe('properties', () => {
  const unit = fc.constantFrom(...'ab ,;"\'\\#*%()=[{\né語'.split(''), '😀');
  const paths = fc.array(fc.string({ unit }).map((text) => `f${text}f`));
  const escaped = (path: string) => path.replaceAll('\\', '\\\\').replaceAll('\n', '\\n');
  const forms: Record<string, (all: string[]) => string[]> = {
    GNU: (all) => all.map((path) => `\\${SHA}  ${escaped(path)}`),
    BSD: (all) => all.map((path) => `\\SHA256 (${escaped(path)}) = ${SHA}`),
    list: (all) => all.map((path) => `https://example.com/${encodeURIComponent(path)}`),
    aria2: (all) =>
      all.flatMap((path) => [
        `https://example.com/${encodeURIComponent(path)}`,
        ` checksum=md5=${MD5}`,
      ]),
    BagIt: (all) => all.map((path) => `${U}\t1\t${path.replace(/[%\n]/g, encodeURIComponent)}`),
    JSON: (all) => JSON.stringify(all, null, 1).split('\n'),
    'JSON Lines': (all) => all.map((path) => JSON.stringify({ path })),
    CSV: (all) => ['size;path', ...all.map((path) => `1;"${path.replaceAll('"', '""')}"`)],
  };
  const encodings = fc.constantFrom(
    (text: string) => Buffer.from(text),
    (text: string) => gzipSync(text),
    (text: string) => Buffer.from(`\ufeff${text}`),
    (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le'),
    (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
  );
  const endings = fc.constantFrom('\n', '\r\n', '\r');
  const chunks = fc.integer({ min: 1, max: 300 });

  test.each(Object.keys(forms))('%s keeps any names, however it is saved', async (form) => {
    await fc.assert(
      fc.asyncProperty(paths, encodings, endings, chunks, async (all, encode, ending, chunk) => {
        const text = ['# files', '', ...forms[form]!(all)].join('\n');
        const entries = await read(encode(text.replaceAll('\n', ending)), chunk);
        expect(entries.map((entry) => entry.path)).toEqual(all);
        expect(entries).toEqual(await read(text));
      }),
      { numRuns: 40 },
    );
  });

  test('any text gives entries, or is refused', async () => {
    const pieces = ['path,size\n', '[', ']', '{"url":', '}', '"', ',', '\n', `${SHA}  `, 'http://'];
    const texts = fc.array(fc.oneof(anyText, fc.constantFrom(...pieces)));
    await fc.assert(
      fc.asyncProperty(texts, async (parts) => {
        const ended = await read(parts.join('')).then(
          (entries) => entries.every(({ line }) => line > 0),
          (error) => error.diagnostics?.kind ?? error,
        );
        expect([true, 'invalid_manifest']).toContain(ended);
      }),
      { numRuns: 300 },
    );
  });
});
