-- Returns the jobs that the next page of a pool's queued tasks should have. A job that was seen
-- once can still go missing: a queue may be on another node than the records, or be emptied by
-- hand. One page an interval, over all processes, keeps the cost the same for any backlog.
-- include fairness
local due = call('SET', key('audit', args.pool), 1, 'NX', 'PX', args.interval)
if not due and not args.hurry then return {} end

local cursor = 'audit ' .. args.pool
local from = get_total(RECONCILER, cursor)
local ids = call('ZRANGE', key('ready', args.pool), from, from + args.batch - 1)
if #ids == args.batch then
  call('HSET', RECONCILER, cursor, from + args.batch)
else
  call('HDEL', RECONCILER, cursor)
end

local jobs = {}
for _, id in ipairs(ids) do
  local task = load(id)
  if task and task.state == 'queued' and task.enqueued then jobs[#jobs + 1] = job_of(task) end
end
return jobs
