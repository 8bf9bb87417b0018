-- Waits: questions, sleeps, callbacks and children. Each has an id, a digest of its key, and is resolved once.
--
--   in task:<id>   wait:<wait id>  JSON: its kind, and how far it has got (a question has none)
--                  <wait id>       the sealed answer, or the body of the callback
--                  resolved:<n>    the id of the nth wait to be resolved, for replay
--   alarms:<id>    the task's waits that are due at a time, such as the end of a sleep
--   alarms         the tasks that have any, by the earliest
--
-- The record has only counts: `waits` (open ones, by kind), `opened` and `resolved`.
-- include moves

local function load_wait(task, wait_id)
  local json = call('HGET', key('task', task.id), 'wait:' .. wait_id)
  return json and cjson.decode(json) or nil
end

local function save_wait(task, wait_id, wait)
  call('HSET', key('task', task.id), 'wait:' .. wait_id, cjson.encode(wait))
end

local function set_alarm(task, wait_id, due)
  call('ZADD', key('alarms', task.id), due, wait_id)
  call('ZADD', key('alarms'), 'LT', due, task.id)
  reconcile_at(due)
end

-- Puts the task in `alarms` under its earliest, after some have been removed.
local function sort_alarms(task)
  local earliest = score_at(key('alarms', task.id), 0)
  if earliest then call('ZADD', key('alarms'), earliest, task.id) else call('ZREM', key('alarms'), task.id) end
end

-- The gauges count tasks, however many waits of the kind each has.
local function count_wait(task, kind, by)
  local waits = task.waits or {}
  local open = (waits[kind] or 0) + by
  if open == by or open == 0 then add_total(key('gauges'), 'waiting ' .. kind, by > 0 and 1 or -1) end
  waits[kind] = open > 0 and open or nil
  task.waits = next(waits) and waits or nil
end

-- Notes the order in which the wait was resolved, and lets the task go on. Only its tool knows
-- whether this wait is enough for that, so any one wakes it. The caller saves it with `keep_timer`.
local function resolve(task, wait_id)
  task.resolved = (task.resolved or 0) + 1
  call('HSET', key('task', task.id), 'resolved:' .. task.resolved, wait_id)
  grow(task, FIELD_BYTES + #wait_id)
  changed(task)
  if task.state == 'running' then
    notify_worker(task, 'answered')
  elseif task.state == 'parked' then
    requeue(task, true)
    set_timer(task)
  end
end

-- The same for a wait that is no question. The caller saves the wait.
local function resolve_wait(task, wait_id, wait)
  wait.resolved = true
  count_wait(task, wait.kind, -1)
  if wait.kind == 'sleep' and task.sleepsUntil == wait.due then task.sleepsUntil = nil end
  if call('ZREM', key('alarms', task.id), wait_id) == 1 then sort_alarms(task) end
  resolve(task, wait_id)
end

-- For a task that has ended.
local function close_waits(task)
  if task.questions then add_total(key('gauges'), 'asking', -1) end
  -- Only a client's own task for a question must be remembered, so that it can be cancelled.
  for wait_id, question in pairs(task.questions or {}) do
    task.questions[wait_id] = question.hosted and { order = question.order, hosted = question.hosted }
  end
  if not task.opened then return end
  for kind in pairs(task.waits or {}) do add_total(key('gauges'), 'waiting ' .. kind, -1) end
  task.waits, task.sleepsUntil = nil, nil
  call('UNLINK', key('alarms', task.id))
  call('ZREM', key('alarms'), task.id)
end
