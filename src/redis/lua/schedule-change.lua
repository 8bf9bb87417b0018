-- Changes a schedule, and returns it. Returns nothing if it is gone, or is not of `version`.
-- include schedule
local schedule = load_at_version(args) or args.change == 'remove' and load_corrupt(args.id)
if not schedule then return end
local id = schedule.id

if args.change == 'remove' then
  add_total(key('keys'), schedule.keyId, -1)
  add_total(key('bytes'), schedule.owner, -schedule.bytes)
  call('DEL', key('schedule', id))
  for _, set in ipairs({ 'schedules', 'schedules:paused', 'schedules:failing', 'schedule-timers' .. schedule.project }) do
    call('ZREM', key(set), id)
  end
  return schedule
elseif args.change == 'pause' then
  schedule.paused = true
  advance_schedule(schedule, schedule.next)
elseif args.change == 'resume' and schedule.paused then
  schedule.paused = nil
  advance_schedule(schedule, args.next)
elseif args.change == 'run' then
  schedule.failing = args.run.outcome == 'refused' or schedule.failing
  add_run(schedule, args)
elseif args.change == 'reseal' then
  add_total(key('keys'), schedule.keyId, -1)
  add_total(key('keys'), args.keyId, 1)
  schedule.keyId = args.keyId
  call('HSET', key('schedule', id), 'input', args.payload)
end
save_schedule(schedule)
return schedule
