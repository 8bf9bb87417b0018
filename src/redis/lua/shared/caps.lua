-- Caps on running tasks: for an owner in a pool, and for a tool.
--
-- A task that meets a full cap is held, without a job. Each task that stops running wakes the first
-- held one. If the woken task does not start after all (it is cancelled, or meets another cap), it
-- must wake the next, or the rest would wait for ever beside a free slot.
-- include fairness

local function owner_cap(pool, owner)
  return 'owner ' .. pool .. ' ' .. owner
end

local function tool_cap(pool, tool)
  return 'tool ' .. in_project(pool, tool)
end

-- Returns the first held task, now queued. The caller gives it a job, and saves it.
local function take_held(cap)
  local held, skipped = key('held', cap), 0
  while true do
    local id = call('ZRANGE', held, skipped, skipped)[1]
    if not id then return end
    local task, problem = load(id)
    -- A newer release's task keeps its place, for a process that can read it.
    if problem == 'unreadable' then skipped = skipped + 1 else call('ZREM', held, id) end
    if task then
      add_total(key('gauges'), 'held ' .. task.pool, -1)
      move(task, 'wake')
      task.heldBy = nil
      return task
    end
  end
end

-- Returns the task, if any was held.
local function wake_next_held(cap)
  local task = take_held(cap)
  if not task then return end
  task.wokenBy = cap
  add_job(task)
  save(task)
  return task
end

local function pass_wake_on(task)
  local cap = task.wokenBy
  task.wokenBy = nil
  return cap and wake_next_held(cap)
end

local function hold(task, cap)
  if task.wokenBy == cap then task.wokenBy = nil else pass_wake_on(task) end
  move(task, 'hold')
  task.heldBy = cap
  leave_queue(task)
  call('ZADD', key('held', cap), task.turn, task.id)
  add_total(key('gauges'), 'held ' .. task.pool, 1)
end

local function unhold(task)
  call('ZREM', key('held', task.heldBy), task.id)
  add_total(key('gauges'), 'held ' .. task.pool, -1)
  task.heldBy = nil
end

-- `limits` maps each cap that applies to its size. Returns the name of a full one, if any.
local function first_full_cap(limits)
  for cap, limit in pairs(limits) do
    if get_total(key('running'), cap) >= limit then return cap end
  end
end

local function acquire_caps(task, limits)
  local woken_by = task.wokenBy
  task.wokenBy = nil
  for cap, limit in pairs(limits) do
    task.caps = task.caps or {}
    task.caps[cap] = true
    add_total(key('running'), cap, 1)
    if cap == woken_by and get_total(key('running'), cap) >= limit then woken_by = nil end
  end
  -- The cap has room still, or has been lifted since: let the next one try.
  if woken_by then wake_next_held(woken_by) end
end

local function release_caps(task)
  for cap in pairs(task.caps or {}) do
    add_total(key('running'), cap, -1)
    wake_next_held(cap)
  end
  task.caps = nil
end
