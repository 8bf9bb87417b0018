-- Appending to an owner's log of events, and waking the webhooks that are for them.
--
--   events:<owner>          the log, a stream
--   webhooks:<owner>        the owner's webhooks, by when they expire
--   idle-webhooks:<digest>  those with one name and filter that have read the whole log
--   webhooks-due:<owner>    the owner's webhooks, by when a front end must next look at them
--   webhook-turns           the owners that have webhooks, by when their next turn is
-- include base

local function event_log(owner)
  return key('events', owner_group(owner))
end

local function event_name(outcome)
  return outcome and 'task.ended' or 'task.input_required'
end

-- `subject` is a task's id, a tool's name, or empty for all of the owner's tasks.
local function idle_webhooks(owner, name, subject)
  return key('idle-webhooks', redis.sha1hex(cjson.encode({ owner, name, subject })))
end

-- Keeps the log until the owner's last webhook has expired, and for the retention after that.
-- Returns whether the owner has a webhook.
local function keep_log(owner)
  local last = score_at(key('webhooks', owner), -1)
  call('PEXPIREAT', event_log(owner), math.max(last or 0, now) + EVENT_RETENTION)
  return last ~= nil
end

local function schedule_webhook(owner, id, due)
  call('ZADD', key('webhooks-due', owner), due, id)
  call('ZADD', key('webhook-turns'), 'LT', due, owner)
end

local function wake_webhook(owner, id)
  schedule_webhook(owner, id, now)
  call('PUBLISH', key('webhooks-due'), '')
end

-- Whether each owner has a webhook, asked once in a batch.
local has_webhooks = {}

-- For a task that has just ended, or has just asked for input.
local function append_event(task)
  if task.parent then return end
  local owner, log = task.owner, event_log(task.owner)
  local entry = call('XADD', log, 'MAXLEN', '~', MAX_EVENTS, '*',
    'task', task.id, 'tool', task.tool, 'outcome', task.outcome or '', 'ordinal', task.outcome and 1 or task.asked)
  if has_webhooks[owner] == nil then
    -- A webhook keeps the log for longer than this, so one command renews it and rules those out.
    has_webhooks[owner] = call('PEXPIREAT', log, now + EVENT_RETENTION, 'GT') == 0 and keep_log(owner)
  end
  if not has_webhooks[owner] then return end

  for _, subject in ipairs({ '', task.tool, task.id }) do
    local idle = idle_webhooks(owner, event_name(task.outcome), subject)
    for _, id in ipairs(call('SMEMBERS', idle)) do
      call('SREM', idle, id)
      -- Nothing before this entry was for it, so it has missed nothing that the log has dropped.
      call('HSET', key('webhook', id), 'wokenAt', entry)
      wake_webhook(owner, id)
    end
  end
end
