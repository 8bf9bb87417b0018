-- Says until when a file or a draft is kept at least.
-- include file
local file, refusal = load_for_caller()
if not file then return refusal end
return { keptUntil = (lifetime(file)) }
