-- Takes, renews or gives back a named lease. Returns 'taken', 'renewed' or nothing.
-- include base
local name = key('lease', args.name)
local holder = call('GET', name)
if holder and holder ~= args.holder then return end
if args.lifetime == 0 then
  call('DEL', name)
  return
end
call('SET', name, args.holder, 'PX', args.lifetime)
return holder and 'renewed' or 'taken'
