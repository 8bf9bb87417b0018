import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { temporaryDirectory } from '../../support/process.js';
import { program, ROOT } from '../../support/programs.js';

export interface Image {
  /** Stands for `/`. */
  root: string;
  workdir: string;
  env: Record<string, string>;
  /** With the program's real path first. */
  entrypoint: string[];
  user?: string;
  /** Directories made for a volume, each with its owner. */
  owned: Record<string, string>;
}

const AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';

const linesOf = (name: string) =>
  readFileSync(join(ROOT, name), 'utf8')
    .split('\n')
    .filter((line) => /^[^#\s]/.test(line));

/**
 * Carries out the Dockerfile in temporary directories. The copies and the build are real; the
 * packages that npm would install are links to this checkout's. An unknown step is an error.
 */
export async function buildImage(): Promise<Image> {
  const stages = new Map<string | undefined, Image>();
  let image!: Image;
  for (const line of linesOf('Dockerfile')) {
    const [verb, ...words] = line.split(' ') as [string, ...string[]];
    if (verb === 'FROM') {
      image = { root: temporaryDirectory(), workdir: '/', env: {}, entrypoint: [], owned: {} };
      stages.set(words[2], image);
      if (words[0]!.startsWith('rclone/rclone:')) {
        link(program('rclone'), inside(image, '/usr/local/bin/rclone'));
        link(AUTHORITIES, inside(image, AUTHORITIES));
      }
    } else if (verb === 'WORKDIR') mkdirSync(inside(image, (image.workdir = words[0]!)));
    else if (verb === 'COPY') copy(image, words, stages);
    else if (verb === 'RUN') await run(image, words);
    else if (verb === 'ENV') image.env = Object.fromEntries(words.map((pair) => pair.split('=')));
    else if (verb === 'USER') image.user = words[0];
    else if (verb === 'ENTRYPOINT') {
      const [name, ...args] = JSON.parse(words.join(' '));
      image.entrypoint = [inside(image, `/usr/local/bin/${name}`), ...args];
    } else if (verb !== 'EXPOSE' && verb !== 'CMD') throw new Error(`Cannot follow: ${line}`);
  }
  return image;
}

export function inside(image: Image, path: string) {
  return join(image.root, resolve(image.workdir, path));
}

function copy(image: Image, words: string[], stages: Map<string | undefined, Image>) {
  const stage =
    words[0]!.startsWith('--from=') && stages.get(words.shift()!.slice('--from='.length));
  const target = words.pop()!;
  for (const source of words) {
    if (!stage && !linesOf('.dockerignore').includes(`!${source}`)) {
      throw new Error(`.dockerignore keeps ${source} out of the build.`);
    }
    const to = inside(image, target.endsWith('/') ? target + basename(source) : target);
    cpSync(stage ? inside(stage, source) : join(ROOT, source), to, { recursive: true });
  }
}

async function run(image: Image, words: string[]) {
  const command = words.join(' ');
  const modules = inside(image, 'node_modules');
  if (command.startsWith('npm ci ')) return symlinkSync(join(ROOT, 'node_modules'), modules);
  if (command.startsWith('npm run ')) {
    return promisify(execFile)('npm', words.slice(1), { cwd: inside(image, '.') });
  }
  if (command.startsWith('npm prune --omit=dev')) {
    rmSync(modules);
    const { dependencies } = JSON.parse(readFileSync(inside(image, 'package.json'), 'utf8'));
    for (const name of Object.keys(dependencies))
      link(join(ROOT, 'node_modules', name), join(modules, name));
    return;
  }
  if (command.startsWith('ln -s ')) return link(inside(image, words[2]!), inside(image, words[3]!));
  if (!command.startsWith('install -d -o ')) throw new Error(`Cannot follow: RUN ${command}`);
  image.owned[words.at(-1)!] = words[3]!;
}

function link(target: string, path: string) {
  if (!existsSync(target)) throw new Error(`There is no ${target} to link to.`);
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}
