-- Keeps a task's sealed state, and a draft of its own, for a later task of the same owner.
-- include file
local task = load_locked(args.fence)
if not task then return { refused = 'lock_lost' } end

local name, before = load_left()
-- No two sealings are alike, so this very call has been sent again. The state may be taken by now.
if before and before.state == args.state then return { left = true } end

local function keep_until(file, time)
  file.keepUntil = time
  save_file(file)
  set_file_timer(file)
end

-- No one can take the draft of a state that is replaced, so it must not hold on to the quota.
local replaced = before and not before.takenBy and before.draft and load_file(before.draft)
if is_left(replaced) and replaced.id ~= args.draft then keep_until(replaced, nil) end

local left, expiry = { state = args.state }, now + task.retention
local draft = args.draft and load_file(args.draft)
if draft and not draft.blob and made_by_caller(draft) then
  left.draft = draft.id
  keep_until(draft, expiry)
end
call('SET', name, cjson.encode(left), 'PX', task.retention)
return { left = true }
