-- How many bytes each owner has in Redis, and its limit.
-- include base

-- A task's record, job and index entries, and a file's. Measured with `npm run bench -- storage`.
local TASK_BYTES, FILE_BYTES = 2816, 1024
-- What a field of a hash takes beyond its value.
local FIELD_BYTES = 96
-- A wait's own fields and its alarm, beyond what is sealed in it.
local WAIT_BYTES = 512

-- Encryption writes base64, which is a third larger.
local function sealed_size(bytes)
  return math.ceil(bytes * 4 / 3)
end

-- Brings the owner's sum up to date with the record.
local function charge(task)
  local bytes = TASK_BYTES + (task.size or 0) + (task.keptBytes or 0) + (task.logBytes or 0)
  if task.retention == 0 then bytes = 0 end
  add_total(key('bytes'), task.owner, bytes - (task.charged or 0))
  task.charged = bytes
end

local function room_under(limit, owner)
  return limit - get_total(key('bytes'), owner) - get_total(key('file-usage'), 'files:' .. owner) * FILE_BYTES
end

local function takes_past(limit, owner, more)
  return more > 0 and more > room_under(limit, owner)
end

local function hard_quota(quota)
  return 2 * quota
end

-- Whether new work of `more` bytes must be refused. There is no limit where `quota` is nil.
local function over_quota(owner, more, quota)
  return quota and takes_past(quota, owner, more)
end

-- The same for what a task writes once it has been admitted. It gets room to finish in.
local function over_hard_quota(owner, more, quota)
  return quota and takes_past(hard_quota(quota), owner, more)
end
