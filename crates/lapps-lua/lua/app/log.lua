-- `app.log`.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls = prelude.calls
local concat, getmetatable, select, tostring, type = table.concat, getmetatable, select, tostring, type

local log = {}

---@param value any
---@return string
local function show(value)
  local metatable = getmetatable(value)
  local is_data = type(value) == "table" and not (type(metatable) == "table" and metatable.__tostring)
  return is_data and calls.encode_json(value) or tostring(value)
end

for name, code in pairs(prelude.codes.Level) do
  local level = name:lower()
  log[level] = function(...)
    local words = { ... }
    if words[1] == log then
      prelude.checks.misuse("call it with a dot, as in app.log." .. level .. "(...)")
    end
    for i = 1, select("#", ...) do
      words[i] = show(words[i])
    end
    calls.log(code, concat(words, " "))
  end
end

prelude.app.log = log
