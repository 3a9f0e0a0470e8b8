-- Has each file of code checked for its encoding as it is loaded. Later files take these functions for Lua's own.
local prelude = ... --[[@as lapps.Prelude]]
local check_encoding = prelude.check_encoding

for _, name in ipairs({ "dofile", "loadfile" }) do
  local original = _G[name]
  rawset(_G, name, function(...)
    check_encoding((...))
    return original(...) -- A tail call, so that errors name the script's line.
  end)
end
