// npm run bench:transfers -- [row…] [--rounds 5] [--size 1GiB] [--files 3000].
// It needs Linux, 20 GiB of free disk, and nginx, minio, curl, openssl, aria2c, rclone, sshd and s5cmd,
// which `.ci/setup --bench` installs. Neither side's CPU time includes nginx or MinIO.
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { parseSize } from '../../src/base/quantity.js';
import { tidyUp } from '../../test/support/process.js';
import { COPY_ROWS } from './copy-rows.js';
import { FILE_ROWS } from './rows.js';
import { SFTP_ROWS } from './sftp-rows.js';
import { Testbed } from './testbed.js';

const ROWS = { ...FILE_ROWS, ...COPY_ROWS, ...SFTP_ROWS };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '5' },
    size: { type: 'string', default: '1GiB' },
    files: { type: 'string', default: '3000' },
  },
});
const rows = positionals.length > 0 ? positionals : Object.keys(ROWS);
const [rounds, size, files] = [Number(values.rounds), parseSize(values.size), Number(values.files)];
if (
  !rows.every((row) => Object.hasOwn(ROWS, row)) ||
  ![rounds, files].every((count) => Number.isInteger(count) && count > 0)
) {
  console.error(
    `Usage: npm run bench:transfers -- [${Object.keys(ROWS).join('|')}]… [--rounds n] [--size 1GiB] [--files n]`,
  );
  process.exit(2);
}

process.once('SIGINT', () => void tidyUp().finally(() => process.exit(130)));
console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
try {
  const testbed = await Testbed.start();
  for (const row of rows) await ROWS[row]!(testbed, rounds, size, files);
  await testbed.longhaul.close();
} finally {
  await tidyUp();
}
