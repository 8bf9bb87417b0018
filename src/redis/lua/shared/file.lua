-- The record of a file, and how long it lives.
--
--   file:<id>        JSON: format, id, owner, bytes (counted against the quota), keyId (of what is
--                    sealed); task (its maker), or for an upload keepUntil, upload, writer,
--                    metadata and progress; once finished, blob and about, and keptBy (the root of
--                    its maker's tree) if a child made it; original, if it was made in a retry;
--                    keepUntil, if it is a draft that its task has left for a later one
--   file-users:<id>  the tasks that have read it
--   files:<owner>    finished files, in the order of their making
--   file-usage       bytes in all and by owner, and files by owner
--   file-timers      when to look at each file again
--   file-trash       files without a record whose bytes may still be there
--   left:<owner>:<digest>  JSON: what a task has left for a later one: state (sealed), draft, takenBy
--   store-scanned    set for an hour by the process that scans the store for orphans
-- include record

local FILE_FORMAT = 1
-- How soon the sweep notices that a draft's task, or a file's last reader, has ended.
local FILE_RECHECK = 5000
-- How long whoever has taken bytes to remove is left to it.
local TRASH_TIMEOUT = 60000

local function use_bytes(file, bytes)
  local change = bytes - file.bytes
  add_total(key('file-usage'), 'all', change)
  add_total(key('file-usage'), 'bytes:' .. file.owner, change)
  file.bytes = bytes
end

local function use_file_key(file, key_id)
  if key_id then add_total(key('keys'), key_id, 1) end
  if file.keyId then add_total(key('keys'), file.keyId, -1) end
  file.keyId = key_id
end

local function read_file(id)
  local ok, file = pcall(cjson.decode, call('GET', key('file', id)))
  if ok and type(file) == 'table' and file.format == FILE_FORMAT then return file end
end

local function save_file(file)
  call('SET', key('file', file.id), cjson.encode(file))
end

-- A task other than `except` that has read the file and is not done. Forgets those that are.
local function reader_of(file, except)
  local users = key('file-users', file.id)
  while true do
    local ids = call('SRANDMEMBER', users, 2)
    local id = ids[1] ~= except and ids[1] or ids[2]
    if not id then return end
    local task = load(id)
    if task and task.state ~= 'done' then return task end
    call('SREM', users, id)
  end
end

-- The task whose life the file shares. A retry that takes over a task's steps takes over its files.
local function keeper_of(file)
  local id = file.keptBy or file.task
  local task, problem = load(id)
  local latest = (problem == 'missing' or task and task.retriedAs) and call('GET', key('latest', file.original or id))
  if latest then return load(latest) end
  return task, problem
end

-- The earliest and the latest that the file could be due to go, or nothing if it is due now.
local function lifetime(file)
  local task, problem
  if file.task then task, problem = keeper_of(file) end
  if problem == 'unreadable' then return now + TRASH_TIMEOUT, now + TRASH_TIMEOUT end
  if task and task.state ~= 'done' then
    local earliest = file.blob and (task.endedAt or now) + task.retention or file.keepUntil or now
    if earliest <= now then earliest = now + FILE_RECHECK end
    return earliest, math.max(task.deadline, now) + task.retention
  end

  local with_task = task and (file.blob or task.kept == 'steps') and task.endedAt + task.retention
  local expiry = math.max(file.keepUntil or 0, with_task or 0)
  if expiry > now then return expiry, expiry end
  local reader = reader_of(file)
  if reader then return now + FILE_RECHECK, math.max(reader.deadline, now + FILE_RECHECK) end
end

-- A file is gone from the moment that it is due, whenever the sweep comes by.
local function load_file(id)
  local file = read_file(id)
  if file and lifetime(file) then return file end
end

local function set_file_timer(file)
  call('ZADD', key('file-timers'), lifetime(file) or now, file.id)
end

local function public_record(file)
  local earliest, latest = lifetime(file)
  return { file = file.id, blob = file.blob, size = file.bytes, about = file.about, keptUntil = earliest, expiresAt = latest }
end

local function forget_file(file, empty_at)
  use_bytes(file, 0)
  use_file_key(file, nil)
  add_total(key('file-usage'), 'files:' .. file.owner, -1)
  call('DEL', key('file', file.id), key('file-users', file.id))
  call('ZREM', key('files', file.owner), file.id)
  call('ZREM', key('file-timers'), file.id)
  call('ZADD', key('file-trash'), empty_at, file.id)
end

-- The caller's view of args.file: the file, or nothing and the refusal.
local function load_for_caller()
  if args.fence and not load_locked(args.fence) then return nil, { refused = 'lock_lost' } end
  local file = load_file(args.file)
  if not file or owner_group(file.owner) ~= owner_group(args.owner) then return nil, { refused = 'not_found' } end
  if args.writer and file.writer ~= args.writer then return nil, { refused = 'lock_lost' } end
  return file
end

local function made_by_caller(file)
  if args.writer or not (args.fence and file.task) then return args.writer end
  if args.fence.taskId == file.task then return true end
  return args.fence.taskId == call('GET', key('latest', file.original or file.task))
end

local function assign_draft(file, task)
  -- A child's draft is of no use to a retry, which makes new children.
  file.task, file.original, file.keepUntil = task.id, task.retryOf and task.original, nil
end

-- Whether it is a draft that its task has left for a later one.
local function is_left(file)
  return file and file.task and file.keepUntil and not file.blob
end

-- The key of what is left under args.digest, and what it holds.
local function load_left()
  local name = key('left', args.owner .. ':' .. args.digest)
  local json = call('GET', name)
  return name, json and cjson.decode(json)
end

-- Raises what a draft has reserved to `need` at least and `want` at most, or returns the refusal.
local function reserve(file, need, want)
  if need <= file.bytes then return end
  local limits = args.limits
  local room = limits.bytes - get_total(key('file-usage'), 'bytes:' .. file.owner) + file.bytes
  if need > limits.size then return { refused = 'too_large', limit = limits.size } end
  if need > room then return { refused = 'quota_bytes', limit = limits.bytes } end
  use_bytes(file, math.min(want, room, limits.size))
end

local function reservation_of(file)
  return { reserved = file.bytes, maxSize = args.limits.size }
end
