-- Adds messages of `ctx.log` to the task's log, which keeps the last MAX_LOG_LINES. They are accepted
-- after the outcome too, while the lock is held: a tool logs as it stops, and so does its cleanup.
-- include record
local task = load_locked(args.fence)
if not task then return end
-- The reply to this very call was lost with its connection, and it has been sent again.
if task.logBatch == args.batch then return end

local log, growth = key('log', task.id), 0
local excess = call('LLEN', log) + #args.lines - MAX_LOG_LINES
for _, line in ipairs(args.lines) do growth = growth + #line end
for _, line in ipairs(excess > 0 and call('LRANGE', log, 0, excess - 1) or {}) do growth = growth - #line end
if over_hard_quota(task.owner, growth, args.quota) then return end

call('RPUSH', log, unpack(args.lines))
call('LTRIM', log, -MAX_LOG_LINES, -1)
task.logBatch, task.logBytes = args.batch, (task.logBytes or 0) + growth
use_key(task, args.keyId)
save(task)
