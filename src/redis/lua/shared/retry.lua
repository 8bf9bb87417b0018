-- How a retry takes over what the task before it has kept (see `keep_or_erase` in lifecycle.lua).
--
--   latest:<id>   the last retry to have taken over the steps of this task, and so its files
-- include record

-- Returns the task that `retry` is to follow, or nothing and the reply of create.lua.
local function load_retried(retry)
  local old = load_owned(retry.retryOf, retry.owner)
  local first = old and old.retriedAs and load(old.retriedAs)
  if first then return nil, { task = first, repeated = true } end
  if not (old and old.kept) then return nil, { refused = 'expired' } end
  return old
end

-- The keys are renamed, so this takes no longer for a task that has stored much. The waits come
-- along, and the retry's first worker removes them a page at a time: see forget.lua.
local function take_steps(old, retry)
  local from, to = key('task', old.id), key('task', retry.id)
  local result = call('HGET', from, 'result')
  call('RENAME', from, to)
  call('PERSIST', to)
  retry.size = math.max(0, old.keptBytes - call('HSTRLEN', to, 'input'))
  call('HDEL', to, 'result')
  if result then call('HSET', from, 'result', result) end
  if call('PERSIST', key('items', old.id)) == 1 then call('RENAME', key('items', old.id), key('items', retry.id)) end

  retry.keys = {}
  retry.oldWaits = (old.opened or old.asked or old.oldWaits) and true
  for id in pairs(old.keys) do use_key(retry, id) end
  call('SET', key('latest', retry.original), retry.id)
end

local function take_over(old, retry)
  if retry.original then
    take_steps(old, retry)
  else
    erase_fields(old)
  end
  old.retriedAs, old.kept, old.keptBytes = retry.id, nil, nil
  save(old)
  count('retried', retry.tool)
end

-- Marks the tasks that a retry which has succeeded follows, up to a bound on one script's work.
local function mark_recovered(retry)
  local task = retry
  for _ = 1, 100 do
    task = task.retryOf and load(task.retryOf)
    if not task then return end
    index_stage(task, task.outcome, -1)
    task.recovered = true
    index_stage(task, task.outcome, 1)
    save(task)
  end
end
