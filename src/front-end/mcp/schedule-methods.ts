// `longhaul/schedules/*`.
import { z } from 'zod';
import { InvalidRequest } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import { timesAfter } from '../../task/cron.js';
import { type ScheduleDetail, type ScheduleRecord, shownSchedule } from '../../task/schedule.js';
import { isToolError } from '../../tool/errors.js';
import { checkNow } from '../../tool/schema.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Caller } from '../tasks/caller.js';

type Method = (api: FrontEndApi, caller: Caller, params: JsonObject) => Promise<object>;

const NAME = z.string().regex(/^\w[\w.-]{0,63}$/, 'use up to 64 letters, digits, "_", "-" or "."');

const PUT = {
  name: NAME,
  cron: z.string().trim().max(256),
  timeZone: z.string().trim().max(64).default('UTC'),
  tool: z.string().max(256),
  input: z.record(z.string(), z.unknown()).default({}),
};

/** Strict, since a misspelt `timeZone` that was passed over would mean UTC. */
function method<Shape extends z.ZodRawShape>(
  shape: Shape,
  serve: (
    api: FrontEndApi,
    caller: Caller,
    params: z.output<z.ZodObject<Shape>>,
  ) => Promise<object>,
): Method {
  const schema = z.strictObject(shape);
  return async (api, caller, { _meta, ...params }) => {
    const checked = checkNow(schema, params);
    if (!checked.ok) throw new InvalidRequest(`Invalid params: ${checked.problems}`);
    // These replies are not a tool's, so the refusal of its arguments cannot be a result.
    return serve(api, caller, checked.value as z.output<z.ZodObject<Shape>>).catch(
      (error: unknown) => {
        throw isToolError(error) ? new InvalidRequest(error.diagnostics.message) : error;
      },
    );
  };
}

function changing(change: 'pause' | 'resume' | 'remove'): Method {
  return method({ name: NAME }, async ({ schedules }, caller, { name }) =>
    shownSchedule(await schedules[change](schedules.idOf(caller, name), 'owner')),
  );
}

const METHODS: Record<string, Method> = {
  put: method(PUT, async ({ schedules }, caller, { tool, input, ...times }) =>
    withDetail(await schedules.put(caller, times, tool, input), input),
  ),
  get: method({ name: NAME }, async ({ schedules }, caller, { name }) => {
    const { schedule, call } = await schedules.read(schedules.idOf(caller, name));
    return withDetail(schedule, call.arguments);
  }),
  list: method({ cursor: NAME.optional() }, async ({ schedules }, caller, { cursor = '' }) => {
    const after = schedules.idOf(caller, cursor);
    const page = await schedules.records.page({ owner: caller.owner, after });
    return {
      schedules: page.schedules.map(shownSchedule),
      nextCursor: page.next?.split('/').at(-1),
    };
  }),
  run: method({ name: NAME }, async ({ schedules }, caller, { name }) => ({
    taskId: (await schedules.run(schedules.idOf(caller, name), 'owner', caller)).id,
  })),
  pause: changing('pause'),
  resume: changing('resume'),
  remove: changing('remove'),
};

export const SCHEDULE_METHODS: [string, Method][] = Object.entries(METHODS).map(([name, serve]) => [
  `longhaul/schedules/${name}`,
  serve,
]);

function withDetail(schedule: ScheduleRecord, input: JsonObject): ScheduleDetail {
  const times = schedule.paused ? [] : [schedule.next, ...timesAfter(schedule, schedule.next, 2)];
  return {
    ...shownSchedule(schedule),
    input,
    upcoming: times.map((time) => new Date(time).toISOString()),
  };
}
