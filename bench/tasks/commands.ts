import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { LoadClient } from './load-client.js';
import { type Figure, interleave, interleaveFor, median, ratio, show, timed } from './measure.js';
import { peakMemory, Testbed } from './testbed.js';

const CALLS = 200;
const MiB = 1024 * 1024;

export async function commands(): Promise<Figure[]> {
  const testbed = await Testbed.open();
  const [{ url }, worker] = await Promise.all([testbed.frontEnd(), testbed.worker()]);
  const client = await LoadClient.connect(url, 2025);
  const call = async (name: string, args: object = {}): Promise<unknown> => {
    const { task } = await client.request('tools/call', { name, arguments: args, task: {} });
    return client.request('tasks/result', { taskId: task.taskId });
  };
  const usualTime = (work: () => Promise<unknown>) => async (): Promise<number> => {
    const times: number[] = [];
    while (times.length < CALLS) times.push((await timed(work))[0]);
    return median(times);
  };
  const [tool, bare] = await interleave(
    usualTime(() => call('exec', { argv: ['true'] })),
    usualTime(() => call('noop').then(() => once(spawn('true'), 'close'))),
  );

  const printing = (bytes: number) => async (): Promise<number> => {
    const argv = ['sh', '-c', `yes 'frame=1 and some other words' | head -c ${bytes}`];
    const [ms, result] = await timed(() =>
      call('exec', { argv, progress: '^frame=(?<done>\\d+)' }),
    );
    const { log } = (result as { structuredContent: { log: { file: string } } }).structuredContent;
    await client.request('tools/call', { name: 'delete_file', arguments: { file: log.file } });
    return ms / 1000;
  };
  const [much, little] = await interleaveFor(2, [printing(1024 * MiB), printing(100 * MiB)]);
  const peak = peakMemory(worker);
  return [
    ratio('`true` as a tool, to a no-op task and a spawn', tool!, bare!, { atMost: 2 }, ' ms'),
    ratio('a command that prints 1 GiB, to 100 MiB', much!, little!, { atMost: 10 }, ' s'),
    {
      what: "the worker's peak memory",
      measured: `${show(peak)} MiB`,
      target: 'under 200 MiB',
      met: peak < 200,
    },
  ];
}
