-- Records how far a running task has come.
-- include children
local task = load_locked(args.fence)
if not task then return 'lock_lost' end
if task.outcome then return task.outcome end

local progress = args.progress
set_progress(task, progress)
for _, report in ipairs(args.transferred or {}) do note_transferred(task, report) end
use_key(task, args.keyId)
if progress.ofChildren then
  task.goal = { done = progress.done, total = progress.total, bytes = progress.bytes, message = progress.message }
  if task.children then show_progress(task, true) end
end
if progress.unit == 'bytes' or progress.bytes or args.transferred then report_share(task) end
changed(task)
save(task)
