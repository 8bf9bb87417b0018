-- Notes that these jobs have been seen in their queues, so that their timers can rest.
-- include caps
local passes_left, paused = 100, nil

-- A tool's cap spans pools. A task that it has woken in a paused one cannot use the room, and so
-- passes it on. If the passes run out, the task that then has it is confirmed later.
local function pass_over_paused(task)
  while passes_left > 0 and task and task.wokenBy == tool_cap(task.pool, task.tool) do
    paused = paused or cjson.decode(call('HGET', RECONCILER, 'paused') or '{}')
    if not paused[task.pool] then return end
    local woken = pass_wake_on(task)
    save(task, true)
    task, passes_left = woken, passes_left - 1
  end
end

for _, job in ipairs(args.jobs) do
  local task = load(job.taskId)
  if task and task.state == 'queued' and task.generation == job.generation then
    if job.repair then count('repairs', job.repair) end
    if not task.enqueued then
      task.enqueued = true
      call('ZADD', key('overdue', task.pool), task.turn, task.id)
      save(task)
    end
    pass_over_paused(task)
  end
end
