-- A page of the tasks in one scope of the index, and how many there are of each stage and tool.
--
-- `stages` gives each wanted stage a rank. Tasks come by falling rank, and then newest first. The
-- work grows with the number of stages and tools in the scope, and not with that of tasks.
-- include index
local scope = (args.byCreation and '@' or '') .. scope_of(args.owner, args.parent) .. ' '
local since = position_at(args.since or 0, 0)
local before_rank, before = string.match(args.before or '', '^(%d)(.*)')
-- Each is a rank, a position and an id.
local found, counts = {}, {}

local function add_newest(group, rank)
  if before and rank > before_rank then return end
  local from, to = since, rank == before_rank and before or '\255'
  -- Once the page is full, only what sorts before its last task can change it.
  local last_rank, last = string.match(found[args.size] or '', '^(%d)(.*)')
  if last and rank < last_rank then return end
  if rank == last_rank then from = last end

  local newest = call('ZRANGE', INDEX, '(' .. group .. to, '[' .. group .. from, 'BYLEX', 'REV', 'LIMIT', 0, args.size)
  for _, entry in ipairs(newest) do found[#found + 1] = rank .. string.sub(entry, #group + 1) end
  if #newest > 0 then table.sort(found, function(a, b) return a > b end) end
  for at = #found, args.size + 1, -1 do found[at] = nil end
end

-- Each step skips to the first entry of the next stage or tool.
local entry = entries_under(scope, 1)[1]
while entry do
  local rest, stage, tool = string.match(entry, '^((%S+) (%S+) )', #scope + 1)
  local group = scope .. rest
  if args.stages[stage] and tool == (args.tool or tool) then add_newest(group, args.stages[stage]) end
  if args.counts then
    counts[#counts + 1] = { stage = stage, tool = tool, count = call('ZLEXCOUNT', INDEX, '[' .. group .. since, '(' .. group .. '\255') }
  end
  entry = entries_under(scope, 1, rest .. '\255')[1]
end
return { found = found, counts = counts }
