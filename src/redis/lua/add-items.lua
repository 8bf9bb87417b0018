-- Adds a page of items to a wait for children, and starts those that there is room for. An item has
-- an `input`, or else the `result` that says why its task cannot be created. In a retry it may
-- have neither, because the result of an earlier child is kept.
-- include children
local task = load_locked(args.fence)
if not task then return { stopped = 'lock_lost' } end
if task.outcome then return { stopped = task.outcome } end

local wait_id = args.waitId
local wait = load_wait(task, wait_id)
-- This page has been added already, by this call or by an attempt that died just after.
if wait.resolved or wait.added ~= args.from then return { added = wait.resolved and wait.total or wait.added, resolved = task.resolved } end

local bytes = 0
for _, item in ipairs(args.items) do
  if item.id then bytes = bytes + #(item.input or item.result) + FIELD_BYTES end
end
if over_hard_quota(task.owner, bytes, args.quota) then return { refused = 'over_quota' } end

-- Whichever script starts a child later needs these, and has no settings of its own.
wait.task, wait.timeout = args.task or wait.task, args.timeout or wait.timeout
wait.maxChildren, wait.quota = args.maxChildren, args.quota
use_key(task, args.keyId)
for _, item in ipairs(args.items) do
  if item.input then
    wait.queued = wait.queued + 1
    store_item(task, wait_id .. ':in:' .. wait.queued, wait.added .. ' ' .. item.id .. ' ' .. item.input)
  elseif not item.result then
    count_ended(task, wait, item.resultBytes)
  else
    end_item(task, wait, wait_id .. ':' .. wait.added, { id = item.id, outcome = 'tool_error' }, item.result, item.resultBytes)
  end
  wait.added = wait.added + 1
end
task.failures, task.deaths = nil, nil
if task.retryOf then show_progress(task) end
advance(task, wait_id, wait)
save(task)
return { added = wait.added, resolved = task.resolved }
