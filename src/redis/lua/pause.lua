-- Records that a pool is paused, or no longer is. Returns whether that is a change.
-- The caller then tells the pool's queue: see src/redis/pauses.ts.
--
-- Both lists are JSON fields of a hash that reconcile.lua reads anyway.
-- include base
local stored = call('HMGET', RECONCILER, 'paused', 'unreported')
local paused, unreported = cjson.decode(stored[1] or '{}'), cjson.decode(stored[2] or '[]')
if (paused[args.pool] ~= nil) == args.paused then return false end

paused[args.pool] = args.paused and now or nil
-- The caller may be a command, whose output no one keeps. The next reconciler logs it.
table.insert(unreported, { kind = args.paused and 'paused' or 'resumed', pool = args.pool, by = args.by })
call('HSET', RECONCILER, 'paused', cjson.encode(paused), 'unreported', cjson.encode(unreported))
-- So that it can be resumed after its processes have gone.
call('SADD', key('pools'), args.pool)
return true
