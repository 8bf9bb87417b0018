-- Returns a page of the slots that have been resolved since the first `seen`, in that order.
-- include record
local task = load_locked(args.fence)
if not task then return { stopped = 'lock_lost' } end
if task.outcome then return { stopped = task.outcome } end
local hash = key('task', task.id)

local slots = {}
for order = args.seen + 1, math.min(task.resolved or 0, args.seen + args.batch) do
  slots[#slots + 1] = call('HGET', hash, 'resolved:' .. order)
end
return { slots = slots, resolved = task.resolved }
