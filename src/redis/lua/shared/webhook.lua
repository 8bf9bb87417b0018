-- A webhook is a cursor in its owner's log, with the deliveries that it has read and not finished.
--
--   in webhook:<id>   json      its filter, its sealed URL and secret, `cursor` and `pending`
--                     wokenAt   the entry of the log that ended its idleness
--
-- A pending delivery is `due` at the end of its lease or of its backoff. None is sent before the
-- webhook's `pausedUntil`, which its endpoint sets with Retry-After.
-- include event-log

-- A webhook reads no further while it has this many deliveries pending.
local MAX_PENDING = 16

local function idle_set_of(webhook)
  local filter = webhook.filter
  return idle_webhooks(filter.owner, filter.name, filter.taskId or filter.tool or '')
end

-- Makes a delivery new. One without an event says that there is a gap.
local function begin_delivery(webhook, delivery)
  local id = redis.sha1hex(webhook.nonce .. delivery.after)
  delivery.id, delivery.failures, delivery.due = delivery.event and id or 'gap_' .. id, 0, now
  return delivery
end

local function remove_webhook(webhook)
  local owner = webhook.filter.owner
  call('DEL', key('webhook', webhook.id))
  call('ZREM', key('webhooks', owner), webhook.id)
  call('ZREM', key('webhooks-due', owner), webhook.id)
  if call('EXISTS', key('webhooks-due', owner)) == 0 then call('ZREM', key('webhook-turns'), owner) end
  call('SREM', idle_set_of(webhook), webhook.id)
  add_total(key('keys'), webhook.keyId, -1)
end

-- Returns nothing for one that has expired, and removes it.
local function load_webhook(id)
  local json, woken_at = unpack(call('HMGET', key('webhook', id), 'json', 'wokenAt'))
  if not json then return end
  local webhook = cjson.decode(json)
  if webhook.expiresAt <= now then return remove_webhook(webhook) end
  if webhook.idle then
    local cursor = parse_cursor(webhook.cursor)
    if woken_at then skip_to(cursor, parse_cursor(woken_at)) else skip_to_end(webhook.filter, cursor) end
    webhook.cursor, webhook.idle = cursor_text(cursor), not woken_at
  end
  return webhook
end

-- Returns when it is next due, which is not before `not_before`.
local function save_webhook(webhook, not_before)
  local due = webhook.expiresAt
  if not webhook.idle and #webhook.pending < MAX_PENDING then due = now end
  for _, delivery in ipairs(webhook.pending) do due = math.min(due, delivery.due) end
  due = math.max(due, not_before or 0, math.min(webhook.pausedUntil or 0, webhook.expiresAt))
  call('HSET', key('webhook', webhook.id), 'json', cjson.encode(webhook))
  call('HDEL', key('webhook', webhook.id), 'wokenAt')
  call(webhook.idle and 'SADD' or 'SREM', idle_set_of(webhook), webhook.id)
  schedule_webhook(webhook.filter.owner, webhook.id, due)
  return due
end

-- The cursor before which every event has been delivered or given up.
local function watermark(webhook)
  return webhook.pending[1] and webhook.pending[1].before or webhook.cursor
end
