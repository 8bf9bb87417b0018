-- Forgets a file. The caller removes the bytes; if it dies first, the sweep does.
-- include file
local file, refusal = load_for_caller()
if not file then return refusal end

local anothers_draft = file.task and not file.blob and not is_left(file) and not made_by_caller(file)
if anothers_draft then return { refused = 'not_found' } end
if reader_of(file, args.fence and args.fence.taskId) then return { refused = 'in_use' } end
forget_file(file, now + FILE_RECHECK)
return { removed = true }
