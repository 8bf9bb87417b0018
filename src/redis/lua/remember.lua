-- Stores a step's result or a checkpoint. It is accepted after a cancel too, while the lock is
-- held: the cleanup must learn of whatever the tool made in its last moments.
-- If the attempt could stop here and lose nothing, it may be told to: see preemption.lua.
-- include preemption
local MIN_RUN = 1000
local task = load_locked(args.fence)
if not task then return 'lock_lost' end

local hash = key('task', task.id)
local before = call('HSTRLEN', hash, args.memoId)
local growth = #args.payload - before + (before == 0 and FIELD_BYTES or 0)
if not task.outcome and over_hard_quota(task.owner, growth, args.quota) then return 'over_quota' end
call('HSET', hash, args.memoId, args.payload)
grow(task, growth)
use_key(task, args.keyId)
-- A task that gets somewhere is not stuck, however often it has been interrupted.
if not task.outcome then task.failures, task.deaths = nil, nil end
local lock = task.lock
local may_stop = args.mayStop and task.resumable and not (task.outcome or lock.preempted) and now >= lock.since + MIN_RUN
if may_stop and gives_way(task) then lock.preempted = true end
save(task)
return task.outcome or lock.preempted and 'preempted' or nil
