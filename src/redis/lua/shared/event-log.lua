-- Reading an owner's log of events, for polls, streams and webhooks alike.
--
-- A cursor is `<ms>-<seq>-<seen>`. The first two are the id of the stream from which to read on.
-- A subscription that names a task also gets the event that the task's record shows, which may be
-- older than the subscription. `seen` is the ordinal of the last event of that task that it has had.
-- include events
-- include record

-- A read looks at no more entries than this.
local SCAN_PAGE = 200
-- A cursor at the end of the log stays this far behind the clock, which may step back in a failover.
local CLOCK_MARGIN = 60000

local function parse_cursor(text)
  local ms, seq, seen = string.match(text, '^(%d+)-(%d+)-?(%d*)$')
  return { ms = tonumber(ms), seq = tonumber(seq), seen = tonumber(seen) or 0 }
end

local function stream_id(cursor)
  return string.format('%d-%d', cursor.ms, cursor.seq)
end

local function cursor_text(cursor)
  return string.format('%s-%d', stream_id(cursor), cursor.seen)
end

local function is_before(a, b)
  return a.ms < b.ms or (a.ms == b.ms and a.seq < b.seq)
end

local function skip_to(cursor, place)
  if is_before(cursor, place) then cursor.ms, cursor.seq = place.ms, place.seq end
end

local function place_after(entry)
  local place = parse_cursor(entry[1])
  place.seq = place.seq + 1
  return place
end

-- It moves on with the clock too, so that a quiet subscription does not look older than the log.
local function skip_to_end(filter, cursor)
  local last = call('XREVRANGE', event_log(filter.owner), '+', '-', 'COUNT', 1)[1]
  if last then skip_to(cursor, place_after(last)) end
  skip_to(cursor, { ms = now - CLOCK_MARGIN, seq = 0 })
end

-- A filter without a name is for the whole log.
local function is_wanted(filter, cursor, event)
  if not filter.name then return true end
  if event_name(event.outcome) ~= filter.name or event.tool ~= (filter.tool or event.tool) then return false end
  return not filter.taskId or (event.taskId == filter.taskId and event.ordinal > cursor.seen)
end

-- The event that the named task's record shows, if the subscription has not had it.
local function event_of_record(filter, cursor)
  local task = filter.taskId and load_owned(filter.taskId, filter.owner)
  if not task or task.parent or not (task.outcome or task.questions) then return end
  local ordinal, time = task.outcome and 1 or task.asked, task.endedAt or task.updatedAt
  local event = { taskId = task.id, tool = task.tool, outcome = task.outcome, ordinal = ordinal, time = time }
  if is_wanted(filter, cursor, event) then return event end
end

-- Why a subscription cannot begin, if it cannot.
local function problem_with(filter)
  if not filter.taskId then return end
  local task, problem = load_owned(filter.taskId, filter.owner)
  return problem or (task.parent and 'child') or (task.tool ~= (filter.tool or task.tool) and 'other_tool') or nil
end

-- The cursor from which a subscription can be served, and whether that skips events. Without
-- `text`, it is the end of the log.
local function seek(filter, text, max_age)
  local log, cursor = event_log(filter.owner), parse_cursor(text or '0-0')
  if not text then
    skip_to_end(filter, cursor)
    return cursor, false
  end

  local truncated = false
  local first = call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
  local start = first and parse_cursor(first[1])
  -- What came before the first entry may have been trimmed, or have expired with an earlier log.
  if not start or is_before(cursor, start) then
    truncated = cursor.ms < now - EVENT_RETENTION or call('XLEN', log) >= MAX_EVENTS
    if start then skip_to(cursor, start) else skip_to_end(filter, cursor) end
  end

  if max_age and max_age < now then
    local floor = { ms = now - max_age, seq = 0 }
    local following = call('XRANGE', log, stream_id(cursor), '+', 'COUNT', 1)[1]
    if following and is_before(parse_cursor(following[1]), floor) then
      truncated = true
      skip_to(cursor, floor)
    end
    local event = event_of_record(filter, cursor)
    if event and event.time < floor.ms then truncated, cursor.seen = true, event.ordinal end
  end
  return cursor, truncated
end

-- Up to `limit` events, each with the cursors before and after it, and whether there may be more.
-- It moves `cursor` past all that it has looked at.
local function read_events(filter, cursor, limit)
  local found = {}
  local function take(event, place)
    local before = cursor_text(cursor)
    skip_to(cursor, place)
    if filter.taskId then cursor.seen = event.ordinal end
    found[#found + 1] = { event = event, before = before, after = cursor_text(cursor) }
  end

  local entries = call('XRANGE', event_log(filter.owner), stream_id(cursor), '+', 'COUNT', SCAN_PAGE)
  for _, entry in ipairs(entries) do
    local place, fields = place_after(entry), entry[2]
    local outcome = fields[6] ~= '' and fields[6] or nil
    local event = { taskId = fields[2], tool = fields[4], outcome = outcome, ordinal = tonumber(fields[8]), time = place.ms }
    if not is_wanted(filter, cursor, event) then
      skip_to(cursor, place)
    elseif #found < limit then
      take(event, place)
    else
      return found, true
    end
  end
  if #entries == SCAN_PAGE then return found, true end

  skip_to_end(filter, cursor)
  local event = event_of_record(filter, cursor)
  if event and #found == limit then return found, true end
  if event then take(event, cursor) end
  return found, false
end
