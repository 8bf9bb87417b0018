import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { promisify } from 'node:util';
import { cleanEnv } from '../../test/support/process.js';
import { cpuTime } from '../cpu-time.js';

export interface Cost {
  seconds: number;
  cpu: number;
}

export function peakMemory(pid: number): number {
  return 1024 * Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]);
}

async function costOf(work: () => Promise<unknown>, cpu: () => number): Promise<Cost> {
  const [startedAt, before] = [performance.now(), cpu()];
  await work();
  return { seconds: (performance.now() - startedAt) / 1000, cpu: cpu() - before };
}

/** The CPU time is that of these processes. */
export function costIn(pids: number[], work: () => Promise<unknown>): Promise<Cost> {
  return costOf(work, () => pids.reduce((sum, pid) => sum + cpuTime(pid).own, 0));
}

export async function run(command: string, args: string[], env = {}): Promise<string> {
  return (await promisify(execFile)(command, args, { env: cleanEnv(env) })).stdout;
}

/** The CPU time is that of the programs that `work` runs. */
export function costOfPrograms(work: () => Promise<unknown>): Promise<Cost> {
  return costOf(work, () => cpuTime('self').children);
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

/** Runs both in turn, swapping who goes first, after a round that is not counted. */
export async function compare(
  rounds: number,
  ours: () => Promise<Cost>,
  rivals: Record<string, () => Promise<Cost>>,
): Promise<void> {
  const sides = Object.entries({ longhaul: ours, ...rivals }).map(([name, measure]) => ({
    name,
    measure,
    costs: [] as Cost[],
  }));
  for (let round = 0; round <= rounds; round++) {
    for (const side of round % 2 ? sides.toReversed() : sides) {
      const cost = await side.measure();
      if (round > 0) side.costs.push(cost);
    }
  }
  for (const { name, costs } of sides) {
    const [seconds, cpu] = [
      median(costs.map((cost) => cost.seconds)),
      median(costs.map((cost) => cost.cpu)),
    ];
    const ratios = costs.map((cost, round) => sides[0]!.costs[round]!.seconds / cost.seconds);
    const spread = `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`;
    const ratio =
      name === 'longhaul' ? '' : `; longhaul takes ${median(ratios).toFixed(2)}× (${spread})`;
    console.log(`  ${name.padEnd(28)} ${seconds.toFixed(2)} s, ${cpu.toFixed(2)} s of CPU${ratio}`);
  }
  console.log(`  medians of ${rounds} rounds; load average ${loadavg()[0]!.toFixed(1)}`);
}
