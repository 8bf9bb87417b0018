-- Records a draft, of a task or of an upload to come, within the owner's quotas.
-- include file
local task = args.fence and load_locked(args.fence)
if args.fence and not task then return { refused = 'lock_lost' } end

local file = read_file(args.file)
if file and not task then return reservation_of(file) end
if file and not lifetime(file) then
  forget_file(file, now)
elseif file then
  -- The task begins its draft again, or the reply to this very call was lost.
  if file.blob or not made_by_caller(file) then return { refused = 'in_use' } end
  local refusal = reserve(file, args.bytes, args.bytes)
  if refusal then return refusal end
  use_bytes(file, args.bytes)
  assign_draft(file, task)
  save_file(file)
  set_file_timer(file)
  return reservation_of(file)
end

-- Only a sweep that has taken the id's earlier bytes puts it this far ahead. It would remove the
-- new ones too, so the caller waits for it.
local trash_at = args.chosen and tonumber(call('ZSCORE', key('file-trash'), args.file))
if trash_at and trash_at > now + FILE_RECHECK then return { sweeping = true } end

if get_total(key('file-usage'), 'files:' .. args.owner) >= args.limits.files then
  return { refused = 'quota_files', limit = args.limits.files }
end
if over_hard_quota(args.owner, FILE_BYTES, args.quota) then return { refused = 'quota_redis' } end
file = { format = FILE_FORMAT, id = args.file, owner = args.owner, bytes = 0 }
local refusal = reserve(file, args.bytes, args.bytes)
if refusal then return refusal end
add_total(key('file-usage'), 'files:' .. args.owner, 1)
if trash_at then call('ZREM', key('file-trash'), args.file) end

if args.fence then
  assign_draft(file, task)
else
  file.upload, file.retention, file.keepUntil = args.upload, args.retention, now + args.retention
  file.progress = { offset = 0 }
  use_file_key(file, args.keyId)
end
save_file(file)
set_file_timer(file)
return reservation_of(file)
