-- Returns the mark that ends this deployment's file ids. The first to be offered stands.
-- include base
local mark = call('HGET', key('upkeep'), 'storeMark')
if not mark then call('HSET', key('upkeep'), 'storeMark', args.mark) end
return mark or args.mark
