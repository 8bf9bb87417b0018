-- Corrects the totals and the index for a batch of tasks that Redis has expired.
-- include index
local function sweep(task)
  if task.outcome then
    index_stage(task, task.outcome, -1)
    index_task(task, -1)
    add_total(key('bytes'), task.owner, -task.charged)
  end
  add_total(key('results'), 'all', -(task.resultBytes or 0))
  add_total(key('results'), 'owner:' .. task.owner, -(task.resultBytes or 0))
  for key_id in pairs(task.keys) do add_total(key('keys'), key_id, -1) end
  for session in pairs(task.sessions or {}) do call('ZREM', key('feed', session), task.id) end
end

local ids = call('ZRANGE', key('task-expiries'), '-inf', now - 1, 'BYSCORE', 'LIMIT', 0, args.batch)
if #ids == 0 then return { more = false } end
for at, json in ipairs(call('HMGET', key('tombstones'), unpack(ids))) do
  -- A corrupt one must not hold up the others.
  local ok, tombstone = pcall(cjson.decode, json)
  if ok then
    tombstone.id = ids[at]
    sweep(tombstone)
  end
end
call('ZREM', key('task-expiries'), unpack(ids))
call('HDEL', key('tombstones'), unpack(ids))
return { more = #ids == args.batch }
