-- How a task ends, and what must follow.
-- include children
-- include events
-- include retry
-- include schedule

local MAX_HISTORY = 20

local function close_attempt(task, ending)
  count('attempts', task.tool, ending)
  task.slotTime = (task.slotTime or 0) + time_in_slot(task.lock)
  task.history = task.history or {}
  if #task.history == MAX_HISTORY then table.remove(task.history, 1) end
  table.insert(task.history, { worker = task.lock.worker, startedAt = task.lock.since, endedAt = now, ending = ending })
end

-- Whether it stores more than its record, arguments and result. A retry that has yet to reach its
-- maps may have nothing but the children's results that it took over.
local function has_steps(task)
  return call('HLEN', key('task', task.id)) > (has_stored_result(task) and 3 or 2)
    or call('EXISTS', key('items', task.id)) == 1
end

-- With `keepFailed`, a task that did not succeed holds what a retry needs: see retry.lua. Its steps
-- are of no use if it may not be replayed, or if its cleanup may have undone them.
local function keep_or_erase(task)
  if not task.keepFailed or task.outcome == 'succeeded' then return erase_fields(task) end
  local hash, result_size = key('task', task.id), sealed_size(task.resultBytes or 0)
  local replayable = task.resumable and not (task.cleanup and task.attempt > 0)
  if replayable and has_steps(task) then
    task.kept, task.keptBytes, task.size = 'steps', math.max(0, (task.size or 0) - result_size), result_size
    call('UNLINK', key('questions', task.id))
    call('PEXPIREAT', key('items', task.id), expiry_of(task))
  else
    local input = call('HGET', hash, 'input')
    erase_fields(task)
    if not input then return end
    call('HSET', hash, 'input', input)
    task.kept, task.keptBytes = 'arguments', #input
  end
end

-- Nothing more is owed: erases all but the result, and starts the clock on that.
local function settle(task)
  if task.state == 'queued' then effect('dequeue', job_of(task)) end
  leave_state(task)
  move(task, 'settle')
  task.progressToken = task.progress and task.progressToken
  keep_or_erase(task)
  if task.schedule then call('DEL', key('schedule-run', task.schedule)) end
  -- Its parent has its result, and its files last as long as the root's.
  if task.parent and (task.outcome == 'succeeded' or task.unkept) then task.retention = 0 end

  local expiry = expiry_of(task)
  if task.logBytes then call('PEXPIREAT', key('log', task.id), expiry) end
  if task.retryOf and task.original then call('PEXPIREAT', key('latest', task.original), expiry) end
  if task.idempotency then call('PEXPIREAT', key('idempotency', task.idempotency.key), expiry) end
end

local function report_ending(task)
  local ended = task_ref(task)
  ended.outcome, ended.duration = task.outcome, math.max(0, task.endedAt - (task.startAt or task.createdAt))
  ended.error = task.error
  if moved_by(task) > 0 then ended.bytes = moved_by(task) end
  effect('ended', ended)
end

-- Writes the outcome. The caller has checked that there is none yet: the first one stands.
local function set_outcome(task, outcome, result, label)
  changed(task)
  task.outcome, task.endedAt, task.error = outcome, now, label
  task.failures, task.deaths = nil, nil
  count_live(task, -1)
  count('finished', task.tool, outcome)
  if task.state == 'running' then close_attempt(task, outcome) end
  count_usage(task)
  task.transfers, task.slotTime = nil, nil

  close_waits(task)
  if task.children and task.children.live > 0 then
    call('SADD', key('ended-parents'), task.id)
    reconcile_at(now)
  end
  if task.parent then report_to_parent(task, result) end
  if task.retryOf and outcome == 'succeeded' then mark_recovered(task) end
  if task.schedule then end_run(task) end
  append_event(task)
  report_ending(task)
end

-- For an ended task that no worker is running: queues its cleanup if it owes one.
local function clean_up_or_settle(task)
  if not task.cleanup or task.attempt == 0 then
    settle(task)
  elseif task.state ~= 'queued' then
    requeue(task, true)
  end
end

-- Ends a task from outside. A running one keeps its lock, so that the cleanup cannot start
-- while the tool is still stopping.
local function stop(task, outcome)
  set_outcome(task, outcome)
  if task.state == 'running' then notify_worker(task, outcome) else clean_up_or_settle(task) end
end

local function give_up_cleanup(task)
  count('cleanups', task.tool, 'failed')
  effect('cleanupFailed', task_ref(task))
  settle(task)
end
