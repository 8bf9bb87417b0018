import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { withTables } from '../../scripts/docs/reference.js';
import { ERROR_KINDS } from '../../src/task/error-kinds.js';
import { TRANSITIONS } from '../../src/task/states.js';
import { ROOT } from '../support/programs.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const DOCS = filesUnder('docs').filter((path) => path.endsWith('.md'));
const PAGES = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...DOCS];

function filesUnder(...folders: string[]) {
  return folders
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => relative(ROOT, join(parentPath, name)));
}

/** A page's relative links, as paths from the root, each with its anchor. */
function linksIn(page: string) {
  return [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(#[^)]*)?\)/g)].map(
    ([, path, anchor = '']) => (path ? join(dirname(page), path) : page) + anchor,
  );
}

function resolves(link: string) {
  const [path, anchor] = link.split('#') as [string, string?];
  if (!existsSync(join(ROOT, path))) return false;
  if (!anchor) return true;
  const prose = read(path).replace(/^```[^]*?^```/gm, '');
  return [...prose.matchAll(/^#+ (.*)$/gm)].some(
    ([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-') === anchor,
  );
}

test('the reference is what "npm run docs" writes', () => {
  const page = read('docs/reference.md');
  expect(page).toBe(withTables(page));
});

// The type checker holds the transfers' `failure` and `TransientError` to the catalogue.
test('the catalogue of error kinds has those of the source, and no others', () => {
  const source = filesUnder('src', 'workers')
    .filter((path) => path.endsWith('.ts') && !path.endsWith('error-kinds.ts'))
    .map(read)
    .join('');
  const given = source.matchAll(
    /new ToolError\((?:(?!\);)[^])*?kind: '(\w+)'|kind: '(\w+)',\s+(?:outcome|message|nextStep):/g,
  );
  const used = [...given].map(([, thrown, returned]) => (thrown ?? returned)!);
  const listed = Object.values(ERROR_KINDS).flatMap(Object.keys);
  expect(used).toEqual(expect.arrayContaining(['command_failed', 'too_many_deletions']));
  expect(used.filter((kind) => !listed.includes(kind))).toEqual([]);
  expect(listed.filter((kind) => !source.includes(`'${kind}'`))).toEqual([]);
});

test('the diagram of states is the transition table', () => {
  const drawn = [...read('docs/architecture.md').matchAll(/^ +(\w+) --> (\w+): (\w+)$/gm)].map(
    ([, from, to, event]) => `${from} ${event} ${to}`,
  );
  const table = Object.entries(TRANSITIONS).flatMap(([from, moves]) =>
    Object.entries(moves).map(([event, to]) => `${from} ${event} ${to}`),
  );
  expect(drawn.toSorted()).toEqual(table.toSorted());
});

test.each(PAGES)('every link in %s leads somewhere', (page) => {
  expect(linksIn(page).filter((link) => !resolves(link))).toEqual([]);
});

test('the pages in the package link only to what is in the package', () => {
  const packed = [...JSON.parse(read('package.json')).files, 'README.md', 'LICENSE'];
  const isPacked = (link: string) =>
    packed.some((path) => `${link.split('#')[0]}/`.startsWith(`${path}/`));
  const outside = PAGES.filter(isPacked).flatMap((page) =>
    linksIn(page).flatMap((link) => (isPacked(link) ? [] : `${page}: ${link}`)),
  );
  expect(outside).toEqual([]);
});

test('every page that the code, an alert or a configuration names exists, with its heading', () => {
  const tops = '.ci bench examples grafana helm scripts src test workers'.split(' ');
  const broken = [...filesUnder(...tops), 'docker-compose.yml', 'Dockerfile'].flatMap((file) =>
    (read(file).match(/\bdocs\/[\w-]+\.md(?:#[\w-]+)?/g) ?? []).flatMap((link) =>
      resolves(link) ? [] : `${file}: ${link}`,
    ),
  );
  expect(broken).toEqual([]);
});

test("the README's table lists every page", () => {
  expect(DOCS.filter((page) => !read('README.md').includes(`](${page})`))).toEqual([]);
});

test.each(['docs/architecture.md', 'CONTRIBUTING.md'])(
  'every file that %s names exists',
  (page) => {
    const files = filesUnder('src', 'workers', 'test', 'scripts').map((path) => `/${path}`);
    const named = [...read(page).matchAll(/`([a-z\d/-]+\.(?:ts|lua))`/g)].map(([, path]) => path);
    expect(named.length).toBeGreaterThan(5);
    expect(named.filter((path) => !files.some((file) => file.endsWith(`/${path}`)))).toEqual([]);
  },
);
