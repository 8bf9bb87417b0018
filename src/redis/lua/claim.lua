-- Gives a worker the lock on a task, to run it or, if it has ended, to clean up after it.
-- Returns nothing where the job should simply be dropped.
-- include moves
-- include rates
local MAX_INLINE_BYTES = 16384
local fence, options = args.fence, args.options

-- Most tasks have stored little. The worker reads any other's fields in pages, one task at a time.
local function grant(task, json, queue_wait)
  local small = task.size <= MAX_INLINE_BYTES
  return queue_wait, small and call('HGETALL', key('task', task.id)) or { 'record', json }
end

-- The reconciler cancels an ended task's descendants in batches. None may start meanwhile.
local function has_ended_ancestor(task)
  if call('EXISTS', key('ended-parents')) == 0 then return false end
  while task.parent do
    task = load(task.parent)
    if not task or task.outcome then return true end
  end
  return false
end

-- A task that works through its children is queued until one of them starts.
local function end_queueing(parent)
  if not (parent and parent.children.queued) then return end
  parent.children.queued, parent.progress.movedAt = nil, now
  changed(parent)
  save(parent, true)
end

-- Returns what the task needs that this worker lacks, and the cause to show for the delay.
local function unmet_need(task)
  if not options.hasTool then return 'tool ' .. task.pool .. ' ' .. task.tool, 'no_tool' end
  for id in pairs(task.keys) do
    if not args.keyIds[id] then return 'key ' .. task.pool .. ' ' .. id, 'no_key' end
  end
end

local task = load(fence.taskId)
if not task or task.generation ~= fence.generation then return end
-- The reply to this very claim was lost with its connection, and it has been sent again.
if task.lock and task.lock.token == fence.token then return grant(task, cjson.encode(task), 0) end
-- BullMQ redelivers a job that it thinks stalled, but only the reconciler takes a lock away.
if task.state ~= 'queued' then return end
if not task.outcome and (now >= task.deadline or task.parent and has_ended_ancestor(task)) then
  return reconcile_at(now)
end

-- During a deploy, another worker may have what this one lacks.
local need, cause = unmet_need(task)
if need then
  defer_for(task, need, cause)
  save(task)
  return
end

-- A cleanup is under no limit.
local limits, rate = {}, nil
if not task.outcome then
  if options.maxRunningPerOwner then limits[owner_cap(task.pool, task.owner)] = options.maxRunningPerOwner end
  if options.maxRunning then limits[tool_cap(task.pool, task.tool)] = options.maxRunning end
  rate = options.rateLimit
end
local full = rate and rate_to_wait_for(task, rate) or first_full_cap(limits)
if full then
  hold(task, full)
  save(task)
  if rate then after_claim(task, rate) end
  return
end

local queue_wait = now - task.readyAt
acquire_caps(task, limits)
dequeue(task, true)
move(task, 'claim')
task.lock = { token = fence.token, worker = options.worker, duration = options.lockDuration, since = now }
count_running(task, 1)
if not task.outcome then
  if task.parent and task.attempt == 0 then end_queueing(load(task.parent)) end
  task.attempt = task.attempt + 1
  -- A deploy may have changed the tool. It is resumable only if both definitions say so.
  task.resumable = task.resumable and options.resumable
end
local json = save(task)
if rate then
  count_start(task, rate)
  after_claim(task, rate)
end
return grant(task, json, queue_wait)
