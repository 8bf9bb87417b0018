-- Shares a pool: owners take turns, and so do an owner's calls. A call is a client's task with its
-- descendants. If Ada has 1,000 tasks queued and Bob adds one, his starts next.
--
-- A pool counts rounds, and the nth task to wait in a lane gets the `turn` n rounds from now. The round
-- advances as tasks start, so no task is put off for ever. The turn becomes the job's priority.
--
--   line:<pool>      the round; how many tasks wait in each lane; how many each owner and call runs
--   ready:<pool>     the queued tasks, by when they were queued
--   overdue:<pool>   those of them that the reconciler has found still queued, by turn
-- include record

-- BullMQ's priorities stop at 2^21. They are counted from a base that follows the round in big
-- steps; the audit then corrects the jobs that were added under the old base.
local MAX_PRIORITY = 2097151
local BASE_STEP = 1000000

-- What a task counts towards, in the limits on live tasks and under a rate limit.
local function group_of(task)
  return (task.parent and 'children:' or 'owner:') .. task.owner
end

local function shares_of(pool)
  return key('line', pool)
end

local function round_of(pool)
  return get_total(shares_of(pool), 'round')
end

local function job_of(task, round)
  round = round or round_of(task.pool)
  local priority = task.turn - (round - round % BASE_STEP) + 1
  return {
    taskId = task.id,
    generation = task.generation,
    tool = task.tool,
    pool = task.pool,
    priority = math.max(1, math.min(priority, MAX_PRIORITY)),
  }
end

local function add_job(task, round)
  task.generation = task.generation + 1
  call('ZADD', key('ready', task.pool), integer(task.readyAt), task.id)
  effect('enqueue', job_of(task, round))
end

local function leave_queue(task)
  call('ZREM', key('ready', task.pool), task.id)
  if task.enqueued then call('ZREM', key('overdue', task.pool), task.id) end
  task.enqueued = nil
end

-- An owner has a lane for its new calls, one for the children of each call, and one for its tasks
-- that had started and go on, so that these do not wait behind its backlog.
local function join_lane(task, resumed)
  local shares = shares_of(task.pool)
  local of_call = task.parent and not resumed
  task.lane = of_call and 'call:' .. task.root or (resumed and 'resumed:' or 'owner:') .. task.owner
  add_total(shares, task.lane, 1)
  local nth = get_total(shares, task.lane)
  if not of_call then return nth end
  -- The calls of an owner divide its turns. Children are a round further back, to lose a tie with a call.
  if nth == 1 then add_total(shares, 'calls:' .. task.owner, 1) end
  return nth * get_total(shares, 'calls:' .. task.owner) + 1
end

local function enqueue(task, resumed)
  local round = round_of(task.pool)
  task.turn, task.readyAt = round + join_lane(task, resumed), now
  add_job(task, round)
end

local function dequeue(task, starting)
  local shares = shares_of(task.pool)
  leave_queue(task)
  add_total(shares, task.lane, -1)
  local last = get_total(shares, task.lane) == 0
  if last and string.find(task.lane, '^call:') then add_total(shares, 'calls:' .. task.owner, -1) end
  if last and get_total(key('gauges'), 'held ' .. task.pool) == 0 and call('EXISTS', key('ready', task.pool)) == 0 then
    add_total(shares, 'round', -round_of(task.pool))
  elseif starting and task.turn > round_of(task.pool) then
    add_total(shares, 'round', 1)
  end
  task.turn, task.readyAt, task.lane = nil, nil, nil
end

local function count_running(task, by)
  add_total(key('gauges'), 'running ' .. task.pool, by)
  add_total(shares_of(task.pool), 'running:' .. task.owner, by)
  if task.parent then add_total(shares_of(task.pool), 'running ' .. task.root, by) end
end
