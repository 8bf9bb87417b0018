// Holds the source to the layers of docs/architecture.md. `npm run lint` runs it.
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

/**
 * From the bottom up. Code may import from its own place and from lower rows, never from a higher
 * row or from its neighbour in the same one. A file's place is the longest of these that begins its
 * path, so `src/` is the entry files alone.
 */
const LAYERS = [
  ['src/base/'],
  ['src/task/'],
  ['src/tool/', 'src/settings/', 'src/redis/'],
  ['src/files/', 'src/client/'],
  ['src/process/'],
  ['src/front-end/', 'src/worker/'],
  ['src/'],
  ['workers/'],
  ['src/cli/'],
];

/** The same, inside the front end. Its other folders are held only to having no cycle. */
const FRONT_END_LAYERS = [
  ['tasks/'],
  ['mcp/handles/'],
  ['mcp/v2025/', 'mcp/v2026/'],
  ['http/', 'stdio/', 'embed/'],
].map((row) => row.map((folder) => `src/front-end/${folder}`));

/** The same, inside the transfer tools. Every folder may use the files beside it. */
const TRANSFER_LAYERS = [['backends/'], ['file/', 'places/'], ['sets/'], ['tools/']].map((row) =>
  row.map((folder) => `workers/transfer/${folder}`),
);

/** Where each of these packages may be imported. */
const PACKAGES = {
  bullmq: 'src/redis/queue/',
  ioredis: 'src/redis/',
  'prom-client': 'src/process/metrics/',
  express: 'src/front-end/',
  '@aws-sdk/': 'src/files/blobs/s3/',
  aws4: 'src/files/blobs/s3/',
};

const IMPORT = /\b(?:from |import\(|import )'([^']+)'/g;

/** `sources` is the text of each file, by its path. Returns a line for each broken rule. */
export function checkImports(sources: Record<string, string>): string[] {
  const problems: string[] = [];
  const graph = new Map<string, Set<string>>();
  for (const [file, text] of Object.entries(sources)) {
    for (const [, specifier = ''] of text.matchAll(IMPORT)) {
      const home = Object.entries(PACKAGES).find(([name]) => specifier.startsWith(name))?.[1];
      if (home && !file.startsWith(home)) problems.push(`${file}: only ${home} uses ${specifier}`);
      if (!specifier.startsWith('.')) continue;

      const target = posix.join(posix.dirname(file), specifier).replace(/\.js$/, '.ts');
      if (
        [LAYERS, FRONT_END_LAYERS, TRANSFER_LAYERS].some((layers) => breaks(layers, file, target))
      ) {
        problems.push(`${file}: ${target} is not in a lower layer`);
      }
      const [from, to] = whereTheyPart(file, target);
      // `src` and `workers` interleave, and the table alone orders them.
      if (from.includes('/')) graph.set(from, (graph.get(from) ?? new Set<string>()).add(to));
    }
  }
  return [...problems, ...cyclesIn(graph).map((cycle) => `a cycle: ${cycle.join(' > ')}`)];
}

function breaks(layers: string[][], file: string, target: string): boolean {
  const longestFirst = layers.flat().toSorted((a, b) => b.length - a.length);
  const [from, to] = [file, target].map((path) => longestFirst.find((at) => path.startsWith(at)));
  if (!from || !to || from === to) return false;
  return (
    layers.findIndex((row) => row.includes(to)) >= layers.findIndex((row) => row.includes(from))
  );
}

/** The two files or folders, side by side in one folder, that hold these paths. */
function whereTheyPart(a: string, b: string): [string, string] {
  const [left, right] = [a.split('/'), b.split('/')];
  const depth = left.findIndex((name, at) => name !== right[at]) + 1;
  return [left.slice(0, depth).join('/'), right.slice(0, depth).join('/')];
}

function cyclesIn(graph: Map<string, Set<string>>): string[][] {
  const cycles: string[][] = [];
  const visited = new Set<string>();
  const visit = (node: string, path: string[]): void => {
    if (path.includes(node)) cycles.push([...path.slice(path.indexOf(node)), node]);
    if (visited.has(node)) return;
    visited.add(node);
    for (const next of graph.get(node) ?? []) visit(next, [...path, node]);
  };
  for (const node of graph.keys()) visit(node, []);
  return cycles;
}

if (process.argv[1]?.endsWith('check-imports.ts')) {
  const files = ['src', 'workers']
    .flatMap((top) =>
      readdirSync(top, { recursive: true, encoding: 'utf8' }).map((path) => `${top}/${path}`),
    )
    .filter((path) => path.endsWith('.ts'));
  const problems = checkImports(
    Object.fromEntries(files.map((path) => [path, readFileSync(path, 'utf8')])),
  );
  for (const problem of problems) console.error(problem);
  process.exitCode = problems.length > 0 ? 1 : 0;
}
