-- Resolves a callback with the body that has been posted to it. The first one stands.
-- include waits
local task, problem = load(args.taskId)
if not task then return { problem = problem } end
-- A retry may still hold the waits of the task before it: see open-waits.lua.
local wait = not (task.outcome or task.oldWaits) and load_wait(task, args.waitId)
if not wait or wait.resolved then return { task = task, taken = false } end
if over_hard_quota(task.owner, #args.value, args.quota) then return { problem = 'over_quota' } end

call('HSET', key('task', task.id), args.waitId, args.value)
grow(task, #args.value + FIELD_BYTES)
use_key(task, args.keyId)
resolve_wait(task, args.waitId, wait)
save_wait(task, args.waitId, wait)
save(task, true)
return { task = task, taken = true }
