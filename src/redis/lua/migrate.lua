-- Brings a page of what formats 1 and 2 stored up to the present format. No other script knows them.
--
-- Those formats had each task in `timers` or `expiries`, and a page empties a part of these. So
-- the migration needs no cursor: any process can go on with it, after a kill or a failover.
-- include events
-- include moves

local SAMPLE = 20

local others = {}
for _, json in ipairs(call('HVALS', key('roster'))) do
  local process = cjson.decode(json)
  process.format = process.format or 1
  if process.format ~= FORMAT and process.expiresAt > now then others[#others + 1] = process end
end
if #others > 0 then return { others = others } end

-- Every release refuses to start if `keys` names a key that it lacks, and shows the name.
for _, name in ipairs(call('HKEYS', key('keys'))) do
  local format = tonumber(string.match(name, '^of format (%d+)'))
  if format and format > FORMAT then return { newer = format } end
end
local mark = 'of format ' .. FORMAT .. ': upgrade this Longhaul'
if call('HEXISTS', key('keys'), mark) == 0 then
  -- The roster empties during an outage, so older processes are given time to come back to it.
  if not args.waited and call('EXISTS', key('timers')) == 1 then return { wait = true } end
  call('HSET', key('keys'), mark, 1)
end

-- In format 2, this entry of the index said what else a task had added to it, and to `bytes`.
local function unlist(entry)
  local id, place, bytes, parent, owner = string.match(entry, '^#(%S+)( %S+ %S+ %S+ )(%S+) (%S+) (.*)')
  change_index(entry, -1)
  for _, scope in ipairs(parent == '-' and { '*', scope_of(owner) } or { parent }) do
    change_index(scope .. place .. id, -1)
  end
  add_total(key('bytes'), owner, -tonumber(bytes))
end

-- Format 1 did not count bytes. This is exact for a task with few fields, and else an estimate.
local function measure(task, hash)
  if task.state == 'done' then return task.resultBytes and sealed_size(task.resultBytes) end
  local sampled, bytes = 0, 0
  for _, field in ipairs(call('HRANDFIELD', hash, SAMPLE)) do
    if field ~= 'record' and field ~= 'input' then
      sampled, bytes = sampled + 1, bytes + FIELD_BYTES + call('HSTRLEN', hash, field)
    end
  end
  bytes = sampled > 0 and math.floor(bytes * (call('HLEN', hash) - 2) / sampled) or 0
  for _, question in pairs(task.questions or {}) do bytes = bytes + #(question.sealed or '') end
  return call('HSTRLEN', hash, 'input') + bytes
end

-- Release 0.1 stored an answer without noting it as resolved.
local function order_answers(task, hash)
  local ordered = {}
  for order = 1, task.resolved or 0 do ordered[call('HGET', hash, 'resolved:' .. order)] = true end
  for _, field in ipairs(call('HKEYS', hash)) do
    if string.match(field, '^%x+$') and not ordered[field] then
      task.resolved = (task.resolved or 0) + 1
      call('HSET', hash, 'resolved:' .. task.resolved, field)
    end
  end
end

-- In those formats, `stdio` projects shared idempotency keys and the starts under a rate limit.
local function move_to_project(task)
  local tool, idempotency = in_project(task.pool, task.tool), task.idempotency
  if tool == task.tool then return end
  call('COPY', key('starts', task.tool), key('starts', tool))
  if not idempotency then return end
  local shared = key('idempotency', idempotency.key)
  idempotency.key = in_project(task.pool, idempotency.key)
  if call('GET', shared) == task.id then call('RENAME', shared, key('idempotency', idempotency.key)) end
end

local function upgrade(task)
  local hash, questions = key('task', task.id), key('questions', task.id)
  if task.asked and not task.outcome then order_answers(task, hash) end
  if task.format == 1 then task.size = measure(task, hash) end
  for wait_id, question in pairs(not task.outcome and task.questions or {}) do
    if question.sealed then call('HSET', questions, wait_id, question.sealed) end
    question.bytes, question.sealed = call('HSTRLEN', questions, wait_id), nil
  end
  if task.progress then task.progress.movedAt = task.progress.movedAt or task.updatedAt end
  if task.item then task.item = { waitId = task.item.slot, index = task.item.index } end
  task.format, task.caps, task.places = FORMAT, task.places, nil
  move_to_project(task)

  if task.turn then
    add_total(shares_of(task.pool), group_of(task), -1)
    join_lane(task)
    if task.state == 'queued' and task.enqueued then call('ZADD', key('overdue', task.pool), task.turn, task.id) end
    task.enqueued = task.state == 'queued' and task.enqueued or nil
  elseif task.lock then
    add_total(key('gauges'), 'running ' .. task.pool, -1)
    count_running(task, 1)
  end
  local need = task.delay and task.delay.need
  if need == 'format' then
    requeue(task, true)
    set_timer(task)
  elseif need then
    call('PERSIST', key('needs', need))
    call('PERSIST', key('needs'))
  end

  local order = task.sequence or tonumber(call('ZSCORE', key('owned', task.owner), task.id)) or 0
  task.position, task.sequence = position_at(task.createdAt, order), nil
  call('ZREM', key('owned', task.owner), task.id)
  -- Only a child that was live, or had succeeded, had no entry for `unlist`.
  if not task.parent or STATUS_OF[task.listedAs] and task.listedAs ~= 'succeeded' then
    task.listedAs, task.charged = nil, nil
  end
  save(task, true)
end

local corrupt = {}

-- Returns whether the record has been upgraded.
local function upgrade_stored(id)
  local json = redis.pcall('HGET', key('task', id), 'record')
  if not json then return false end
  local ok = pcall(function()
    local task = cjson.decode(json)
    if task.format < FORMAT then upgrade(task) end
  end)
  if not ok then corrupt[#corrupt + 1] = id end
  return ok
end

local function take_timer(id, due)
  call('ZADD', key('task-timers'), due, id)
  upgrade_stored(id)
end

local function take_expiry(entry, due)
  local ok, fields = pcall(cjson.decode, entry)
  if not ok or upgrade_stored(fields[1]) then return end
  local id, owner, result_bytes, keys, sessions = unpack(fields)
  call('ZREM', key('owned', owner), id)
  leave_tombstone({ id = id, owner = owner, resultBytes = result_bytes, keys = keys, sessions = sessions }, due)
end

local function take_webhook(id, due)
  local ok, owner = pcall(function() return cjson.decode(call('HGET', key('webhook', id), 'json')).filter.owner end)
  if ok then schedule_webhook(owner, id, due) end
end

local entries = entries_under('#', args.batch)
for _, entry in ipairs(entries) do unlist(entry) end
if #entries > 0 then return { more = true } end

for name, take in pairs({ timers = take_timer, expiries = take_expiry, ['webhooks-due'] = take_webhook }) do
  local page = call('ZPOPMIN', key(name), args.batch)
  for at = 1, #page, 2 do take(page[at], page[at + 1]) end
  if #page > 0 then return { more = true, corrupt = corrupt } end
end
call('SREM', key('needs'), 'format')
call('HDEL', RECONCILER, 'lastPass2', 'format1SeenAt', 'reindexStart', 'reindexPhase', 'reindexCursor', 'reindexedAt')
return { more = false }
