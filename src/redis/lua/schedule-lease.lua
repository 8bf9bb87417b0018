-- Gives a front end some of the schedules that are due, and keeps them from the others for a moment.
-- The lease only spares work: what makes one run of a due time is the schedule's version.
-- include schedule
local timers, due = key('schedule-timers' .. args.project), {}
for _, id in ipairs(call('ZRANGE', timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)) do
  local schedule = load_schedule(id)
  local lacked = schedule and not args.tools[schedule.tool] and (schedule.lackedSince or now) or nil
  if not schedule then
    call('ZADD', timers, now + 60000, id)
  elseif not lacked or now >= lacked + args.patience then
    call('ZADD', timers, now + args.lease, id)
    due[#due + 1] = { schedule = schedule, running = is_running(schedule) }
  end
  if schedule and schedule.lackedSince ~= lacked then
    schedule.lackedSince = lacked
    save_schedule(schedule)
  end
end
return { due = due, now = now }
