import type { Log } from '../../base/log/logger.js';
import type { Keyring } from '../../base/secret/keyring.js';
import type { FileService } from '../../files/file-service.js';
import { EventLog } from '../../redis/event-log.js';
import type { Namespace } from '../../redis/namespace.js';
import type { Processes } from '../../redis/processes.js';
import { Quotas } from '../../redis/quotas.js';
import { ScheduleRecords } from '../../redis/schedules.js';
import { Sessions } from '../../redis/sessions.js';
import type { Subscriber } from '../../redis/subscriber.js';
import { TaskIndex } from '../../redis/task-index.js';
import { TaskRecords } from '../../redis/tasks.js';
import { WebhookRecords } from '../../redis/webhooks.js';
import type { Settings } from '../../settings/settings.js';
import type { Telemetry } from '../../task/telemetry.js';
import { poolsOf, projectOf, type Registry, withoutInternal } from '../../tool/registry.js';
import { FileContents } from './file-contents.js';
import { ScheduleService } from './schedule-service.js';
import { WebhookSender } from '../webhooks/sender.js';
import { EventFeeds } from './event-feed.js';
import { PubSub } from './pub-sub.js';
import { RateLimit } from './rate-limit.js';
import { StreamQuota } from './stream-quota.js';
import { TaskService } from './task-service.js';
import { Watches } from './watch.js';

export interface FrontEndApiDeps {
  /** This process's id in the list of processes. */
  id: string;
  settings: Settings;
  namespace: Namespace;
  subscriber: Subscriber;
  processes: Processes;
  keyring: Keyring;
  tools: Registry;
  files: FileService;
  telemetry: Telemetry;
  log: Log;
  health: { nearlyFull: boolean };
}

/** The operations of a front end, independent of MCP version and transport. */
export interface FrontEndApi extends Pick<
  FrontEndApiDeps,
  'settings' | 'keyring' | 'telemetry' | 'log'
> {
  tasks: TaskService;
  schedules: ScheduleService;
  fileContents: FileContents;
  watches: Watches;
  pubSub: PubSub;
  sessions: Sessions;
  eventLog: EventLog;
  eventFeeds: EventFeeds;
  webhooks: WebhookRecords;
  webhookSender: WebhookSender;
  rate: RateLimit;
  streams: StreamQuota;
  /** Named locks, shared by all front ends, so that only one stream does a piece of work. */
  leases: {
    take(name: string, holder: string, until: number): Promise<boolean>;
    release(name: string, holder: string): Promise<void>;
  };
  /** Whether another front end is listening for HTTP. */
  hasPeers(): boolean;
  /** Redis's time. */
  now(): number;
}

export function createApi(deps: FrontEndApiDeps): FrontEndApi {
  const { id, settings, namespace, subscriber, processes, keyring, telemetry, log, health } = deps;
  const records = new TaskRecords(namespace, keyring);
  const quotas = new Quotas(namespace);
  const shared = {
    records,
    index: new TaskIndex(namespace),
    tools: withoutInternal(deps.tools),
    processes,
    keyring,
    settings,
    telemetry,
    log,
    redisIsFull: () => health.nearlyFull,
    replicated: (replicas: number | undefined) => namespace.replicated(replicas),
  };
  const tasks = new TaskService(shared);
  const schedules = new ScheduleRecords(namespace, keyring, projectOf(poolsOf(deps.tools)));
  const pubSub = new PubSub(namespace, subscriber, keyring);
  const eventLog = new EventLog(namespace);
  return {
    settings,
    keyring,
    telemetry,
    log,
    tasks,
    schedules: new ScheduleService({ ...shared, schedules }),
    fileContents: new FileContents(deps.files),
    pubSub,
    watches: new Watches({ tasks, records, pubSub, telemetry, now: () => processes.now() }),
    sessions: new Sessions(namespace),
    eventLog,
    eventFeeds: new EventFeeds(eventLog, pubSub, settings.keepAlive),
    webhooks: new WebhookRecords(namespace, keyring),
    webhookSender: new WebhookSender(settings),
    rate: new RateLimit(quotas, settings.rateLimit),
    streams: new StreamQuota(quotas, settings.maxStreamsPerOwner),
    leases: {
      take: (name, holder, until) => quotas.takeLease(name, id, holder, until),
      release: (name, holder) => quotas.returnLease(name, id, holder),
    },
    hasPeers: () =>
      processes.running.some((peer) => peer.role === 'front end' && peer.admin && peer.id !== id),
    now: () => processes.now(),
  };
}
