-- Adds messages of `ctx.log`, and output, to the task's log. They are accepted after the outcome too,
-- while the lock is held: a tool logs as it stops, and so does its cleanup.
--
-- The list has the output first, newest first, and then the messages, oldest first. Each has limits
-- of its own, so a flood of one leaves the other alone.
-- include record
local task = load_locked(args.fence)
if not task then return end
-- The reply to this very call was lost with its connection, and it has been sent again.
if task.logBatch == args.batch then return end

local log = key('log', task.id)
local output = task.output or { entries = 0, bytes = 0 }

-- Adds `new` and removes `old`, unless the owner has no room. Returns the growth, if it has.
local function replace(push, new, old)
  local growth = 0
  for _, entry in ipairs(new) do growth = growth + #entry end
  for _, entry in ipairs(old) do growth = growth - #entry end
  if over_hard_quota(task.owner, growth, args.quota) then return end
  call(push, log, unpack(new))
  -- No two entries are alike, since each is sealed with a nonce.
  for _, entry in ipairs(old) do call('LREM', log, 1, entry) end
  task.logBytes = (task.logBytes or 0) + growth
  charge(task)
  return growth
end

local function add_messages(lines)
  local first = output.entries
  local excess = call('LLEN', log) - first + #lines - MAX_LOG_LINES
  replace('RPUSH', lines, excess > 0 and call('LRANGE', log, first, first + excess - 1) or {})
end

local function add_output(new)
  local old, kept, bytes = {}, output.entries, output.bytes + #new.entry
  while kept > 0 and (kept >= MAX_OUTPUT_ENTRIES or bytes > MAX_OUTPUT_BYTES) do
    kept = kept - 1
    old[#old + 1] = call('LINDEX', log, kept) or ''
    bytes = bytes - #old[#old]
  end
  if replace('LPUSH', { new.entry }, old) then output.entries, output.bytes = kept + 1, bytes end
  -- The position rises even if there was no room, so that readers learn what they have missed.
  output.position, output.line = new.position, new.line or output.line
  task.output = output
  changed(task)
end

if #args.lines > 0 then add_messages(args.lines) end
if args.output then add_output(args.output) end
task.logBatch = args.batch
use_key(task, args.keyId)
save(task)
