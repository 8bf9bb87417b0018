import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { withTimeout } from '../../src/base/timeout.js';
import { deployProcesses, type ProcessDeployment } from '../support/deployment.js';
import { sha256 } from '../support/origin.js';
import { temporaryDirectory } from '../support/process.js';
import { ALLOW_RECEIVER, startReceiver } from '../support/receiver.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { filesOf, labelOf, paramsOf, startSlowOrigin } from './calls.js';
import {
  check,
  groupBy,
  type History,
  liveChildren,
  unheardOf,
  type Violation,
} from './checker.js';
import { pursue } from './client.js';
import { Nemesis } from './nemesis.js';
import { startNoise } from './noisy.js';
import { openPaths, sightingOf2026 } from './paths.js';
import { LOCK_DURATION, plan } from './plan.js';
import { startSchedules } from './schedules.js';
import { rootOf } from './trees.js';

export interface ChaosOptions {
  seed: number;
  tasks: number;
  faults: number;
  /** How long after the last fault has been mended a task that has not ended counts as stuck. */
  patience: number;
  /** Runs without the reconciler, which the checker must notice. */
  control?: boolean;
  report?: (line: string) => void;
}

/** Calls wait while this many are open, so that a slow machine is not simply buried. */
const MAX_OPEN = 300;
const MAX_EXPLAINED = 20;
const SLOTS = 64;
const ROLES = ['front end', 'worker', 'worker', 'front end', 'worker'] as const;

export async function runChaos(options: ChaosOptions) {
  const hook = new URL('no-reconciler.mjs', import.meta.url).href;
  const longhaul = await deployProcesses({
    frontEnds: 0,
    workers: 0,
    // With "everysec", a kill may take acknowledged writes with it: see docs/operations.md.
    redis: { config: { appendfsync: 'always' } },
    env: {
      LONGHAUL_TOOLS: join(import.meta.dirname, 'tools.ts'),
      LONGHAUL_LOCK_DURATION: `${LOCK_DURATION}ms`,
      LONGHAUL_INLINE_WAIT: '200ms',
      LONGHAUL_RATE_LIMIT: '100000',
      LONGHAUL_GRACE: '5s',
      LONGHAUL_CONCURRENCY: String(SLOTS),
      LONGHAUL_TOKENS: 'quiet:quiet,noisy:noisy,timed:timed',
      // Low enough for the noisy owner to reach, and high enough for the quiet one's open calls.
      LONGHAUL_MAX_TASKS_PER_OWNER: '450',
      // A lost front end's streams count for 15 s beside those that replace them: two faults' time.
      LONGHAUL_MAX_STREAMS_PER_OWNER: String(3 * MAX_OPEN),
      LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: `${4096 + 16 * options.tasks}KiB`,
      LONGHAUL_DOWNLOAD_ROOT: temporaryDirectory(),
      ...ALLOW_RECEIVER,
      ...(options.control && { NODE_OPTIONS: `--import=${hook}` }),
    },
  });
  const origin = await startSlowOrigin();
  try {
    return await conduct(longhaul, origin.url, options);
  } finally {
    origin.close();
    await longhaul.close();
  }
}

