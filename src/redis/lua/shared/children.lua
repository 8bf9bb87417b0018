-- Child tasks. A `ctx.map` is one wait with many items, and a `ctx.call` one with a single item.
--
-- The parent's worker stores every item's input. From then on, each child that ends hands over its
-- result and starts the next item, so the parent stays parked until the last has ended.
--
--   items:<id>           <wait id>:in:<n>    the nth item to start: its index, task id and sealed input
--                        <wait id>:<index>   how the item ended, as JSON, and then its sealed result
--   ended-parents        the tasks that have ended with live children, for the reconciler to cancel
-- include usage
-- include waits

-- How often a parent's progress is published, at most.
local PROGRESS_INTERVAL = 250
-- How soon a wait that has no live child, because its owner is at a limit, tries again.
local BOUND_RETRY = 1000
-- How many more children this run of a script may start.
local starts_left = 100
local NO_BYTES = { done = 0, total = 0 }

local function key_id_of(sealed)
  return string.match(sealed, '^[^.]+')
end

-- Replaces a task's progress, and notes when it was last at its highest and when it last moved.
local function set_progress(task, progress)
  local before = task.progress
  local function bytes_of(report) return report.bytes and report.bytes.done end
  local still = before and before.done == progress.done and bytes_of(before) == bytes_of(progress)
  progress.movedAt = still and before.movedAt or now
  if before and before.peak >= progress.done then
    progress.peak, progress.peakAt = before.peak, before.peakAt
  else
    progress.peak, progress.peakAt = progress.done, now
  end
  task.progress = progress
end

-- Makes the children's progress the parent's, unless its tool reports its own.
local function show_progress(parent, at_once)
  local before, children = parent.progress, parent.children
  if before and not before.ofChildren then
    children.unshown = nil
    return
  end
  if not at_once and now < parent.updatedAt + PROGRESS_INTERVAL then
    if not children.unshown then set_alarm(parent, 'progress', parent.updatedAt + PROGRESS_INTERVAL) end
    children.unshown = true
    return
  end
  children.unshown = nil
  -- With a `goal`, the children count what they have done, on top of what the parent has. Without,
  -- each counts one by ending.
  local goal, bytes = parent.goal, children.bytes
  if goal and goal.bytes then
    local own, sum = goal.bytes, bytes or NO_BYTES
    bytes = { done = own.done + sum.done, total = math.max(own.done + sum.total, own.total) }
  end
  set_progress(parent, {
    ofChildren = true,
    done = goal and (goal.done or 0) + (children.count or 0) or children.ended,
    total = goal and goal.total or children.total,
    message = goal and goal.message,
    bytes = bytes,
  })
  changed(parent)
end

-- What a task and its descendants have moved and counted. A tool that reports in bytes speaks for
-- its children too.
local function share_of(task)
  local progress, children = task.progress, task.children or {}
  if progress and progress.unit == 'bytes' then return { done = progress.done, total = progress.total or progress.done }, 0 end
  local bytes, count = children.bytes or NO_BYTES, children.count or 0
  local own = progress and not progress.ofChildren and progress or task.goal
  if not (own and own.bytes) then return bytes, count end
  -- The total of a goal includes the children's.
  local own_total = own ~= task.goal and own.bytes.total or own.bytes.done
  return { done = bytes.done + own.bytes.done, total = bytes.total + own_total }, count + (own.done or 0)
end

-- Passes the change in a task's share, since it last reported, up to each of its ancestors.
local function report_share(task)
  if not task.parent then return end
  local bytes, count = share_of(task)
  local reported = task.reportedBytes or NO_BYTES
  local done, total, counted = bytes.done - reported.done, bytes.total - reported.total, count - (task.reportedCount or 0)
  local moved = task.partOf and moved_by(task) - (task.reportedMoved or 0) or 0
  if done == 0 and total == 0 and counted == 0 and moved == 0 then return end
  local parent = load(task.parent)
  if not parent or parent.outcome then return end

  task.reportedBytes, task.reportedCount = bytes, count
  local children = parent.children
  if moved ~= 0 then task.reportedMoved, children.moved = moved_by(task), (children.moved or 0) + moved end
  local sum = children.bytes or NO_BYTES
  children.bytes, children.count = { done = sum.done + done, total = sum.total + total }, (children.count or 0) + counted
  show_progress(parent)
  report_share(parent)
  save(parent, true)
end

