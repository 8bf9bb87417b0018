import { readFileSync } from 'node:fs';

/** Linux reports CPU time in hundredths of a second. */
const TICKS = 100;

/** The seconds of CPU that a process has used itself, and that its ended children have. */
export function cpuTime(pid: number | 'self'): { own: number; children: number } {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ').map(Number);
  return {
    own: (fields[11]! + fields[12]!) / TICKS,
    children: (fields[13]! + fields[14]!) / TICKS,
  };
}
