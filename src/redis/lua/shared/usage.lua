-- What each owner has used of each tool. src/redis/usage.ts reads it.
--
--   usage:<day>   <tool> <owner>   tasks, failed tasks, milliseconds in a slot, and bytes moved
--
-- The day is counted from 1970, in UTC.
-- include base
local DAY = 86400000
local MAX_USAGE_ROWS = 2000
-- A transfer that is over is remembered for a while, since its worker may die before it saves that.
local TRANSFERS_KEPT = 32

-- `report` is a Transferred of src/task/attempt.ts. Its figure is absolute, so an attempt that
-- repeats another's work adds nothing.
local function note_transferred(task, report)
  task.transfers = task.transfers or {}
  local transfer, oldest_over
  for at, known in ipairs(task.transfers) do
    if known.id == report.id then transfer = known end
    oldest_over = oldest_over or known.final and at
  end
  if not transfer then
    if oldest_over and #task.transfers >= TRANSFERS_KEPT then table.remove(task.transfers, oldest_over) end
    transfer = { id = report.id, bytes = 0 }
    table.insert(task.transfers, transfer)
  end
  local bytes = report.final and report.bytes or math.max(report.bytes, transfer.bytes)
  task.moved = (task.moved or 0) + bytes - transfer.bytes
  transfer.bytes, transfer.final = bytes, report.final
end

-- With what its internal children have moved.
local function moved_by(task)
  return (task.moved or 0) + (task.children and task.children.moved or 0)
end

-- See idle.lua.
local function time_in_slot(lock)
  return math.max(0, (lock.idleSince or now) - lock.since - (lock.idle or 0))
end

-- Gathered by field, so that a batch reads each row once, and writes them all in one command.
local usage_changes = {}

local function add_usage(rows, field, figures)
  rows[field] = rows[field] or { 0, 0, 0, 0 }
  for at, figure in ipairs(figures) do rows[field][at] = rows[field][at] + figure end
end

-- For a task that has just got its outcome.
local function count_usage(task)
  local tasks = task.partOf and 0 or 1
  local failed = (task.outcome == 'succeeded' or task.outcome == 'cancelled') and 0 or tasks
  local field = (task.partOf or task.tool) .. ' ' .. owner_group(task.owner)
  add_usage(usage_changes, field, { tasks, failed, task.slotTime or 0, task.moved or 0 })
end

local function write_usage()
  if not next(usage_changes) then return end
  local day = math.floor(now / DAY)
  local hash, rows, length = key('usage', day), {}, nil
  for field, change in pairs(usage_changes) do
    local stored = call('HGET', hash, field)
    if not stored then
      length = (length or call('HLEN', hash)) + 1
      if length > MAX_USAGE_ROWS then
        -- The tool's row for all other owners.
        field = string.match(field, '^%S+ ')
        stored = not rows[field] and call('HGET', hash, field)
      end
    end
    if stored then add_usage(rows, field, { string.match(stored, '^(%d+) (%d+) (%d+) (%d+)$') }) end
    add_usage(rows, field, change)
  end

  local fields = {}
  for field, row in pairs(rows) do
    fields[#fields + 1], fields[#fields + 2] = field, string.format('%d %d %d %d', unpack(row))
  end
  call('HSET', hash, unpack(fields))
  if length then call('PEXPIREAT', hash, (day + 1 + USAGE_DAYS) * DAY) end
end
last_writes[#last_writes + 1] = write_usage
