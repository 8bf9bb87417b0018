-- Returns a page of the ids of the waits that have been resolved since the first `seen`, in that order.
-- include record
local task = load_locked(args.fence)
if not task then return { stopped = 'lock_lost' } end
if task.outcome then return { stopped = task.outcome } end
local hash = key('task', task.id)

local wait_ids = {}
for order = args.seen + 1, math.min(task.resolved or 0, args.seen + args.batch) do
  wait_ids[#wait_ids + 1] = call('HGET', hash, 'resolved:' .. order)
end
return { waitIds = wait_ids, resolved = task.resolved }
