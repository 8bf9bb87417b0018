-- Ends an attempt. Returns the task's outcome if the worker should now clean up, under the same
-- lock, or the limit that its result would pass.
-- include lifecycle
local fence, ending = args.fence, args.ending
-- Enough of the token to know this call again.
local mark = string.sub(fence.token, 1, 12)
local task = load(fence.taskId)

-- The reply to this very call was lost with its connection, and it has been sent again.
if task and (task.endedBy == mark or task.finishedBy == mark) then
  if task.endedBy == mark then report_ending(task) end
  if task.state == 'queued' then effect('enqueue', job_of(task)) end
  return { outcome = task.outcome, cleanUp = holds_lock(task, fence) }
end
if not holds_lock(task, fence) then return { lost = true } end
local ended_before = task.outcome

local function store_result()
  local bytes, stored = args.resultBytes, key('results')
  if args.budget then
    if get_total(stored, 'owner:' .. task.owner) + bytes > args.budget.owner then return 'owner' end
    if get_total(stored, 'all') + bytes > args.budget.all then return 'all' end
    if over_hard_quota(task.owner, #args.payload - (task.size or 0), args.quota) then return 'quota' end
  end
  add_total(stored, 'all', bytes)
  add_total(stored, 'owner:' .. task.owner, bytes)
  store_on_save(task, 'result', args.payload)
  task.resultBytes = bytes
  grow(task, #args.payload)
end

local function continue_later()
  close_attempt(task, ending)
  if ending == 'retried' then task.failures = (task.failures or 0) + 1 end
  -- A tool that asks to be run later has done its round, so its earlier troubles are over.
  if ending == 'postponed' then task.failures, task.deaths = nil, nil end
  if args.delay then
    defer(task, args.delay, ending, args.message)
    task.delay.error = args.error
  elseif task.lock.preempted then
    requeue(task)
  elseif ending == 'parked' and (task.questions or task.waits) and (task.resolved or 0) == args.seen then
    leave_state(task)
    move(task, 'park')
  else
    -- Handed off; or parked, but a wait was resolved while the tool was still unwinding.
    requeue(task, true)
  end
end

use_key(task, args.keyId)
-- The deadline holds even if the reconciler has not come round yet.
if not task.outcome and now >= task.deadline then set_outcome(task, 'timed_out') end

if not task.outcome and args.final then
  local over = args.payload ~= '' and store_result()
  if over then
    save(task)
    return { overBudget = over }
  end
  task.reason, task.outcomeUnknown = args.message, task.keepFailed and args.outcomeUnknown
  set_outcome(task, ending, args.payload, args.error)
end

if not task.outcome then
  continue_later()
elseif not task.cleanup or args.leaving then
  clean_up_or_settle(task)
end
if task.outcome and not ended_before then task.endedBy, task.finishedBy = mark, nil else task.finishedBy = mark end
save(task)
return { outcome = task.outcome, cleanUp = task.state == 'running' }
