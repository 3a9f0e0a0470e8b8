-- `app.log`.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls = prelude.calls
local concat, getmetatable, select, tostring, type = table.concat, getmetatable, select, tostring, type
local remove, sub = table.remove, string.sub

local log = {}

---@param value any
---@return string
---@return boolean has_names
local function show(value)
  local metatable = getmetatable(value)
  local is_data = type(value) == "table" and not (type(metatable) == "table" and metatable.__tostring)
  local json = is_data and calls.encode_json(value)
  return json or tostring(value), json and sub(json, 1, 2) == '{"' or false
end

for name, code in pairs(prelude.codes.Level) do
  local level = name:lower()
  log[level] = function(...)
    local words = { ... }
    if words[1] == log then
      prelude.checks.misuse("call it with a dot, as in app.log." .. level .. "(...)")
    end
    local objects, place = 0, 0
    for i = 1, select("#", ...) do
      local word, has_names = show(words[i])
      words[i] = word
      if has_names then
        objects, place = objects + 1, i
      end
    end
    local text = concat(words, " ")
    -- The fields of two tables could clash.
    local fields = objects == 1 and remove(words, place) or nil
    calls.log(code, text, fields, fields and concat(words, " "))
  end
end

prelude.app.log = log
