-- Records that a pool is paused, or no longer is. Returns whether that is a change.
-- The caller then tells the pool's queue: see src/redis/pauses.ts.
--
-- The list is a JSON field of a hash that reconcile.lua reads anyway.
-- include unreported
local paused = cjson.decode(call('HGET', RECONCILER, 'paused') or '{}')
if (paused[args.pool] ~= nil) == args.paused then return false end

paused[args.pool] = args.paused and now or nil
call('HSET', RECONCILER, 'paused', cjson.encode(paused))
report_later(args.paused and 'paused' or 'resumed', { pool = args.pool, by = args.by })
-- So that it can be resumed after its processes have gone.
call('SADD', key('pools'), args.pool)
return true
