-- Queues again some of the tasks that were delayed for a `need`, which the calling worker meets.
-- include moves
-- A task that has just come back has met another worker, which lacks it. It must not spin.
local NEED_RETRY = 1000
local ids = call('ZRANGE', key('needs', args.need), '-inf', now - NEED_RETRY, 'BYSCORE', 'LIMIT', 0, args.batch)
for _, id in ipairs(ids) do
  local task = load(id)
  if task and task.delay and task.delay.need == args.need then
    requeue(task, task.outcome ~= nil)
    save(task)
  else
    forget_need(args.need, id)
  end
end
return { more = #ids == args.batch }
