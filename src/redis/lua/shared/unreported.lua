-- Lines for the audit log, from a caller that may be a command, whose output no one keeps. They wait
-- in a hash that reconcile.lua reads anyway, and the process that makes the next pass logs them.
-- include base

local function report_later(kind, fields)
  local unreported = cjson.decode(call('HGET', RECONCILER, 'unreported') or '[]')
  fields.kind = kind
  table.insert(unreported, fields)
  call('HSET', RECONCILER, 'unreported', cjson.encode(unreported))
end
