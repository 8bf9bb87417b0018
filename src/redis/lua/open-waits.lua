-- Opens those of the waits that are new. Returns, by wait id, why any of them cannot be opened.
-- include children
-- include events

local task = load_locked(args.fence)
if not task then return { stopped = 'lock_lost' } end
-- A failover has lost their removal, so they would pass for this task's. The next attempt repeats it.
if task.oldWaits then return { stopped = 'lock_lost' } end
if task.outcome then return { stopped = task.outcome } end
local hash = key('task', task.id)

local function open_question(wait_id, sealed)
  if not task.questions then add_total(key('gauges'), 'asking', 1) end
  task.asked = (task.asked or 0) + 1
  task.questions = task.questions or {}
  task.questions[wait_id] = { order = task.asked, bytes = #sealed }
  call('HSET', key('questions', task.id), wait_id, sealed)
end

local function open_other(wait_id, wait)
  wait.due = wait.due or (wait.delay and now + wait.delay)
  if wait.kind == 'sleep' and wait.due >= task.deadline then return 'past_deadline' end
  if (task.opened or 0) >= MAX_WAITS then return 'too_many' end
  task.opened = (task.opened or 0) + 1
  count_wait(task, wait.kind, 1)

  if wait.kind == 'children' then
    task.children = task.children or { total = 0, ended = 0, failed = 0, live = 0 }
    task.children.total = task.children.total + wait.total
    wait.added, wait.queued, wait.started, wait.live, wait.ended, wait.bytes = 0, 0, 0, 0, 0, 0
    show_progress(task, true)
    return advance(task, wait_id, wait)
  elseif wait.due and wait.due <= now then
    resolve_wait(task, wait_id, wait)
  elseif wait.due then
    if wait.kind == 'sleep' then task.sleepsUntil = wait.due end
    set_alarm(task, wait_id, wait.due)
  end
  save_wait(task, wait_id, wait)
end

-- Returns why it cannot, if it cannot.
local function open(wait_id, wait)
  local question = wait.kind == 'question'
  -- The reply to this very call was lost with its connection, and it has been sent again.
  if task.questions and task.questions[wait_id] then return end
  if call('HEXISTS', hash, question and wait_id or 'wait:' .. wait_id) == 1 then return end

  local bytes = #wait.sealed + (question and 0 or WAIT_BYTES + #(wait.caller or ''))
  if over_hard_quota(task.owner, bytes, args.quota) then return 'over_quota' end
  local refusal = (question and open_question or open_other)(wait_id, question and wait.sealed or wait)
  if refusal then return refusal end
  grow(task, bytes)
  use_key(task, args.keyId)
  -- A task that gets somewhere is not stuck, however often it has been interrupted.
  task.failures, task.deaths = nil, nil
  changed(task)
end

local refused, asked = {}, task.asked
for _, new in ipairs(args.waits) do refused[new.waitId] = open(new.waitId, new.wait) end
if task.asked ~= asked then append_event(task) end
if changes[task] then save(task) end
return { refused = refused, resolved = task.resolved }
