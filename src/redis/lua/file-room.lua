-- How many more files and bytes an owner's quotas admit.
-- include file
local files = args.limits.files - get_total(key('file-usage'), 'files:' .. args.owner)
local bytes = args.limits.bytes - get_total(key('file-usage'), 'bytes:' .. args.owner)
if args.quota then files = math.min(files, math.floor(room_under(hard_quota(args.quota), args.owner) / FILE_BYTES)) end
return { files = math.max(0, files), bytes = math.max(0, bytes) }
