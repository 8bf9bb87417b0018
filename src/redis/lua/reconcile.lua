-- Acts on a batch of the timers and alarms that are due, and of the children whose parents have
-- ended. Any number of processes may run this at once.
-- Returns the jobs that should exist but have not been seen yet, and what other work is due, so that
-- an idle process need ask nothing else.
-- include lifecycle
-- include rates
local RETRY_UNREADABLE = 60000

-- If no process has come by for a while, Redis was away, and no worker could renew its locks.
-- Workers then get one lock duration to do so before any lock expires.
local last, paused, unreported = unpack(call('HMGET', RECONCILER, 'lastPass', 'paused', 'unreported'))
if last and now - last > args.outage then call('HSET', RECONCILER, 'backSince', now) end
call('HSET', RECONCILER, 'lastPass', now)

-- See shared/unreported.lua.
if unreported then
  for _, change in ipairs(cjson.decode(unreported)) do effect(change.kind, change) end
  call('HDEL', RECONCILER, 'unreported')
end

local function expire_lock(task)
  notify_worker(task, 'lock_lost')
  count('repairs', 'lock_expired')
  task.deaths = (task.deaths or 0) + 1
  if task.outcome then
    if task.deaths >= MAX_DEATHS then give_up_cleanup(task) else clean_up_or_settle(task) end
  elseif task.resumable and task.deaths < MAX_DEATHS then
    close_attempt(task, 'died')
    requeue(task, true)
  else
    set_outcome(task, 'interrupted')
    clean_up_or_settle(task)
  end
end

local unseen, unreadable = {}, {}

local function on_timer(task)
  if now >= hard_deadline(task) then
    if task.outcome then give_up_cleanup(task) else stop(task, 'timed_out') end
  elseif task.state == 'running' then
    local grace_until = get_total(RECONCILER, 'backSince') + task.lock.duration
    if now < grace_until then
      return call('ZADD', key('task-timers'), math.min(grace_until, hard_deadline(task)), task.id)
    end
    expire_lock(task)
  elseif task.state == 'delayed' then
    requeue(task, task.outcome ~= nil)
  elseif task.state == 'queued' then
    unseen[#unseen + 1] = job_of(task)
    return set_timer(task)
  end
  save(task)
end

local function on_alarm(task, wait_id)
  call('ZREM', key('alarms', task.id), wait_id)
  if wait_id == 'progress' then return show_progress(task, true) end
  local wait = load_wait(task, wait_id)
  if wait.kind == 'children' then return advance(task, wait_id, wait) end
  -- A sleep is over, or a callback has timed out.
  resolve_wait(task, wait_id, wait)
  save_wait(task, wait_id, wait)
end

local alarms_left = args.batch
local function on_alarms(task)
  for _, wait_id in ipairs(call('ZRANGE', key('alarms', task.id), '-inf', now, 'BYSCORE', 'LIMIT', 0, alarms_left)) do
    on_alarm(task, wait_id)
    alarms_left = alarms_left - 1
  end
  sort_alarms(task)
  save(task, true)
end

-- Calls `act` for a batch of the tasks that are due in a sorted set. Returns whether there may be more.
local function for_due(name, act)
  local due = call('ZRANGE', key(name), '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)
  for _, id in ipairs(due) do
    local task, problem = load(id)
    if problem == 'missing' then
      call('ZREM', key(name), id)
    elseif not task or not pcall(act, task) then
      -- Left as it is, for a newer release or an operator; it must not hold up the others.
      call('ZADD', key(name), now + RETRY_UNREADABLE, id)
      unreadable[#unreadable + 1] = id
    end
  end
  return #due == args.batch
end

-- A cancelled child that has children of its own joins `ended-parents`, so this reaches them all.
local function cancel_orphans()
  local left = args.batch
  while left > 0 do
    local parent = call('SRANDMEMBER', key('ended-parents'))
    if not parent then return false end
    -- This very call may have started some of them.
    write_index()
    local entries = entries_under(scope_of(nil, parent) .. ' working ', left)
    for _, entry in ipairs(entries_under(scope_of(nil, parent) .. ' asking ', left - #entries)) do
      entries[#entries + 1] = entry
    end
    if #entries < left then call('SREM', key('ended-parents'), parent) end
    left = left - math.max(#entries, 1)
    for _, entry in ipairs(entries) do
      local child = load(string.match(entry, '%S+$'))
      if child and not child.outcome then
        stop(child, 'cancelled')
        save(child)
      else
        change_index(entry, -1)
      end
    end
  end
  return true
end

local function first_due(name)
  return score_at(key(name), 0) or math.huge
end

local function pools_to_audit()
  local pools = {}
  for _, pool in ipairs(args.pools) do
    local queued = call('EXISTS', key('ready', pool)) == 1
    if queued and call('EXISTS', key('audit', pool)) == 0 then pools[#pools + 1] = pool end
  end
  return pools
end

local more = for_due('task-timers', on_timer)
more = for_due('alarms', on_alarms) or alarms_left == 0 or starts_left == 0 or more
more = cancel_orphans() or more
local gates = wake_for_rates(args.rateLimits)
-- One that is due already is some front end's business, and must not have passes made in a hurry.
local schedule = args.project and first_due('schedule-timers' .. args.project) or math.huge
local schedule_ahead = schedule > now and schedule or math.huge
return {
  unseen = unseen,
  unreadable = unreadable,
  more = more,
  nextIn = math.min(first_due('task-timers'), first_due('alarms'), schedule_ahead, now + RECONCILE_INTERVAL) - now,
  audit = pools_to_audit(),
  gates = gates,
  paused = cjson.decode(paused or '{}'),
  webhooksDue = first_due('webhook-turns') <= now,
  schedulesDue = schedule <= now,
  due = {
    sweep = first_due('task-expiries') < now,
    files = math.min(first_due('file-timers'), first_due('file-trash')) <= now,
  },
}
