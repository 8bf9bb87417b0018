-- Records how an attempt at a delivery went. Returns how long until its webhook is next due.
-- include webhook
local webhook = load_webhook(args.webhookId)

-- One gap that is still to be told stands for the events after it too.
local function follows_gap(index)
  for earlier = 1, index - 1 do
    if not webhook.pending[earlier].event then return true end
  end
end

for index, delivery in ipairs(webhook and webhook.pending or {}) do
  -- A failure counts once, though its lease ran out and another front end made the same attempt.
  if delivery.id == args.id and (delivery.failures == args.failures or not args.error) then
    count('deliveries', args.outcome)
    if args.error then
      count('delivery-failures', args.error)
      webhook.lastError, webhook.failedSince = args.error, webhook.failedSince or now
    else
      webhook.deliveredAt, webhook.lastError, webhook.failedSince = now, nil, nil
    end
    if args.pause then webhook.pausedUntil = math.max(webhook.pausedUntil or 0, now + args.pause) end
    if args.outcome == 'retried' then
      delivery.failures, delivery.due = delivery.failures + 1, now + args.delay
    elseif args.outcome == 'abandoned' and not follows_gap(index) then
      delivery.event = nil
      begin_delivery(webhook, delivery)
    else
      table.remove(webhook.pending, index)
    end
    return save_webhook(webhook) - now
  end
end
