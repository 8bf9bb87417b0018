-- Admits a task and writes its record. This is the commit point: the job follows, and if it
-- never does, the task's timer brings the reconciler.
-- include moves
-- include retry
-- include schedule
local task = args.task

-- A cluster's client sends a command again if its connection closes before the reply.
local written = load(task.id)
if written then return { task = written } end

if args.idempotency then
  args.idempotency.key = in_project(task.pool, args.idempotency.key)
  local earlier = call('GET', key('idempotency', args.idempotency.key))
  local first, problem
  if earlier then first, problem = load(earlier) end
  if problem == 'unreadable' then return { unreadable = earlier } end
  if first then
    -- One fingerprint for each secret, since the first call may have come before a rotation.
    for _, fingerprint in ipairs(args.idempotency.fingerprints) do
      if fingerprint == first.idempotency.fingerprint then return { task = first, repeated = true } end
    end
    return { refused = 'idempotency_conflict' }
  end
end

local retried, reply
if task.retryOf then retried, reply = load_retried(task) end
if reply then return reply end

local schedule = args.firing and load_at_version(args.firing)
if args.firing and (not schedule or is_running(schedule)) then return { refused = 'run_not_due' } end

if args.full then return { refused = 'redis_memory' } end
if get_total(key('live'), 'owner:' .. task.owner) >= args.maxTasksPerOwner then
  return { refused = 'max_tasks_per_owner' }
end
if get_total(key('live'), 'all') >= args.maxTasks then return { refused = 'max_tasks' } end
if over_quota(task.owner, TASK_BYTES + #args.payload, args.quota) then
  return { refused = 'max_redis_bytes_per_owner' }
end

if args.startAt and args.startAt > now then task.startAt = args.startAt end
task.deadline = (task.startAt or now) + args.timeout
task.sessions = args.session and { [args.session] = now }
if args.idempotency then
  task.idempotency = { key = args.idempotency.key, fingerprint = args.idempotency.fingerprints[1] }
  call('SET', key('idempotency', args.idempotency.key), task.id)
end
if retried then take_over(retried, task) end
if schedule then
  task.schedule, schedule.taskId = schedule.id, task.id
  call('SET', key('schedule-run', schedule.id), task.id)
  args.firing.run.taskId, args.firing.run.outcome = task.id, 'working'
  add_run(schedule, args.firing)
end
return nil, { 'record', create_task(task, args.payload, args.keyId) }
