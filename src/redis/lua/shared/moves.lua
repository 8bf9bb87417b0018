-- The moves of a task that is not ending, each with the bookkeeping that must go with it.
-- include caps

-- A task that has been put back for a need is queued again after this long in any case.
local NEED_TIMEOUT = 3600000

-- Takes a task off the list of those that wait for `need`.
local function forget_need(need, id)
  call('ZREM', key('needs', need), id)
  if call('EXISTS', key('needs', need)) == 0 then call('SREM', key('needs'), need) end
end

-- Gives back whatever the task holds in its present state.
local function leave_state(task)
  if task.state == 'running' then
    release_caps(task)
    task.lock = nil
    count_running(task, -1)
  elseif task.state == 'queued' then
    pass_wake_on(task)
    dequeue(task)
  elseif task.state == 'held' then
    unhold(task)
    dequeue(task)
  elseif task.state == 'delayed' then
    if task.delay.need then forget_need(task.delay.need, task.id) end
    task.delay = nil
    add_total(key('gauges'), 'delayed ' .. task.pool, -1)
  end
end

local function requeue(task, resumed)
  local event = task.state == 'running' and 'requeue' or 'wake'
  leave_state(task)
  move(task, event)
  enqueue(task, resumed)
end

-- Delays are kept here and not as BullMQ's delayed jobs, which go by each machine's own clock.
local function set_delay(task, due, cause, message)
  task.delay = { ['until'] = due, cause = cause, message = message }
  add_total(key('gauges'), 'delayed ' .. task.pool, 1)
end

local function defer(task, ms, cause, message)
  leave_state(task)
  move(task, 'defer')
  set_delay(task, now + ms, cause, message)
end

-- Delays a task until a worker that can meet its `need` wakes it: see wake-needing.lua.
local function defer_for(task, need, cause)
  defer(task, NEED_TIMEOUT, cause)
  task.delay.need = need
  call('ZADD', key('needs', need), now, task.id)
  call('SADD', key('needs'), need)
end

-- Children have a count of their own, so that a large map leaves its owner's quota free.
local function count_live(task, by)
  add_total(key('live'), group_of(task), by)
  if not task.parent then add_total(key('live'), 'all', by) end
end

local noted_pools = {}

-- Writes a new task, which the caller has admitted, and queues it or delays it until its start.
-- Returns the record's JSON.
local function create_task(task, input, key_id)
  task.format = FORMAT
  task.state, task.keys = task.startAt and 'delayed' or 'queued', task.keys or {}
  task.createdAt, task.updatedAt = now, now
  task.generation, task.version, task.revision = 0, 1, 1
  task.attempt, task.resumable, task.cleanup = 0, task.resumable or nil, task.cleanup or nil
  task.size, task.position = (task.size or 0) + #input, next_position()
  store_on_save(task, 'input', input)
  noted_pools[task.pool] = noted_pools[task.pool] or call('SADD', key('pools'), task.pool)
  use_key(task, key_id)
  count_live(task, 1)
  count('created', task.tool, task.path)
  if task.startAt then set_delay(task, task.startAt, 'postponed') else enqueue(task) end
  return save(task)
end
