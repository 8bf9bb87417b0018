-- What every script has: its arguments, Redis's clock, totals, and effects for its caller.
--
-- All keys of a namespace share the hash tag in KEYS[1], so a script may reach any of them on a
-- cluster too. The other files here list their own keys, and these are the rest:
--
--   task:<id>                  a task: see "What is stored" in docs/architecture.md
--   questions:<id>, log:<id>   its open questions; its output and messages, sealed
--   task-timers                the tasks that are not done, by when the reconciler must next look
--   task-expiries, tombstones  ended tasks, by expiry; what the sweep must then take out of the totals
--   idempotency:<digest>       the task that an idempotency key created
--   needs, needs:<need>        the tools and keys that a process lacked, and the tasks that wait for each
--   held:<cap>, running        the tasks that a cap holds; how many count towards each cap
--   live, results, bytes       live tasks, result bytes and all bytes, by owner
--   gauges, keys               tasks by state; how many things use each encryption key
--   session:<id>, sessions:<owner>, feed:<session>   2025 sessions, and their tasks by last change
--   streams:<owner>, rate:<owner>                    open streams; the bucket of --rate-limit
--   verified:<digest>, challenges:<owner>            webhook URLs that answered; challenges this minute
--   lease:<name>, audit:<pool>                       who asks a question; who audits a pool for lost jobs
--   replicated, roster         the write that WAIT waits for; the running processes
--   counters, pools, sequence, upkeep                the only keys that never expire or become empty
--
-- The channels are owner:<owner> (changed records), worker:<id> (cancels, lost locks and resolved
-- waits), webhooks-due, and probe (doctor's check of the file store).
local call = redis.call

-- Those of the current call: see `run_batch`.
local args, effects

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(name, suffix)
  return suffix and (KEYS[1] .. name .. ':' .. suffix) or (KEYS[1] .. name)
end

-- The reconciler's own state, and the pools that are paused.
local RECONCILER = key('upkeep')

-- For a command's argument. Left as a number, it would be written slowly, and a large one with an exponent.
local function integer(number)
  return string.format('%d', math.ceil(number))
end

local function score_at(sorted_set, rank)
  return tonumber(call('ZRANGE', sorted_set, rank, rank, 'WITHSCORES')[2])
end

-- Says what the calling process should do once the script has committed, such as add a job.
local function effect(kind, fields)
  fields.kind = kind
  effects = effects or {}
  effects[#effects + 1] = fields
end

-- Totals are hash fields that vanish at zero, so that idle owners leave nothing behind. Each is
-- read at most once and written once, at the end, however many calls of a batch change it.
local stored_totals, total_changes = {}, {}

local function add_total(hash, field, by)
  local changes = total_changes[hash] or {}
  total_changes[hash], changes[field] = changes, (changes[field] or 0) + by
end

local function get_total(hash, field)
  local stored, changes = stored_totals[hash] or {}, total_changes[hash]
  stored_totals[hash], stored[field] = stored, stored[field] or tonumber(call('HGET', hash, field)) or 0
  return stored[field] + (changes and changes[field] or 0)
end

local function write_totals()
  for hash, changes in pairs(total_changes) do
    for field, change in pairs(changes) do
      if change ~= 0 and call('HINCRBY', hash, field, integer(change)) <= 0 then call('HDEL', hash, field) end
    end
  end
end

-- Counters live beside the write that they count, so that no crash can lose or repeat one.
local function count(...)
  add_total(key('counters'), table.concat({ ... }, ' '), 1)
end

-- Who may use an owner's things: see src/task/owner.ts.
local function owner_group(owner)
  return string.match(owner, '^anonymous:') or owner
end

-- A name that a `stdio` project has to itself, if the pool is one's: see src/cli/supervisor/configuration.ts.
local function in_project(pool, name)
  local project = string.match(pool, '%-%-(%x%x%x%x%x%x%x%x)%x%x%x%x%x%x%x%x$')
  return project and name .. '@' .. project or name
end

-- What has been gathered, to write after the last call of a batch.
local last_writes = { write_totals }

local function run_call(body, json, payload)
  args = cjson.decode(json)
  args.payload = payload
  return body()
end

-- Runs a script's body once for each call in ARGV. One that fails does not spoil the others.
--
-- What is large, or JSON already, passes beside the JSON, since cjson would copy it byte by byte: a
-- call has a `payload`, and after its reply a body may return fields, as HGETALL lists them.
local function run_batch(body)
  local replies = {}
  for at = 1, #ARGV, 2 do
    effects = nil
    local ok, reply, fields = pcall(run_call, body, ARGV[at], ARGV[at + 1])
    local failure = not ok and (type(reply) == 'table' and reply.err or reply) or nil
    if not ok then reply = nil end
    replies[at], replies[at + 1] = cjson.encode({ reply = reply, effects = effects, failure = failure }), fields or false
  end
  for _, write in ipairs(last_writes) do write() end
  return replies
end
