-- Says whether the caller still holds its task's lock.
-- include record
return load_locked(args.fence) and { held = true } or { refused = 'lock_lost' }
