import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { SetupError } from '../../base/errors.js';
import { FORMAT } from '../../task/record.js';
import { connectToSupervisor, type Identity, readMessage, sendMessage } from './socket.js';

/** Throws if the data directory's supervisor is of a release that stores another format. */
export async function refuseOtherRelease(dataDir: string): Promise<void> {
  const socket = await connectToSupervisor(dataDir);
  if (!socket) return;
  sendMessage(socket, null);
  const identity = await readMessage<Partial<Identity>>(socket);
  socket.destroy();
  if (identity && identity.format !== FORMAT) throw await otherRelease(dataDir);
}

async function otherRelease(dataDir: string): Promise<SetupError> {
  const pids = await supervisorsToStop(dataDir);
  const background =
    pids.length > 0
      ? ` Its workers stay until their tasks end. To stop them sooner, run "kill ${pids.join(' ')}".`
      : '';
  return new SetupError(
    `Another release of Longhaul is running on ${dataDir}.`,
    `Stop its "longhaul start", and quit the hosts that run its "longhaul stdio".${background}`,
  );
}

/**
 * Those behind `stdio`, which have no terminal to be stopped from. The supervisor of Redis is left
 * out if there are others: their workers need it to hand off their tasks, and it then exits itself.
 */
async function supervisorsToStop(dataDir: string): Promise<number[]> {
  const { stdout } = await promisify(execFile)('ps', ['-A', '-ww', '-o', 'pid=,args=']).catch(
    () => ({ stdout: '' }),
  );
  const lines = stdout.split('\n');
  const command = ` supervise --data-dir ${dataDir}`;
  const ofWorkers = lines.filter((line) => line.includes(`${command} --configuration `));
  const chosen = ofWorkers.length > 0 ? ofWorkers : lines.filter((line) => line.endsWith(command));
  return chosen.map((line) => Number.parseInt(line, 10));
}
