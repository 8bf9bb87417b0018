-- The index that lists and filters are served from: one sorted set, ordered by its members' text.
--
--   <scope> <stage> <tool> <position> <id>   a task in the list of all owners, its owner or its parent
--   @<scope> - - <position> <id>             a task in its owner's list by time of creation
--   =<id>                                    a task, to be found by the start of its id
--
-- Within a scope, the tasks of one stage and tool are a range, in order of ending, and then of creation.
-- Those whose retry has succeeded are a range of their own, with `+recovered` after the stage.
-- include base
local INDEX = key('index')

-- The length keeps one owner's scope from being the start of another's.
local function scope_of(owner, parent)
  return parent or owner and (#owner .. ':' .. owner) or '*'
end

-- `stageOf` in src/task/filter.ts does the same.
local function stage_of(task)
  return task.outcome or task.questions and 'asking' or task.parent and 'working' or task.state
end

-- Of one width, so that the order of the text is that of time.
local function position_at(time, order)
  return string.format('%013d.%04d', time, order % 10000)
end

-- Orders the tasks of one millisecond. Each takes more than a microsecond to make.
local last_order = clock[2] % 1000

local function next_position()
  last_order = last_order + 1
  return position_at(now, last_order)
end

-- Changes are gathered, so that a whole batch costs two commands at most.
local index_changes = {}

-- `by` is 1 to add the entry, and -1 to remove it.
local function change_index(entry, by)
  index_changes[entry] = (index_changes[entry] or 0) + by
end

local function write_index()
  local added, removed = {}, {}
  for entry, change in pairs(index_changes) do
    if change < 0 then removed[#removed + 1] = entry end
    if change > 0 then added[#added + 1], added[#added + 2] = '0', entry end
  end
  index_changes = {}
  if #removed > 0 then call('ZREM', INDEX, unpack(removed)) end
  if #added > 0 then call('ZADD', INDEX, unpack(added)) end
end
last_writes[#last_writes + 1] = write_index

-- The entries that move with a task's stage. A child that has succeeded is not kept, and has none.
local function index_stage(task, stage, by)
  if task.parent and stage == 'succeeded' then return end
  local ended = STATUS_OF[stage]
  local position = ended and string.format('%d.%s', task.endedAt, task.position) or task.position
  local rest = ' ' .. stage .. (task.recovered and '+recovered ' or ' ') .. task.tool .. ' ' .. position .. ' ' .. task.id
  change_index(scope_of(task.owner, task.parent) .. rest, by)
  if not task.parent then
    change_index('*' .. rest, by)
  elseif ended then
    change_index('=' .. task.id, by)
  end
end

-- The entries that a client's task has from its creation until it expires.
local function index_task(task, by)
  if task.parent then return end
  change_index('=' .. task.id, by)
  change_index('@' .. scope_of(task.owner) .. ' - - ' .. task.position .. ' ' .. task.id, by)
end

-- The first entries that begin with `prefix`; with `after`, the first whose rest sorts after that.
-- It does not see the changes that have been gathered.
local function entries_under(prefix, limit, after)
  return call('ZRANGE', INDEX, '(' .. prefix .. (after or ''), '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, limit)
end
