-- Gives a task what an earlier one has left. It stays until it expires, so that the same task can
-- ask again.
-- include file
local task = load_locked(args.fence)
if not task then return { refused = 'lock_lost' } end

local name, left = load_left()
if not left or (left.takenBy or task.id) ~= task.id then return {} end
if not left.takenBy then
  left.takenBy = task.id
  call('SET', name, cjson.encode(left), 'KEEPTTL')
  local draft = left.draft and load_file(left.draft)
  if is_left(draft) then
    assign_draft(draft, task)
    save_file(draft)
    set_file_timer(draft)
  end
end
return { state = left.state }
