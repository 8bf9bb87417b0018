// Compiled by types.test.ts, which fails if a line that is expected not to compile does.
import { defineTool, type Server } from 'longhaul';
import {
  type Client,
  createClient,
  type Schedule,
  type ScheduleDetail,
  type Task,
} from 'longhaul/client';
import { z } from 'zod';

/** Compiles only if the value has exactly this type, and not `any` in its place. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: (<T>() => T extends Actual ? 1 : 2) extends <T>() => T extends Expected ? 1 : 2
    ? []
    : [never]
) => void;

const about = { name: 'tool', description: '' };
const report = defineTool({
  ...about,
  inputSchema: z.object({
    month: z.string().transform((text) => text.length),
    limit: z.number().default(10),
  }),
  outputSchema: z.object({ rows: z.number().default(0), at: z.date() }),
  run: () => ({ at: new Date() }),
});
const bare = defineTool({ ...about, run: () => 42 });
const optional = defineTool({
  ...about,
  inputSchema: z.object({ limit: z.number().default(10) }),
  run() {},
});
type Report = { rows: number; at: string };

const client = createClient({ url: new URL('http://localhost'), token: async () => 'token' });

const task = await client.start(report, { month: '2026-01' }, { startAt: new Date() });
is<Task<Report>>()(task);
is<Report>()(await task.result());
is<Report>()(await (await task.retry({ force: true })).result());
is<Report>()(await client.call(report, { month: '2026-01', limit: 1 }));
is<Report>()(await client.task(task.id, report).result());
is<unknown>()(await client.call(bare));
is<unknown>()(await client.call(optional));
is<{ file: string }>()(await client.call<{ file: string }>('download', { url: '' }));
is<any>()(await client.call('list_files'));
is<any>()(await client.task(task.id).result());

// @ts-expect-error The proof itself can fail.
is<Report>()(await client.call('download'));
// @ts-expect-error The input is the schema's, and not what the schema makes of it.
await client.start(report, { month: 7 });
// @ts-expect-error A missing field.
await client.start(report, {});
// @ts-expect-error No input.
await client.call(report);
// @ts-expect-error A misspelt field.
await client.call(report, { month: '', limt: 1 });
// @ts-expect-error An input for a tool that takes none.
await client.call(bare, { month: '' });
// @ts-expect-error A misspelt option.
await client.start(report, { month: '' }, { idempotenceKey: '' });

for await (const { progress, questions } of task.watch({ signal: AbortSignal.timeout(1) })) {
  is<number | undefined>()(progress?.done);
  for (const { key } of questions) await task.answer(key, { action: 'decline' });
}
await task.result({ onQuestion: ({ key }) => ({ action: 'accept', content: { key } }) });
await task.result({ onQuestion: async ({ message }) => console.log(message) });
// @ts-expect-error The fields of a form without an action around them.
await task.answer('approval', { approve: true });

for await (const { taskId } of client.list({ outcome: 'timed_out' })) is<string>()(taskId);
// @ts-expect-error A status, not an outcome.
client.list({ outcome: 'completed' });

const { schedules } = client;
const cron = '0 2 * * *';
is<ScheduleDetail>()(await schedules.put('a', { cron, tool: report, input: { month: '' } }));
await schedules.put('a', { cron, timeZone: 'Europe/Berlin', tool: optional });
await schedules.put('a', { cron, tool: 'download', input: { url: '' } });
is<Schedule[]>()(await schedules.list());
is<Task<Report>>()(await schedules.run<Report>('a'));
// @ts-expect-error No input.
await schedules.put('a', { cron, tool: report });
// @ts-expect-error A misspelt field.
await schedules.put('a', { cron, tool: report, input: { month: '', limt: 1 } });
// @ts-expect-error A misspelt option.
await schedules.put('a', { cron, tool: bare, timezone: 'UTC' });

declare const server: Server;
is<Client>()(server.clientFor({ owner: 'ada', scopes: ['admin'] }));
// @ts-expect-error No owner.
server.clientFor({ scopes: [] });
