// A CPU-heavy tool. It never yields, so it runs in a process of its own, which a cancel can kill.
//   longhaul start --tools examples/count-primes.ts
//   longhaul call count_primes below=50000000
import { defineTool } from 'longhaul';
import { z } from 'zod';

function isPrime(n: number): boolean {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false;
  return true;
}

export const countPrimes = defineTool({
  name: 'count_primes',
  description: 'Count the primes below a number.',
  inputSchema: z.object({ below: z.int().min(2) }),
  isolate: import.meta.url,
  resumable: true,
  run({ below }, ctx) {
    let primes = 0;
    for (let n = 2; n < below; n++) {
      if (isPrime(n)) primes++;
      if (n % 10_000 === 0) ctx.progress(n, below);
    }
    return { primes };
  },
});
