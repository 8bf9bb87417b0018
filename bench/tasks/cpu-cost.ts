import { cpuTime } from '../cpu-time.js';
import { type Contender, type Figure, median, timed } from './measure.js';

/** A contender, and a line that says where its processor time went. */
export interface Metered {
  run: Contender;
  cost(): Figure;
  /** For each round, in µs. */
  costIn(process: string): number[];
}

/** `perSecond` gives a rate. The cost is for one piece of that work, in each of the processes. */
export function metered(
  what: string,
  processes: Record<string, { pid: number }>,
  perSecond: Contender,
): Metered {
  const spent = (): number[] => Object.values(processes).map(({ pid }) => cpuTime(pid).own * 1e6);
  const rounds: number[][] = [];
  return {
    async run(warmingUp) {
      const before = spent();
      const [ms, rate] = await timed(() => perSecond(warmingUp));
      const count = (rate * ms) / 1000;
      if (!warmingUp) rounds.push(spent().map((total, at) => (total - before[at]!) / count));
      return rate;
    },
    costIn: (name) => rounds.map((round) => round[Object.keys(processes).indexOf(name)]!),
    cost() {
      const parts = Object.keys(processes).map(
        (name, at) => `${name} ${Math.round(median(rounds.map((round) => round[at]!)))} µs`,
      );
      return { what: `CPU for ${what}`, measured: parts.join(', ') };
    },
  };
}