local function start_child(parent, wait_id, wait)
  wait.started = wait.started + 1
  local field = wait_id .. ':in:' .. wait.started
  local item = call('HGET', key('items', parent.id), field)
  call('HDEL', key('items', parent.id), field)
  grow(parent, -(#item + FIELD_BYTES))

  local index, id, from = string.match(item, '^(%d+) (%x+) ()')
  local input, caller = string.sub(item, from), wait.caller
  local child = {
    id = id,
    owner = parent.owner,
    path = 'child',
    parent = parent.id,
    root = parent.root or parent.id,
    original = parent.original,
    taskLogs = parent.taskLogs,
    depth = (parent.depth or 0) + 1,
    item = { waitId = wait_id, index = index, only = wait.total == 1 or nil },
    batch = parent.goal and true or parent.batch,
    deadline = math.min(now + wait.timeout, parent.deadline),
    keys = {},
  }
  for name, value in pairs(wait.task) do child[name] = value end
  if child.internal then child.partOf, child.internal = parent.partOf or parent.tool, nil end
  use_key(child, key_id_of(caller))
  -- Who called is sealed once for all the children, and follows each one's own input.
  create_task(child, input .. ' ' .. caller, key_id_of(input))
  if parent.goal and parent.children.ended + parent.children.live == 0 then parent.children.queued = true end
  wait.live, parent.children.live = wait.live + 1, parent.children.live + 1

  local created = task_ref(child)
  created.path = child.path
  effect('created', created)
end

-- A parent may always have one live child, or a tree that had filled the bound could not go on.
local function at_bound(parent, wait)
  if parent.children.live == 0 then return false end
  local live = get_total(key('live'), 'children:' .. parent.owner)
  return live >= wait.maxChildren or over_quota(parent.owner, TASK_BYTES, wait.quota)
end

-- Starts as many items as it may, or resolves the wait if all have ended. Saves the wait.
local function advance(parent, wait_id, wait)
  if wait.ended == wait.total or wait.tooLarge or wait.overQuota then
    show_progress(parent, true)
    resolve_wait(parent, wait_id, wait)
  end
  while not wait.resolved and wait.started < wait.queued and wait.live < wait.concurrency do
    if at_bound(parent, wait) then
      -- Otherwise the ending of one of its own children brings it here again.
      if wait.live == 0 then set_alarm(parent, wait_id, now + BOUND_RETRY) end
      break
    elseif starts_left == 0 then
      set_alarm(parent, wait_id, now)
      break
    end
    starts_left = starts_left - 1
    start_child(parent, wait_id, wait)
  end
  save_wait(parent, wait_id, wait)
end

-- In a retry, the field may hold an item of the task before it.
local function store_item(parent, field, item)
  local before = parent.retryOf and call('HSTRLEN', key('items', parent.id), field) or 0
  call('HSET', key('items', parent.id), field, item)
  grow(parent, #item - before + (before == 0 and FIELD_BYTES or 0))
end

local function count_ended(parent, wait, result_bytes)
  wait.ended, parent.children.ended = wait.ended + 1, parent.children.ended + 1
  wait.bytes = wait.bytes + (result_bytes or 0)
  wait.tooLarge = wait.bytes > MAX_MAP_RESULTS or nil
end

-- `ending` is a ChildEnding of src/redis/items.ts.
local function end_item(parent, wait, field, ending, result, result_bytes)
  count_ended(parent, wait, result_bytes)
  if ending.outcome ~= 'succeeded' then parent.children.failed = parent.children.failed + 1 end
  if wait.tooLarge then return end
  ending.bytes = result_bytes
  local item = cjson.encode(ending) .. '\n' .. (result or '')
  wait.overQuota = wait.overQuota or over_hard_quota(parent.owner, #item, wait.quota) or nil
  if wait.overQuota then return end
  store_item(parent, field, item)
  show_progress(parent)
end

-- Part of the script that ends the child, so that no crash can come between the two.
local function report_to_parent(child, result)
  local parent = load(child.parent)
  if not parent or parent.outcome then return end

  local wait_id = child.item.waitId
  local wait = load_wait(parent, wait_id)
  wait.live, parent.children.live = wait.live - 1, parent.children.live - 1
  -- A child that has failed is kept to be looked at, but not at the cost of its owner's next calls.
  child.unkept = wait.quota and over_quota(child.owner, TASK_BYTES, wait.quota / 2) or nil
  if not wait.resolved then
    local ending = { id = child.id, outcome = child.outcome }
    if child.outcome ~= 'succeeded' then
      for _, name in ipairs({ 'reason', 'attempt', 'resumable', 'createdAt', 'deadline' }) do ending[name] = child[name] end
    end
    for id in pairs(child.keys) do use_key(parent, id) end
    end_item(parent, wait, wait_id .. ':' .. child.item.index, ending, result, child.resultBytes)
    advance(parent, wait_id, wait)
  end
  save(parent, true)
end
