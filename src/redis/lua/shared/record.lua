-- Loading, moving and saving a task record. FORMAT, TRANSITIONS and the other constants in
-- capitals come from src/task.
-- include index
-- include quota

-- The reconciler looks for a queued task's job after this long, in case its maker died first.
-- From then on the task is overdue, and may be given another's slot.
local JOB_CHECK_DELAY = 1000

-- Returns the record, or nothing and why: 'missing', or 'unreadable' if corrupt or of another format.
local function load(id)
  local json = redis.pcall('HGET', key('task', id), 'record')
  if not json then return nil, 'missing' end
  local ok, task = pcall(cjson.decode, json)
  if ok and type(task) == 'table' and task.format == FORMAT then return task end
  return nil, 'unreadable'
end

-- To anyone but its owner, a task is missing.
local function load_owned(id, owner)
  local task, problem = load(id)
  if task and owner_group(task.owner) ~= owner_group(owner) then return nil, 'missing' end
  return task, problem
end

-- The fence: whether this worker still holds the lock on this generation.
local function holds_lock(task, fence)
  return task ~= nil and task.lock ~= nil and task.lock.token == fence.token and task.generation == fence.generation
end

local function load_locked(fence)
  local task = load(fence.taskId)
  if holds_lock(task, fence) then return task end
end

-- What to tell listeners on saving: 'visible' if clients can see the change, else 'quiet'.
local changes = {}

-- Nothing is published after the ending, so clients never see a cleanup.
local function changed(task, how)
  if not task.outcome and changes[task] ~= 'visible' then changes[task] = how or 'visible' end
end

local function move(task, event)
  local state = TRANSITIONS[task.state][event]
  if not state then error('task ' .. task.id .. ' cannot ' .. event .. ' while ' .. task.state) end
  task.state = state
  changed(task)
end

-- Notes the key that sealed something of this task: it is in use until the task expires.
local function use_key(task, id)
  if not task.keys[id] then
    task.keys[id] = true
    add_total(key('keys'), id, 1)
  end
end

-- Counts bytes that the task has stored beside its record, or has erased.
local function grow(task, bytes)
  task.size = math.max(0, (task.size or 0) + bytes)
end

-- A field and its value, by task, which `save` writes in one command with the record.
local unsaved = {}

local function store_on_save(task, field, value)
  unsaved[task] = { field, value }
end

local function has_stored_result(task)
  return task.resultBytes and not unsaved[task]
end

-- Leaves only the result, once the task is saved. UNLINK frees any number of steps in the background.
local function erase_fields(task)
  local hash = key('task', task.id)
  local result = has_stored_result(task) and call('HGET', hash, 'result')
  if result then store_on_save(task, 'result', result) end
  call('UNLINK', hash)
  if task.asked or task.opened or task.retryOf then call('UNLINK', key('questions', task.id), key('items', task.id)) end
  task.size = task.resultBytes and sealed_size(task.resultBytes)
end

-- For work that is due before the reconciler's next regular pass: has the caller make one then.
local function reconcile_at(due)
  if due < now + RECONCILE_INTERVAL then effect('reconcile', { delay = math.max(0, due - now) }) end
end

local function hard_deadline(task)
  return task.outcome and task.endedAt + CLEANUP_DEADLINE or task.deadline
end

-- Each task that is not done has one timer, for the next thing that could need the reconciler.
-- A running task's timer is its lock, so any write by its worker renews it, and so does its end.
local function set_timer(task)
  local due = hard_deadline(task)
  if task.state == 'running' then
    due = math.min(due, now + task.lock.duration)
  elseif task.state == 'delayed' then
    due = math.min(due, task.delay['until'])
  elseif task.state == 'queued' and not task.enqueued then
    due = math.min(due, now + JOB_CHECK_DELAY)
  end
  call('ZADD', key('task-timers'), integer(due), task.id)
  reconcile_at(due)
end

local function expiry_of(task)
  return math.max(task.endedAt + task.retention, now + 1)
end

-- Redis drops a record on time even if no process is running. This outlives it, for sweep.lua.
local function leave_tombstone(task, expiry)
  local tombstone = {
    owner = task.owner, keys = task.keys, sessions = task.sessions, resultBytes = task.resultBytes, charged = task.charged,
    parent = task.parent, tool = task.tool, outcome = task.outcome, recovered = task.recovered,
    position = task.position, endedAt = task.endedAt,
  }
  call('HSET', key('tombstones'), task.id, cjson.encode(tombstone))
  call('ZADD', key('task-expiries'), expiry, task.id)
end

local function update_index(task)
  local stage = stage_of(task)
  if stage == task.listedAs then return end
  if task.listedAs then index_stage(task, task.listedAs, -1) else index_task(task, 1) end
  index_stage(task, stage, 1)
  task.listedAs = stage
end

-- A client's write that makes no move must `keep_timer`, or it would renew a dead worker's lock.
-- Returns the record's JSON.
local function save(task, keep_timer)
  local change = changes[task]
  changes[task] = nil
  -- By the clock, so that it still rises after a failover has lost the latest changes.
  if change then task.revision = math.max(task.revision + 1, now) end
  if change == 'visible' then
    task.version = task.version + 1
    task.updatedAt = math.max(now, task.updatedAt)
  end

  update_index(task)
  charge(task)
  local hash, json = key('task', task.id), cjson.encode(task)
  call('HSET', hash, 'record', json, unpack(unsaved[task] or {}))
  unsaved[task] = nil
  if task.state == 'done' then
    local expiry = integer(expiry_of(task))
    leave_tombstone(task, expiry)
    call('ZREM', key('task-timers'), task.id)
    -- After the write: a time that has just passed deletes the key, and a write would revive it.
    call('PEXPIREAT', hash, expiry)
  elseif not keep_timer then
    set_timer(task)
  end
  if not change then return json end

  -- A resumed stream reads its session's feed from where it stopped. Open questions sort last
  -- for ever, so that each new stream finds them.
  local position = (task.questions and not task.outcome) and '+inf' or integer(task.updatedAt)
  for session in pairs(task.sessions or {}) do
    call('ZADD', key('feed', session), position, task.id)
  end
  call('PUBLISH', key('owner', owner_group(task.owner)), json)
  return json
end

local function notify_worker(task, message)
  call('PUBLISH', key('worker', task.lock.worker), cjson.encode({ token = task.lock.token, news = message }))
end

local function task_ref(task)
  return { taskId = task.id, owner = task.owner, tool = task.tool, parent = task.parent }
end
