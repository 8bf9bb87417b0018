-- Stores the answers to open questions. The first answer to each stands; others are ignored.
-- The questions in `dismissed` stay open, and are marked so that they are not sent again at once.
-- include waits
local task, problem = load_owned(args.taskId, args.owner)
if not task then return { problem = problem } end
if task.outcome or not task.questions then return { task = task, applied = 0 } end

-- An answer takes the place of its question.
local function growth(wait_id, answer)
  local question = task.questions[wait_id]
  return question and #answer - question.bytes or 0
end

local bytes = 0
for wait_id, answer in pairs(args.answers) do bytes = bytes + growth(wait_id, answer) end
if over_hard_quota(task.owner, bytes, args.quota) then return { problem = 'over_quota' } end

local applied = 0
for wait_id, answer in pairs(args.answers) do
  if task.questions[wait_id] then
    grow(task, growth(wait_id, answer))
    call('HDEL', key('questions', task.id), wait_id)
    task.questions[wait_id] = nil
    call('HSET', key('task', task.id), wait_id, answer)
    resolve(task, wait_id)
    applied = applied + 1
  end
end
local marked = false
for _, wait_id in ipairs(args.dismissed or {}) do
  if task.questions[wait_id] then
    task.questions[wait_id].dismissedAt, marked = now, true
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
