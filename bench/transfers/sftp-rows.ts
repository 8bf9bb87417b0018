import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deployProcesses } from '../../test/support/deployment.js';
import { PATH_WITH_RCLONE, startSshd } from '../../test/support/rclone-servers.js';
import { copy, emptyDestination, served } from './copy-rows.js';
import { compare, type Cost, run } from './measure.js';
import { inMiB, type Row } from './rows.js';
import type { Testbed } from './testbed.js';

interface Mirror {
  title: string;
  /** A folder under the server's root, and what is copied of it. */
  from: string;
  include: string;
  files: number;
  /** To the server, and not from it. */
  up?: boolean;
  unchanged?: boolean;
}

/**
 * Times `copy_files` with `delete` beside `rclone sync`. The CPU time leaves out the worker's rclone.
 * The server has no shell, so `rclone sync` hashes nothing. The worker keeps its SSH connections from
 * the round before, while `rclone sync` logs in each time, which is most of its time if nothing changed.
 */
async function besideSync(testbed: Testbed, rounds: number, mirror: Mirror): Promise<void> {
  const { title, from, include, files, up, unchanged } = mirror;
  const { directory } = testbed;
  const sshd = await startSshd();
  const remotes = join(directory, 'remotes.json');
  writeFileSync(
    remotes,
    JSON.stringify({ sftp: { rclone: sshd.keys, path: directory, write: true } }),
  );
  const roots = { LONGHAUL_UPLOAD_ROOT: directory, LONGHAUL_DOWNLOAD_ROOT: directory };
  const longhaul = await deployProcesses({
    env: { LONGHAUL_TOOLS: '', LONGHAUL_REMOTES: remotes, PATH: PATH_WITH_RCLONE, ...roots },
  });
  const flags = Object.entries({ ...sshd.keys, shell_type: 'none' })
    .filter(([key]) => key !== 'type')
    .map(([key, value]) => `--sftp-${key.replaceAll('_', '-')}=${value}`);

  type Side = (to: string, outcome: string) => Promise<Cost>;
  const ours: Side = (to, outcome) => {
    const ends = up ? { from, to: `sftp:${to}` } : { from: `sftp:${from}`, to };
    return copy(longhaul, { ...ends, include: [include], delete: true }, { [outcome]: files });
  };
  const theirs: Side = (to) => {
    const ends = [join(directory, from), join(directory, to)];
    ends[up ? 1 : 0] = `:sftp:${ends[up ? 1 : 0]}`;
    return testbed.rclone('sync', ...ends, `--include=${include}`, '--transfers=16', ...flags);
  };
  const measure = (name: string, side: Side): (() => Promise<Cost>) => {
    let to: string | undefined;
    return async () => {
      // The first round is not counted.
      if (unchanged && to) return side(to, 'skipped');
      to = `copies/${emptyDestination(testbed, `${name} SFTP`)}`;
      await run('sync', ['--file-system', directory]);
      return side(to, 'copied');
    };
  };
  console.log(title);
  await compare(rounds, measure('longhaul', ours), { 'rclone sync': measure('rclone', theirs) });
  await longhaul.close();
  await sshd.process.stop();
}

function small(route: string, more?: Partial<Mirror>): Row {
  return (testbed, rounds, _size, files) => {
    const [title, from] = [`${files} files of 64 KiB, ${route}`, `www/${served(testbed, files)}`];
    return besideSync(testbed, rounds, { title, from, include: '*.bin', files, ...more });
  };
}

const sftpLarge: Row = async (testbed, rounds, size) => {
  const { name } = await testbed.source(size);
  const title = `${inMiB(size)}, SFTP to a folder (target: 1.3×)`;
  await besideSync(testbed, rounds, { title, from: 'www', include: `/${name}`, files: 1 });
};

export const SFTP_ROWS: Record<string, Row> = {
  sftpSmall: small('SFTP to a folder (target: 2.0×)'),
  sftpLarge,
  sftpUnchanged: small('SFTP to a folder, with nothing changed (target: 1.5×)', {
    unchanged: true,
  }),
  toSftp: small('a folder to SFTP (target: none)', { up: true }),
};