async function conduct(longhaul: ProcessDeployment, origin: string, options: ChaosOptions) {
  const { seed, tasks, faults, patience, control, report } = options;
  const rounds = plan(seed, tasks, faults);
  const nemesis = new Nemesis(longhaul);
  await Promise.all(ROLES.map((role) => nemesis.add(role)));
  const paths = await openPaths(longhaul.url, 'quiet');
  const outsider = new Wire2026(longhaul.url, { token: 'quiet' });
  await using receiver = await startReceiver();
  await until(() => receiver.subscribe(outsider, 'task.ended'), 'a subscription');
  // Without the reconciler nothing would take a slot from it, and the control would prove too little.
  const noise = control ? undefined : await startNoise(longhaul.url, 'noisy', 3 * SLOTS);
  const schedules = control ? undefined : await startSchedules(longhaul.url, 'timed');
  const stories: History['stories'] = [];
  const open = new Set<Promise<unknown>>();
  let stalled = false;
  const givingUp = new AbortController();

  for (const [index, { calls, pause, fault }] of rounds.entries()) {
    const startedAt = performance.now();
    for (const [nth, call] of calls.entries()) {
      await until(() => open.size < MAX_OPEN || stalled, 'open calls to end', patience).catch(
        () => (stalled = true),
      );
      const story = { call, params: paramsOf(call, origin), sightings: [], retries: 0 };
      stories.push(story);
      const pursuit = pursue(story, paths[call.path], givingUp.signal).catch(() => {});
      open.add(pursuit);
      void pursuit.then(() => open.delete(pursuit));
      const early = startedAt + (pause * (nth + 1)) / calls.length - performance.now();
      if (early > 0) await sleep(early);
    }
    await nemesis.strike(fault);
    report?.(`${index + 1}/${faults}: ${fault.harm} to ${fault.target}, ${open.size} calls open`);
  }
  await nemesis.mended();
  await withTimeout(patience, Promise.all(open));
  givingUp.abort();
  const noisyOwnerRefused = await noise?.stop();
  const timetable = await schedules?.stop(patience);
  // Cleanups, and the cancelling of descendants, come after the endings that clients see.
  const idle = async () =>
    (await scrape(longhaul)).every(
      (text) => liveChildren(text) === 0 && !/^longhaul_queue_jobs\{.*\} [1-9]/m.test(text),
    );
  if (open.size === 0) await until(idle, 'the last cleanups', patience).catch(() => {});

  const unheard = () => unheardOf({ stories, webhooks: receiver.received });
  if (open.size === 0)
    await until(() => unheard().length === 0, 'the last webhooks', patience, 2000).catch(() => {});

  await inParallel(stories, (story) =>
    lookLast(story, outsider, longhaul.env.LONGHAUL_DOWNLOAD_ROOT!),
  );
  const effects = longhaul.effects();
  const children: History['children'] = {};
  const childIds = new Set(effects.flatMap(({ event, taskId }) => (rootOf(event) ? taskId : [])));
  await inParallel([...childIds], async (taskId) => {
    children[taskId] = sightingOf2026(await find(taskId, outsider));
  });
  const history = {
    stories,
    effects,
    children,
    webhooks: receiver.received,
    metrics: await scrape(longhaul),
    usage: await readUsage(longhaul),
    timetable,
  };
  const crashed = [...nemesis.surprises, ...nemesis.crashes].map((detail): Violation => ({
    rule: 'crashed',
    detail,
  }));
  const tally = <T>(items: T[], keyOf: (item: T) => string) =>
    Object.fromEntries([...groupBy(items, keyOf)].map(([key, { length }]) => [key, length]));
  const counters = await longhaul.redis.client.hgetall(longhaul.key('counters'));
  const summary = {
    faults: tally(rounds, ({ fault }) => `${fault.harm} ${fault.target}`),
    kinds: tally(stories, ({ call }) => call.kind),
    paths: tally(stories, ({ call }) => call.path),
    outcomes: tally(stories, ({ last }) => last?.state ?? 'unacknowledged'),
    tasksWithChildren: Object.entries(counters).reduce(
      (sum, [name, count]) => sum + (name.startsWith('created ') ? Number(count) : 0),
      0,
    ),
    childrenStarted: Object.keys(children).length,
    scheduledRuns: tally(timetable?.runs ?? [], ({ outcome }) => outcome),
    noisyOwnerRefused,
    webhooksReceived: receiver.received.length,
    requestsRetried: stories.reduce((sum, { retries }) => sum + retries, 0),
    locksLapsed: Number(counters['repairs lock_expired'] ?? 0),
    jobsRestored: Number(counters['repairs job_missing'] ?? 0),
  };
  const violations = [...check(history), ...crashed];
  // The deployment is gone by the time that anyone reads of a violation.
  for (const violation of violations.slice(0, MAX_EXPLAINED)) {
    const taskId = /\b[0-9a-f]{32}\b/.exec(violation.detail)?.[0];
    if (!taskId) continue;
    const record = await longhaul.redis.client.hget(longhaul.key(`task:${taskId}`), 'record');
    const own = effects.filter((effect) => effect.taskId === taskId);
    violation.detail += ['', record, JSON.stringify(own), ...nemesis.linesAbout(taskId)].join(
      '\n    ',
    );
  }
  return { history, summary, violations };
}

async function inParallel<T>(items: T[], work: (item: T) => Promise<void>) {
  const left = items.values();
  const lane = async () => {
    for (const item of left) await work(item);
  };
  await Promise.all(Array.from({ length: 8 }, lane));
}

async function lookLast(story: History['stories'][number], client: Wire2026, copies: string) {
  if (story.sightings.length === 0) return;
  // A call that ended within its inline wait gave no id; its idempotency key does.
  story.taskId ??= (await client.request('tools/call', story.params)).taskId;
  const task = await find(story.taskId!, client);
  story.last = sightingOf2026(task);
  story.statusMessage = task.statusMessage;
  const link = task.result?.structuredContent?.url;
  if (link) story.fetched = sha256(new Uint8Array(await (await fetch(link)).arrayBuffer()));
  if (story.call.kind !== 'copy' || story.last.state !== 'succeeded') return;
  const files = filesOf(story.call.number).map(([path]) =>
    readFile(join(copies, labelOf(story.call), path)),
  );
  story.fetched = await Promise.all(files).then((all) => sha256(Buffer.concat(all)), String);
}

function find(taskId: string, client: Wire2026) {
  return client.get(taskId).catch((error) => {
    if (error.code !== -32602) throw error;
    return { status: 'missing' };
  });
}

async function readUsage({ frontEnds }: ProcessDeployment) {
  const { adminUrl } = frontEnds.find(({ alive }) => alive)!;
  const reply = await fetch(`${adminUrl}/operator/usage`);
  return ((await reply.json()) as { rows: History['usage'] }).rows;
}

function scrape({ frontEnds }: ProcessDeployment) {
  const living = frontEnds.filter(({ alive }) => alive);
  return Promise.all(
    living.map(async ({ adminUrl }) => (await fetch(`${adminUrl}/metrics`)).text()),
  );
}
