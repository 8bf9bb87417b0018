-- For a batch of the webhooks that are due: reads their new events, and leases the deliveries that
-- are due to the caller. One whose lease runs out is leased again, under the same id.
-- include webhook

-- How long a webhook waits if the caller has no room for its origin.
local CROWDED_DELAY = 250
local RETRY_UNREADABLE = 60000

local function add_pending(webhook, delivery)
  delivery.id, delivery.failures, delivery.due = redis.sha1hex(webhook.nonce .. delivery.after), 0, now
  if not delivery.event then delivery.id = 'gap_' .. delivery.id end
  table.insert(webhook.pending, delivery)
end

local function read_on(webhook)
  local filter = webhook.filter
  if #webhook.pending >= MAX_PENDING then
    webhook.idle = false
    return
  end
  local cursor, truncated = seek(filter, webhook.cursor)
  if truncated then add_pending(webhook, { before = webhook.cursor, after = cursor_text(cursor) }) end
  local found, more = read_events(filter, cursor, MAX_PENDING - #webhook.pending)
  for _, delivery in ipairs(found) do add_pending(webhook, delivery) end
  webhook.cursor, webhook.idle = cursor_text(cursor), not more
end

local leased, sending = {}, args.sending

-- Returns whether some were left for lack of room.
local function lease(webhook)
  for index, delivery in ipairs(webhook.pending) do
    if delivery.due <= now then
      local busy = sending[webhook.origin] or 0
      if busy >= args.maxPerOrigin or #leased >= args.room then return true end
      sending[webhook.origin], delivery.due = busy + 1, now + args.lease
      leased[#leased + 1] = {
        webhookId = webhook.id,
        owner = webhook.filter.owner,
        origin = webhook.origin,
        sealed = webhook.sealed,
        id = delivery.id,
        event = delivery.event,
        failures = delivery.failures,
        cursor = index == 1 and delivery.after or watermark(webhook),
      }
    end
  end
end

local due = key('webhooks-due')
local function visit(id)
  local webhook = load_webhook(id)
  if not webhook then return call('ZREM', due, id) end
  read_on(webhook)
  save_webhook(webhook, lease(webhook) and now + CROWDED_DELAY or nil)
end

-- One that cannot be read must not hold up the others.
local failure
for _, id in ipairs(call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)) do
  local ok, problem = pcall(visit, id)
  if not ok then
    call('ZADD', due, now + RETRY_UNREADABLE, id)
    failure = { webhookId = id, reason = type(problem) == 'table' and problem.err or problem }
  end
end
local next_due = score_at(due, 0)
return { leased = leased, nextIn = next_due and next_due - now, failure = failure }
