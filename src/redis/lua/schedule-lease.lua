-- Gives a front end some of the schedules that are due, and keeps them from the others for a moment.
-- The lease only spares work: what makes one run of a due time is the schedule's version.
-- include schedule
local timers, due = key('schedule-timers' .. args.project), {}
for _, id in ipairs(call('ZRANGE', timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)) do
  local ok, schedule = pcall(load_schedule, id)
  if not (ok and schedule) then
    -- A corrupt one must not hold up the others.
    call('ZADD', timers, now + 60000, id)
  elseif args.tools[schedule.tool] or now >= schedule.next + args.patience then
    call('ZADD', timers, now + args.lease, id)
    due[#due + 1] = { schedule = schedule, running = is_running(schedule) }
  end
end
return { due = due, now = now }
