-- Creates or refreshes a webhook. For a URL that its owner has not verified lately it writes none,
-- and asks the caller to send a challenge and call again.
-- include webhook
local VERIFIED_FOR = 600000
local CHALLENGE_WINDOW = 60000

local given = args.webhook
local filter = given.filter
local owned = key('webhooks', filter.owner)
local webhook, truncated = load_webhook(given.id), false

if webhook then
  add_total(key('keys'), webhook.keyId, -1)
else
  local problem = not args.cursor and problem_with(filter)
  if problem then return { problem = problem } end
  if call('ZCOUNT', owned, now + 1, '+inf') >= args.maxWebhooks then return { full = true } end

  local verified = key('verified', args.urlDigest)
  if args.verified then
    call('SET', verified, 1, 'PX', VERIFIED_FOR)
  elseif call('EXISTS', verified) == 0 then
    local challenges = key('challenges', filter.owner)
    local sent = call('INCR', challenges)
    call('PEXPIRE', challenges, CHALLENGE_WINDOW, 'NX')
    return sent > args.maxChallenges and { retryAfterMs = call('PTTL', challenges) } or { unverified = true }
  end

  local cursor
  cursor, truncated = seek(filter, args.cursor, args.maxAgeMs)
  webhook = { cursor = cursor_text(cursor), pending = {}, nonce = args.nonce }
end

for field, value in pairs(given) do webhook[field] = value end
webhook.expiresAt = now + args.ttl
add_total(key('keys'), webhook.keyId, 1)
call('ZADD', owned, webhook.expiresAt, webhook.id)
keep_log(filter.owner)
if save_webhook(webhook) <= now then wake_webhook(filter.owner, webhook.id) end
return {
  subscribed = {
    expiresAt = webhook.expiresAt,
    cursor = watermark(webhook),
    truncated = truncated,
    deliveredAt = webhook.deliveredAt,
    lastError = webhook.lastError,
    failedSince = webhook.failedSince,
  },
}
