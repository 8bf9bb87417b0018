-- For a batch of the webhooks that are due, of each owner in turn: reads their new events, and leases
-- the deliveries that are due to the caller. One whose lease runs out is leased again, under the same id.
-- include webhook

-- How long a webhook or an owner waits if the caller has no room for it.
local CROWDED_DELAY = 250
local RETRY_UNREADABLE = 60000

local function add_pending(webhook, delivery)
  table.insert(webhook.pending, begin_delivery(webhook, delivery))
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

local leased, to_origin, for_owner = {}, args.sending.origins, args.sending.owners
local total, owners = 0, 0
for _, busy in pairs(for_owner) do total, owners = total + busy, owners + 1 end

-- One owner may use all of the caller's room. Another does not wait for that to be given back, which
-- takes a whole timeout if the endpoints hang: it gets an equal share at once.
local function has_room(owner)
  return total < args.maxSending or (for_owner[owner] or 0) * owners < args.maxSending
end

local function take_room(owner, origin)
  local of_owner, of_origin = for_owner[owner] or 0, to_origin[origin] or 0
  if of_origin >= args.maxPerOrigin or not has_room(owner) then return false end
  if of_owner == 0 then owners = owners + 1 end
  total, for_owner[owner], to_origin[origin] = total + 1, of_owner + 1, of_origin + 1
  return true
end

-- Returns whether some were left for lack of room.
local function lease(webhook)
  if (webhook.pausedUntil or 0) > now then return end
  for index, delivery in ipairs(webhook.pending) do
    if delivery.due <= now then
      if not take_room(webhook.filter.owner, webhook.origin) then return true end
      delivery.due = now + args.lease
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

local function visit(due, id)
  local webhook = load_webhook(id)
  if not webhook then return call('ZREM', due, id) end
  read_on(webhook)
  save_webhook(webhook, lease(webhook) and now + CROWDED_DELAY or nil)
end

local turns, failure = key('webhook-turns'), nil

-- Visits up to `most` of the owner's webhooks, and puts it behind the owners that are waiting.
local function take_turn(owner, most)
  local due = key('webhooks-due', owner)
  if not has_room(owner) then return call('ZADD', turns, now + CROWDED_DELAY, owner) end
  for _, id in ipairs(call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)) do
    -- One that cannot be read must not hold up the others.
    local ok, problem = pcall(visit, due, id)
    if not ok then
      call('ZADD', due, now + RETRY_UNREADABLE, id)
      failure = { webhookId = id, reason = type(problem) == 'table' and problem.err or problem }
    end
  end
  local first = score_at(due, 0)
  if first then call('ZADD', turns, math.max(first, now), owner) else call('ZREM', turns, owner) end
end

local waiting = call('ZRANGE', turns, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.batch)
for _, owner in ipairs(waiting) do take_turn(owner, math.floor(args.batch / #waiting)) end
local next_due = score_at(turns, 0)
return { leased = leased, nextIn = next_due and next_due - now, failure = failure }
