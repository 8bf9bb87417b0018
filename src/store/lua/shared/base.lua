-- What every script has: its arguments, Redis's clock, and a list of effects for its caller.
--
-- All keys of a namespace share the hash tag in KEYS[1], so a script may reach any of them on a
-- cluster too. docs/storage.md lists them.
local args = cjson.decode(ARGV[1])
local call = redis.call

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(name, suffix)
  return suffix and (KEYS[1] .. name .. ':' .. suffix) or (KEYS[1] .. name)
end

-- What the calling process should do once the script has committed, such as adding a job.
local effects = {}
local function effect(kind, fields)
  fields.kind = kind
  effects[#effects + 1] = fields
end

-- Tallies are hash fields that vanish at zero, so that idle owners leave nothing behind.
local function tally(hash, field, by)
  local total = call('HINCRBY', hash, field, by)
  if total <= 0 then call('HDEL', hash, field) end
  return total
end

local function tallied(hash, field)
  return tonumber(call('HGET', hash, field)) or 0
end

-- Counters live beside the write that they count, so that no crash can lose or repeat one.
local function count(...)
  call('HINCRBY', key('counters'), table.concat({ ... }, ' '), 1)
end

-- Who may use an owner's things: see src/task/owner.ts.
local function circle(owner)
  return string.match(owner, '^anonymous:') or owner
end
