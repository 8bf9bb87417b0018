-- A schedule's record, as src/task/schedule.ts describes it, and its runs.
--
--   schedule:<id>               its `record`, and its sealed `input`
--   schedule-run:<id>           its task, until that is done, even if the schedule is removed
--   schedules                   all of them, in the order of their ids, which begin with their owner
--   schedules:<state>           those that are `paused`, or else `failing`
--   schedule-timers<project>    those that are not paused, by when a front end must next look at them
-- include record

-- A corrupt one must neither hold up the others, nor keep its task from ending.
local function load_schedule(id)
  local ok, schedule = pcall(cjson.decode, call('HGET', key('schedule', id), 'record'))
  return ok and type(schedule) == 'table' and schedule.id == id and schedule or nil
end

-- A stand-in for a corrupt one, made from its id and input: enough to remove or replace it.
local function load_corrupt(id)
  if not call('ZSCORE', key('schedules'), id) then return nil end
  local project, owner, name = string.match(id, '^([^/]*)/%d+:(.*)/([^/]*)$')
  local input = call('HGET', key('schedule', id), 'input') or ''
  return {
    id = id, project = project, owner = owner, name = name, tool = '', cron = '', timeZone = '', next = now, runs = {},
    keyId = string.match(input, '^[^.]*'), bytes = TASK_BYTES + #input,
  }
end

local function save_schedule(schedule)
  local id = schedule.id
  call('HSET', key('schedule', id), 'record', cjson.encode(schedule))
  for state, is in pairs({ paused = schedule.paused or false, failing = schedule.failing and not schedule.paused or false }) do
    if is then call('ZADD', key('schedules', state), 0, id) else call('ZREM', key('schedules', state), id) end
  end
end

-- Whatever was read of it before is now out of date.
local function advance_schedule(schedule, next)
  local timers = key('schedule-timers' .. schedule.project)
  schedule.next, schedule.version = next, math.max((schedule.version or 0) + 1, now)
  schedule.lackedSince = nil
  if schedule.paused then return call('ZREM', timers, schedule.id) end
  call('ZADD', timers, next, schedule.id)
  reconcile_at(next)
end

-- Its last task counts until its cleanup is over, which could undo the next one's work.
local function is_running(schedule)
  local id = call('GET', key('schedule-run', schedule.id))
  local task = id and load(id) or nil
  return task ~= nil and task.state ~= 'done'
end

-- The schedule, unless it is gone or has moved on from the version that was read, if one is given.
local function load_at_version(read)
  local schedule = load_schedule(read.id)
  if schedule and schedule.version == (read.version or schedule.version) then return schedule end
end

local function add_run(schedule, firing)
  table.insert(schedule.runs, 1, firing.run)
  schedule.runs[MAX_RUNS + 1] = nil
  if firing.next then advance_schedule(schedule, firing.next) end
  save_schedule(schedule)
end

local function end_run(task)
  local schedule = load_schedule(task.schedule)
  if not schedule or schedule.taskId ~= task.id then return end
  for _, run in ipairs(schedule.runs) do
    if run.taskId == task.id then run.outcome, run.error = task.outcome, task.error end
  end
  schedule.failing = task.outcome ~= 'succeeded' or nil
  save_schedule(schedule)
end
