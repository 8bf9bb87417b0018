-- Takes a slot from long work for a call that is waiting, so that no owner or call holds a whole pool.
-- include fairness

local CANDIDATES = 16
-- How long a waiting task is given to take a slot that has been freed for it.
local HANDOVER = 1000

-- How many more slots than `waiter` the task has: by owner, or by call if both have one owner.
local function lead_over(waiter, task)
  local shares = shares_of(task.pool)
  if waiter.owner ~= task.owner then
    return get_total(shares, 'running:' .. task.owner) - get_total(shares, 'running:' .. waiter.owner)
  end
  local function slots_of(one)
    return get_total(shares, 'running ' .. (one.root or one.id)) + (one.lock and not one.parent and 1 or 0)
  end
  return (waiter.root or waiter.id) == (task.root or task.id) and 0 or slots_of(task) - slots_of(waiter)
end

-- Whether a running task is to give up its slot. With a lead of two, the shares get closer. With a
-- lead of one they only swap, which a new call may do if it waits alone: a backlog would never settle.
local function gives_way(task)
  local ids = call('ZRANGE', key('overdue', task.pool), 0, CANDIDATES - 1)
  if #ids == 0 or cjson.decode(call('HGET', RECONCILER, 'paused') or '{}')[task.pool] then return false end
  local alone = call('ZCARD', key('ready', task.pool)) == 1
  for _, id in ipairs(ids) do
    local waiter = load(id)
    local lead = waiter and now >= (waiter.slotFreedAt or 0) + HANDOVER and lead_over(waiter, task) or 0
    if lead >= 2 or lead == 1 and alone and waiter.attempt == 0 then
      waiter.slotFreedAt = now
      save(waiter, true)
      return true
    end
  end
  return false
end
