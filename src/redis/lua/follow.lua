-- Makes a 2025 session a follower of a live task. With `hosted`, also notes the task that the
-- session's client has made of its own to answer one of the questions.
-- include record
local MAX_FOLLOWERS = 8

local task = load_owned(args.taskId, args.owner)
if not task or task.outcome then return end

task.sessions = task.sessions or {}
task.sessions[args.session] = now
local followers, oldest = 0, args.session
for session, since in pairs(task.sessions) do
  followers = followers + 1
  if since < task.sessions[oldest] then oldest = session end
end
if followers > MAX_FOLLOWERS then
  task.sessions[oldest] = nil
  call('ZREM', key('feed', oldest), task.id)
end

local question = args.hosted and task.questions and task.questions[args.hosted.waitId]
if question then
  question.hosted = question.hosted or {}
  question.hosted[args.session] = args.hosted.sealed
  use_key(task, args.keyId)
end
changed(task, 'quiet')
save(task, true)
