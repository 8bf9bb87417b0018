-- Ends an attempt at a cleanup: it worked, it threw, or its worker is leaving.
-- include lifecycle
local task = load_locked(args.fence)
-- A failover may have lost the ending. The lock then expires, as if the worker had died.
if not task or not task.outcome then return end
local failures = (task.failures or 0) + 1

if args.ending == 'succeeded' then
  count('cleanups', task.tool, 'succeeded')
  settle(task)
elseif args.ending == 'handed_off' then
  requeue(task, true)
elseif failures >= MAX_CLEANUP_ATTEMPTS then
  give_up_cleanup(task)
else
  count('cleanups', task.tool, 'retried')
  task.failures = failures
  defer(task, args.delay, 'retried')
end
save(task)
