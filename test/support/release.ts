// Real processes of earlier releases. The first use builds one from the repository's history,
// unless .ci/setup has.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Deployment, FrontEnd } from './deployment.js';
import type { Role } from './in-process.js';
import { type Env, Process, temporaryDirectory } from './process.js';
import { ROOT } from './programs.js';

const COMMITS = {
  '0.1': '154cc5aae649c1217eeefbcd69fc5e63f8b35533',
  '0.2': '5e7626064f34348be1d6616351b8bc7067968119',
};
type Release = keyof typeof COMMITS;
const RELEASES = join(ROOT, '.cache/releases');
const run = promisify(execFile);

const building: Partial<Record<Release, Promise<string>>> = {};

/** The release's folder, built with the dependencies of its own lockfile. */
export function buildRelease(release: Release): Promise<string> {
  return (building[release] ??= build(COMMITS[release]));
}

async function build(commit: string) {
  const folder = join(RELEASES, commit);
  if (existsSync(folder)) return folder;
  await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT }).catch((cause) => {
    throw new Error(
      `The release is built from commit ${commit}, which git cannot find here. ` +
        'Use a full clone, or run "git fetch --unshallow".',
      { cause },
    );
  });

  // Several checkouts may share the cache, so the folder appears only once it is whole.
  await mkdir(RELEASES, { recursive: true });
  const cwd = await mkdtemp(`${folder}-`);
  try {
    await run('git', ['archive', '--output', join(cwd, 'source.tar'), commit], { cwd: ROOT });
    await run('tar', ['-xf', 'source.tar'], { cwd });
    await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit'], { cwd });
    await run(process.execPath, ['scripts/build.mjs'], { cwd });
    await rename(cwd, folder).catch((error) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
  return folder;
}

/** Adds a real process of the release to the deployment, which closes it with the rest. */
export async function spawnReleased(
  deployment: Deployment,
  role: Role,
  env: Env,
  release: Release,
): Promise<FrontEnd<Process>> {
  const cli = join(await buildRelease(release), 'dist/src/cli/main.js');
  const child = new Process(process.execPath, [cli, role === 'worker' ? 'worker' : 'serve'], {
    cwd: temporaryDirectory(),
    env: { ...deployment.env, ...env },
  });
  const { url, adminUrl } = await child.logged(/^(Front end|Worker) ready/);
  const started = Object.assign(child, { url, adminUrl });
  (role === 'worker' ? deployment.workers : deployment.frontEnds).push(started);
  return started;
}
