-- What each owner has in Redis: its tasks' entries in the index, and the sum of their bytes.
--
-- Scripts of format 1 keep neither, and may even expire a task. So each task has an account in the
-- index, which outlives its record and says what it has added to both.
-- include index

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

-- `parent` is '-' where there is none.
local function entries_of(id, stage, tool, position, bytes, parent, owner)
  local place = ' ' .. stage .. ' ' .. tool .. ' ' .. position .. ' '
  local account = '#' .. id .. place .. bytes .. ' ' .. parent .. ' ' .. owner
  if parent == '-' then return { account, ALL_OWNERS .. place .. id, scope_of(owner) .. place .. id } end
  -- No script of format 1 touches a live child, and one that has succeeded is not kept.
  if stage == 'succeeded' then return {} end
  return { scope_of(owner, parent) .. place .. id, STATUS_OF[stage] and account }
end

local function task_entries(task, stage, bytes)
  local position = position_at(STATUS_OF[stage] and task.endedAt or task.createdAt, task.sequence)
  return entries_of(task.id, stage, task.tool, position, bytes, task.parent or '-', task.owner)
end

-- Brings the index and the owner's sum up to date with the record. Returns whether they were not.
local function account(task)
  local stage, bytes = stage_of(task), TASK_BYTES + (task.size or 0) + (task.keptBytes or 0) + (task.logBytes or 0)
  if task.parent and stage == 'succeeded' and task.state == 'done' then bytes = 0 end
  if stage == task.listedAs and bytes == task.charged then return false end
  task.sequence = task.sequence or tonumber(call('ZSCORE', key('owned', task.owner), task.id)) or 0
  if task.listedAs then change_index(task_entries(task, task.listedAs, task.charged), -1) end
  change_index(task_entries(task, stage, bytes), 1)
  add_total(key('bytes'), task.owner, bytes - (task.charged or 0))
  task.listedAs, task.charged = stage, bytes
  return true
end

-- For a task that has expired.
local function close_account(entry)
  local id, stage, tool, position, bytes, parent, owner = string.match(entry, '^#(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (.*)')
  change_index(entries_of(id, stage, tool, position, bytes, parent, owner), -1)
  add_total(key('bytes'), owner, -tonumber(bytes))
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

-- Whether reindex.lua has seen every task since a script of format 1 last could have touched one.
local function indexes_complete()
  local old_seen, reindexed = unpack(call('HMGET', key('upkeep'), 'format1SeenAt', 'reindexedAt'))
  return not old_seen or tonumber(reindexed or 0) > tonumber(old_seen)
end
