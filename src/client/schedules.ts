import type { JsonObject } from '../base/json.js';
import type { Schedule, ScheduleDetail } from '../task/schedule.js';
import type { ChildTool, Untyped } from '../tool/context.js';
import { type Named, nameAndArguments } from './call-tool.js';
import type { Connection } from './connection.js';
import { ClientError } from './errors.js';
import { type Abortable, type Task, taskOn } from './task.js';

/** `input` may be left out if it needs no field. */
type Definition<Tool, Input> = {
  /** Five fields, or six with the seconds first. */
  cron: string;
  /** Such as `Europe/Berlin`. Default `UTC`. */
  timeZone?: string;
  tool: Tool;
} & (Record<string, never> extends Input ? { input?: Input } : { input: Input });

/** One owner's schedules, by name. A name that is not there is a `ClientError` of the kind `not_found`. */
export interface Schedules {
  /** Adds a schedule, or replaces the one of that name. Its input is checked now. */
  put<Input>(
    name: string,
    schedule: Definition<ChildTool<Input, unknown>, NoInfer<Input>>,
    options?: Abortable,
  ): Promise<ScheduleDetail>;
  put(
    name: string,
    schedule: Definition<string, object>,
    options?: Abortable,
  ): Promise<ScheduleDetail>;
  get(name: string, options?: Abortable): Promise<ScheduleDetail>;
  /** All of them, by name. */
  list(options?: Abortable): Promise<Schedule[]>;
  /** Starts a run now, even if it is paused. The request is sent only once. */
  run<Output = Untyped>(name: string, options?: Abortable): Promise<Task<Output>>;
  pause(name: string, options?: Abortable): Promise<Schedule>;
  /** The times that passed while it was paused make no run. */
  resume(name: string, options?: Abortable): Promise<Schedule>;
  /** A live run goes on. */
  remove(name: string, options?: Abortable): Promise<void>;
}

interface Page {
  schedules: Schedule[];
  nextCursor?: string;
}

export function schedulesOn(connection: Connection): Schedules {
  const until = ({ signal }: Abortable = {}): Connection => connection.with({ signal });
  return {
    async put(name: string, schedule: Definition<Named, object>, options?: Abortable) {
      const { name: tool, arguments: input } = nameAndArguments(schedule.tool, schedule.input);
      return send<ScheduleDetail>(until(options), 'put', { ...schedule, name, tool, input });
    },
    get: (name, options) => send(until(options), 'get', { name }),
    async list(options) {
      const schedules: Schedule[] = [];
      let cursor: string | undefined;
      do {
        const page = await send<Page>(until(options), 'list', { cursor });
        schedules.push(...page.schedules);
        cursor = page.nextCursor;
      } while (cursor);
      return schedules;
    },
    async run(name, options) {
      // It has no idempotency key, so a repeat after a lost reply could make a second run.
      const once = until(options).with({ retryFor: 0 });
      return taskOn(connection, (await send<{ taskId: string }>(once, 'run', { name })).taskId);
    },
    pause: (name, options) => send(until(options), 'pause', { name }),
    resume: (name, options) => send(until(options), 'resume', { name }),
    async remove(name, options) {
      let repeated = false;
      try {
        await send(until(options).with({ onRetry: () => (repeated = true) }), 'remove', { name });
      } catch (error) {
        // A request whose reply was lost may have removed it.
        if (!(repeated && error instanceof ClientError && error.kind === 'not_found')) throw error;
      }
    },
  };
}

/** Gives the result, less what only the protocol needs. */
async function send<Result>(
  connection: Connection,
  method: string,
  params: JsonObject,
): Promise<Result> {
  const reply = await connection.request<JsonObject>(`longhaul/schedules/${method}`, params);
  const { resultType: _type, _meta, ...result } = reply;
  return result as Result;
}
