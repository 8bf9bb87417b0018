// The servers that rclone remotes are tested against.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { serve } from './origin-servers.js';
import { Process, temporaryDirectory } from './process.js';
import { program, ROOT } from './programs.js';

export const PATH_WITH_RCLONE = dirname(program('rclone')) + delimiter + process.env.PATH;

/** Makes a key pair, and returns its public half. */
export function newKey(path: string, passphrase = ''): string {
  execFileSync(program('ssh-keygen'), ['-q', '-t', 'ed25519', '-N', passphrase, '-f', path]);
  return readFileSync(`${path}.pub`, 'utf8');
}

/** OpenSSH's server, with SFTP and no shell, as a vendor's. `keys` are those of a remote for it. */
export async function startSshd() {
  const own = temporaryDirectory();
  const [hostKey] = [newKey(join(own, 'host')), newKey(join(own, 'user'))];
  // As root it would need an account of its own, and could read every file.
  const asRoot = process.getuid!() === 0;
  const unshare = asRoot ? ['unshare', '--map-user=nobody', '--map-group=65534'] : [];
  const server = await serve((port) => {
    const config = `
      ListenAddress 127.0.0.1:${port}
      HostKey ${own}/host
      AuthorizedKeysFile ${own}/user.pub
      StrictModes no
      PidFile none
      MaxStartups 100
      PerSourcePenalties no
      Subsystem sftp internal-sftp
      ForceCommand internal-sftp`;
    writeFileSync(join(own, 'config'), config);
    const [command, ...args] = [...unshare, program('sshd'), '-De', '-f', join(own, 'config')];
    return new Process(command!, args);
  }, /Server listening/);
  const port = Number(new URL(server.url).port);
  writeFileSync(join(own, 'known_hosts'), `[127.0.0.1]:${port} ${hostKey}`);
  const keys = {
    type: 'sftp',
    host: '127.0.0.1',
    port: String(port),
    user: asRoot ? 'nobody' : userInfo().username,
    key_file: join(own, 'user'),
    known_hosts_file: join(own, 'known_hosts'),
  };
  return { process: server.process, keys, authorizedKeys: join(own, 'user.pub') };
}

/** Returns the keys of a remote for it. */
export async function startAzurite() {
  const main = join(ROOT, '.cache/tools/azurite/node_modules/azurite/dist/src/blob/main.js');
  const flags = [
    '--inMemoryPersistence',
    '--silent',
    '--skipApiVersionCheck',
    '--disableTelemetry',
  ];
  const [account, key] = ['longhaul', btoa('a key for tests only')];
  const { url } = await serve(
    (port) =>
      new Process(process.execPath, [main, `--blobPort=${port}`, ...flags], {
        cwd: temporaryDirectory(),
        env: { AZURITE_ACCOUNTS: `${account}:${key}` },
      }),
    /successfully listens/,
  );
  return { type: 'azureblob', account, key, endpoint: `${url}/${account}` };
}
