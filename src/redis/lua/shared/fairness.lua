-- Queues tasks so that a pool serves its owners round-robin. If Ada has 1,000 tasks queued and Bob
-- adds one, his starts next.
--
-- A pool counts rounds, and an owner's nth waiting task gets the `turn` n rounds from now. The round
-- advances as tasks start, so no task is put off for ever. The turn becomes the job's priority.
-- include record

-- BullMQ's priorities stop at 2^21. They are counted from a base that follows the round in big
-- steps; the audit then corrects the jobs that were added under the old base.
local MAX_PRIORITY = 2097151
local BASE_STEP = 1000000

-- An owner's child tasks queue apart from its calls, so that a call never waits behind them.
local function lane_of(task)
  return (task.parent and 'children:' or 'owner:') .. task.owner
end

-- The pool's round, and how many tasks each lane has waiting.
local function turns_of(pool)
  return key('line', pool)
end

local function round_of(pool)
  return get_total(turns_of(pool), 'round')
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
  task.enqueued = nil
  call('ZADD', key('ready', task.pool), task.readyAt, task.id)
  effect('enqueue', job_of(task, round))
end

-- `at_front` is for a task that had started, and was interrupted or has been woken.
local function enqueue(task, at_front)
  local waiting = turns_of(task.pool)
  add_total(waiting, lane_of(task), 1)
  local round = round_of(task.pool)
  -- Children are a round further back, so that they lose a tie with a call.
  task.turn = at_front and round or round + get_total(waiting, lane_of(task)) + (task.parent and 1 or 0)
  task.readyAt = now
  add_job(task, round)
end

local function dequeue(task, starting)
  local waiting = turns_of(task.pool)
  call('ZREM', key('ready', task.pool), task.id)
  add_total(waiting, lane_of(task), -1)
  local empty = get_total(waiting, lane_of(task)) == 0
    and get_total(key('gauges'), 'held ' .. task.pool) == 0
    and call('EXISTS', key('ready', task.pool)) == 0
  if empty then
    add_total(waiting, 'round', -round_of(task.pool))
  elseif starting and task.turn > round_of(task.pool) then
    add_total(waiting, 'round', 1)
  end
  task.turn, task.readyAt, task.enqueued = nil, nil, nil
end
