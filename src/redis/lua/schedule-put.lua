-- Writes a schedule. One that it replaces passes on its runs, its pause and, if the times are the
-- same, its next due time, so that putting it again at any moment loses no run.
-- include schedule
local schedule = args.schedule
local old = load_schedule(schedule.id) or load_corrupt(schedule.id)
schedule.bytes = TASK_BYTES + #args.payload
local more = schedule.bytes - (old and old.bytes or 0)
if not old and call('ZLEXCOUNT', key('schedules'), '[' .. args.ofOwner, '(' .. args.ofOwner .. '~') >= args.max then
  return { refused = 'max_schedules_per_owner' }
end
if over_quota(schedule.owner, more, args.quota) then return { refused = 'max_redis_bytes_per_owner' } end

schedule.runs = {}
if old then
  for _, field in ipairs({ 'runs', 'taskId', 'paused', 'failing', 'version' }) do schedule[field] = old[field] end
  if old.cron == schedule.cron and old.timeZone == schedule.timeZone then schedule.next = old.next end
  add_total(key('keys'), old.keyId, -1)
end
add_total(key('keys'), schedule.keyId, 1)
add_total(key('bytes'), schedule.owner, more)
call('HSET', key('schedule', schedule.id), 'input', args.payload)
call('ZADD', key('schedules'), 0, schedule.id)
advance_schedule(schedule, schedule.next)
save_schedule(schedule)
return { schedule = schedule }
