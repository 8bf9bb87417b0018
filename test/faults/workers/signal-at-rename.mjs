// Sends the process a signal as it moves a file named `trap`: SIGSTOP just before, or SIGKILL just after.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { rename } = fs.promises;
fs.promises.rename = async (from, to) => {
  const signal = from.endsWith('/trap') && process.env.TEST_SIGNAL;
  if (signal === 'SIGKILL') fs.renameSync(from, to);
  if (signal) {
    fs.writeSync(1, 'trapped\n');
    process.kill(process.pid, signal);
  }
  return rename(from, to);
};
syncBuiltinESMExports();
