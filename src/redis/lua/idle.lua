-- Notes that a running tool has waited for `waited` milliseconds without a slot or, without that, that
-- it goes on. Such time is left out of its usage.
-- include record
local task = load_locked(args.fence)
if not task or task.outcome then return end

local lock = task.lock
if args.waited then
  lock.idleSince = lock.idleSince or now - args.waited
elseif lock.idleSince then
  lock.idle, lock.idleSince = (lock.idle or 0) + now - lock.idleSince, nil
end
save(task)
