import { setTimeout as sleep } from 'node:timers/promises';
import type { ProcessDeployment } from '../support/deployment.js';
import type { Role } from '../support/in-process.js';
import { Link } from '../support/link.js';
import type { Process } from '../support/process.js';
import { until } from '../support/until.js';
import type { Fault } from './plan.js';

/** Starts the processes, does them harm, and mends it in the background, so that faults overlap. */
export class Nemesis {
  /** Processes that ended otherwise than their signal should have made them. */
  readonly surprises: string[] = [];
  readonly #started = new Map<Process, { role: Role; link: Link }>();
  readonly #harmed = new Set<Process>();
  readonly #mending: Promise<void>[] = [];

  constructor(private readonly longhaul: ProcessDeployment) {}

  /** Each process reaches Redis over a link of its own. */
  async add(role: Role) {
    const { longhaul } = this;
    const link = await Link.to(longhaul.redis);
    const env = { REDIS_URL: link.url };
    const started = await (role === 'worker' ? longhaul.addWorker(env) : longhaul.addFrontEnd(env));
    this.#started.set(started, { role, link });
  }

  /** Resolves once the harm has begun. It waits for a victim that is in good health. */
  async strike(fault: Fault) {
    const victim = await until(() => {
      const healthy = this.#processes(fault.target).filter((one) => this.#isHealthy(one));
      return healthy[fault.victim % healthy.length];
    }, `a ${fault.target} to harm`);
    this.#harmed.add(victim);
    this.#inBackground(this.#harm(fault, victim));
  }

  async mended() {
    await Promise.all(this.#mending);
  }

  /** Those that died although no one killed them. */
  get crashes(): string[] {
    const dead = [...this.#started.keys()].filter((one) => !one.alive && !this.#harmed.has(one));
    return dead.map(({ stderr }) => `A process died by itself: ${stderr.slice(-500)}`);
  }

  /** What any process has logged about a task. */
  linesAbout(taskId: string): string[] {
    const logs = [...this.#started.keys()].flatMap(({ stderr }) => stderr.split('\n'));
    return logs.filter((line) => line.includes(taskId));
  }

  #inBackground(work: Promise<void>) {
    this.#mending.push(work.catch((error) => void this.surprises.push(String(error))));
  }

  async #harm({ target, harm, lasts }: Fault, victim: Process) {
    if (target === 'Redis') {
      await Promise.all([victim.kill(), sleep(lasts)]);
      return void (await this.longhaul.redis.start());
    }
    const { link } = this.#started.get(victim)!;
    if (harm === 'SIGKILL' || harm === 'SIGTERM') return this.#replace(victim, harm);
    if (harm === 'SIGSTOP') {
      victim.signal('SIGSTOP');
      await sleep(lasts);
      victim.signal('SIGCONT');
    } else if (harm === 'delay') {
      link.delay(lasts / 3);
      await sleep(lasts);
    } else {
      // Bytes are lost without a word at first, and only then do the connections break.
      link.silence();
      await sleep(lasts / 2);
      link.cut();
      await sleep(lasts / 2);
    }
    link.mend();
    this.#harmed.delete(victim);
  }

  async #replace(victim: Process, signal: NodeJS.Signals) {
    const { role } = this.#started.get(victim)!;
    victim.signal(signal);
    await this.add(role);
    await until(() => !victim.alive, `a ${role} to exit after ${signal}`);
    const code = await victim.exited;
    if (code)
      throw new Error(
        `A ${role} exited with ${code} after ${signal}: ${victim.stderr.slice(-500)}`,
      );
  }

  #isHealthy(one: Process) {
    return one.alive && !this.#harmed.has(one);
  }

  #processes(target: Fault['target']): Process[] {
    if (target === 'Redis') return [this.longhaul.redis.process];
    return [...this.#started].flatMap(([one, { role }]) => (role === target ? one : []));
  }
}
