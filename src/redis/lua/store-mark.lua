-- Returns the mark that ends this deployment's file ids. The first to be offered stands.
-- include base
local mark = call('HGET', RECONCILER, 'storeMark')
if not mark then call('HSET', RECONCILER, 'storeMark', args.mark) end
return mark or args.mark
