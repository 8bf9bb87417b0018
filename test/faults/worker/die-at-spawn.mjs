// Kills its process inside `spawn`, once the command has written the file that is its last argument.
import childProcess from 'node:child_process';
import { existsSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { spawn } = childProcess;
childProcess.spawn = (program, args, options) => {
  const child = spawn(program, args, options);
  if (!args.at(-1)?.endsWith('/family')) return child;
  while (!existsSync(args.at(-1))) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  return process.kill(process.pid, 'SIGKILL');
};
syncBuiltinESMExports();
