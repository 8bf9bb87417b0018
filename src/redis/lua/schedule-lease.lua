-- Gives a front end some of the schedules that are due, and keeps them from the others for a moment.
-- The lease only spares work: what makes one run of a due time is the schedule's version.
-- include schedule
local timers, due, more = key('schedule-timers' .. args.project), {}, false
local ids = call('ZRANGE', timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)
for _, id in ipairs(ids) do
  local schedule = load_schedule(id)
  local lacked = schedule and not args.tools[schedule.tool] and (schedule.lackedSince or now) or nil
  if not schedule then
    call('ZADD', timers, now + 60000, id)
  elseif lacked and now < lacked + args.toolWait then
    -- It stays due, but behind the others.
    call('ZADD', timers, now, id)
  else
    call('ZADD', timers, now + args.lease, id)
    due[#due + 1], more = { schedule = schedule, running = is_running(schedule) }, true
  end
  if schedule and schedule.lackedSince ~= lacked then
    schedule.lackedSince, more = lacked, true
    save_schedule(schedule)
  end
end
return { due = due, now = now, more = more and #ids == args.batch }
