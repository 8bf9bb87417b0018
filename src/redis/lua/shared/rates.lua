-- Rate limits: at most `max` attempts of a tool start in any span of `per` milliseconds.
--
-- A task that finds no room, or others waiting, is held. Each claim of the tool, and each pass of the
-- reconciler, then wakes as many as there is room for. Unlike a cap's, no wake-up has to be passed on,
-- so none can be lost. A `gate` is `<pool> <tool>`.
--
--   starts:<tool>             the latest `max` starts, by time
--   rates                     for each gate at which tasks wait, the limit that they last met
--   held:rate <gate> <lane>   the held tasks of one owner: see `group_of`
--   lanes:<gate>              those lanes, in the order in which they will be served
--   woken:<gate>              the tasks that have been woken, and have yet to be claimed
-- include caps

local MAX_WOKEN = 100
-- One call passes over no more lanes than this. The next goes on from there.
local MAX_PASSED_OVER = 20
-- Starts that fall due closer together than this share a pass of the reconciler.
local WAKE_RESOLUTION = 25

local function gate_of(task)
  return task.pool .. ' ' .. task.tool
end

local function rate_cap(gate, lane)
  return 'rate ' .. gate .. ' ' .. lane
end

local function room_under(limit, pool, tool)
  return limit.max - call('ZCOUNT', key('starts', in_project(pool, tool)), now - limit.per, '+inf')
end

local function count_start(task, limit)
  local starts = key('starts', in_project(task.pool, task.tool))
  call('ZADD', starts, now, task.lock.token)
  call('ZREMRANGEBYRANK', starts, 0, -limit.max - 1)
  call('PEXPIREAT', starts, now + limit.per + 1)
end

local function put_last(lanes, lane)
  call('ZADD', lanes, (score_at(lanes, -1) or 0) + 1, lane)
end

-- For a task that is being claimed. Unless it may start, opens its lane, and returns where to hold it.
local function rate_to_wait_for(task, limit)
  local gate, room = gate_of(task), room_under(limit, task.pool, task.tool)
  local lanes, woken = key('lanes', gate), key('woken', gate)
  local has_waited = call('SREM', woken, task.id) == 1 or task.wokenBy
  if room > 0 and (has_waited or call('EXISTS', lanes) == 0 and room > call('SCARD', woken)) then return end

  if not call('ZSCORE', lanes, group_of(task)) then put_last(lanes, group_of(task)) end
  call('HSET', key('rates'), gate, cjson.encode(limit))
  return rate_cap(gate, group_of(task))
end

-- A task that has been cancelled or put off since it was woken has left its pool's queue.
local function count_woken(gate, pool)
  local ids = call('SMEMBERS', key('woken', gate))
  local left = #ids
  for at, queued in ipairs(left > 0 and call('ZMSCORE', key('ready', pool), unpack(ids)) or {}) do
    if not queued then left = left - call('SREM', key('woken', gate), ids[at]) end
  end
  return left
end

-- Whether a task of this turn would only be held again, behind an earlier one, by a cap. If it were
-- woken, so would all the rest be, and they would all come back when the rate next ran out.
local function behind_cap(turn, pool, tool, owner)
  for _, cap in ipairs({ owner_cap(pool, owner), tool_cap(pool, tool) }) do
    if (score_at(key('held', cap), 0) or math.huge) <= turn then return true end
  end
end

-- Wakes up to `most` tasks, one from each lane in turn.
local function wake_lanes(gate, pool, tool, most)
  local lanes, passed_over = key('lanes', gate), 0
  while most > 0 and passed_over < math.min(call('ZCARD', lanes), MAX_PASSED_OVER) do
    local lane = call('ZRANGE', lanes, 0, 0)[1]
    local cap = rate_cap(gate, lane)
    local turn = score_at(key('held', cap), 0)
    local task = turn and not behind_cap(turn, pool, tool, string.match(lane, ':(.*)')) and take_held(cap)
    if task then
      -- The wait for the limit is not one for a worker, which is what `readyAt` measures.
      task.readyAt = now
      add_job(task)
      save(task)
      call('SADD', key('woken', gate), task.id)
      most, passed_over = most - 1, 0
    end
    if call('EXISTS', key('held', cap)) == 0 then
      call('ZREM', lanes, lane)
    else
      put_last(lanes, lane)
      if not task then passed_over = passed_over + 1 end
    end
  end
end

-- Wakes as many as may start. The rest wait for the next claim, or for a pass that this asks for.
-- Without a `limit`, the tool no longer has one.
local function wake_for_rate(gate, limit)
  local pool, tool = string.match(gate, '(%S+) (%S+)')
  local room = limit and room_under(limit, pool, tool) or math.huge
  if room <= 0 then
    local room_at = score_at(key('starts', in_project(pool, tool)), -limit.max) + limit.per + 1
    return reconcile_at(math.max(room_at, now + WAKE_RESOLUTION))
  end
  if limit then
    wake_lanes(gate, pool, tool, math.min(room, MAX_WOKEN) - count_woken(gate, pool))
  else
    -- Their claims will know nothing of the gate.
    wake_lanes(gate, pool, tool, MAX_WOKEN)
    call('DEL', key('woken', gate))
    reconcile_at(now + WAKE_RESOLUTION)
  end
  if call('EXISTS', key('lanes', gate), key('woken', gate)) == 0 then call('HDEL', key('rates'), gate) end
end

-- Follows each claim of a task with a limit, once that task has been saved.
local function after_claim(task, limit)
  if call('HEXISTS', key('rates'), gate_of(task)) == 1 then wake_for_rate(gate_of(task), limit) end
end

-- `known` has the present limits of the caller's own tools, or false. Returns the gates.
local function wake_for_rates(known)
  local stored, gates = call('HGETALL', key('rates')), {}
  for at = 1, #stored, 2 do
    local gate, limit = stored[at], known[stored[at]]
    if limit == nil then limit = cjson.decode(stored[at + 1]) end
    wake_for_rate(gate, limit)
    gates[#gates + 1] = gate
  end
  return gates
end
