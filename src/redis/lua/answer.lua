-- Stores the answers to open questions. The first answer to each stands; others are ignored.
-- The questions in `dismissed` stay open, and are marked so that they are not sent again at once.
-- include waits
local task, problem = load_owned(args.taskId, args.owner)
if not task then return { problem = problem } end
if task.outcome or not task.questions then return { task = task, applied = 0 } end

-- An answer takes the place of its question.
local function growth(slot, answer)
  local question = task.questions[slot]
  return question and #answer - question.bytes or 0
end

local bytes = 0
for slot, answer in pairs(args.answers) do bytes = bytes + growth(slot, answer) end
if over_hard_quota(task.owner, bytes, args.quota) then return { problem = 'over_quota' } end

local applied = 0
for slot, answer in pairs(args.answers) do
  if task.questions[slot] then
    grow(task, growth(slot, answer))
    call('HDEL', key('questions', task.id), slot)
    task.questions[slot] = nil
    call('HSET', key('task', task.id), slot, answer)
    resolve(task, slot)
    applied = applied + 1
  end
end
local marked = false
for _, slot in ipairs(args.dismissed or {}) do
  if task.questions[slot] then
    task.questions[slot].dismissedAt, marked = now, true
    changed(task)
  end
end
if applied == 0 and not marked then return { task = task, applied = 0 } end

use_key(task, args.keyId)
if not next(task.questions) then
  task.questions = nil
  add_total(key('gauges'), 'asking', -1)
end
save(task, true)
return { task = task, applied = applied }
