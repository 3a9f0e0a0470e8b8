-- Copies plain values out of this state: booleans, numbers, strings, `app.null`, 64-bit integers and tables of them.
local prelude = ... --[[@as lapps.AppPrelude]]
local values, null, buffer = prelude.values, prelude.codecs.null, require("string.buffer")
local Array, digits_of, encode, decode = values.Array, values.digits_of, buffer.encode, buffer.decode
local getmetatable, next, setmetatable, tostring, type = getmetatable, next, setmetatable, tostring, type

---@class lapps.Plain
local plain = {}

---@param value any
---@return boolean
local function is_plain(value)
  local kind = type(value)
  if kind == "table" then
    return (getmetatable(value) or Array) == Array
  end
  return kind == "string" or kind == "number" or kind == "boolean" or value == null or digits_of(value) ~= nil
end

local LEVELS_MAX, NAMED_LEVELS_MAX = 100, 6

---@param source table
---@param level integer
---@param seen table<table, true>?
---@return string? fault
---@return string? path from the source
local function find_fault(source, level, seen)
  if level > LEVELS_MAX then
    return not seen and "is over 100 levels deep, or contains itself" or nil, ""
  end
  for key, value in next, source do
    local fault, path
    if not is_plain(key) then
      return "has a key that is not plain data", ""
    elseif not is_plain(value) then
      fault = type(value) == "table" and "has a metatable, so it is" or "is a " .. type(value) .. ", which is"
      fault, path = fault .. " not plain data", ""
    elseif type(value) == "table" and not (seen and seen[value]) then
      if seen then
        seen[value] = true
      end
      fault, path = find_fault(value, level + 1, seen)
    end
    if fault then
      local step = type(key) == "string" and "." .. key or "[" .. tostring(key) .. "]"
      return fault, level < NAMED_LEVELS_MAX and step .. path or step
    end
  end
end

---Says which part of a table is not plain, and why.
---@param root table
---@param name string the root's
---@param is_graph boolean whether it may contain itself
---@return string?
function plain.explain(root, name, is_graph)
  local fault, path = find_fault(root, 1, is_graph and {} or nil)
  if not is_plain(root) then
    fault, path = "has a metatable, so it is not plain data", ""
  end
  return fault and "`" .. name .. path .. "` " .. fault
end

---Tables may contain themselves and each other, to any depth: each becomes a flat list, and is named by its number.
---@param root table
---@return string bytes
---@return string? key of a value that is not plain, and was left out
function plain.pack(root)
  local tables, numbers, lists, left_out = { root }, { [root] = 1 }, {}, nil
  local function flatten(value)
    if type(value) ~= "table" then
      return value
    elseif not numbers[value] then
      tables[#tables + 1], numbers[value] = value, #tables + 1
    end
    return { numbers[value] }
  end
  while #lists < #tables do
    local source = tables[#lists + 1]
    local list, length = { getmetatable(source) == Array }, 1 ---@type any[], integer
    for key, value in next, source do
      if is_plain(key) and is_plain(value) then
        list[length + 1], list[length + 2], length = flatten(key), flatten(value), length + 2
      else
        left_out = (type(key) == "string" or type(key) == "number") and tostring(key) or "a " .. type(key)
      end
    end
    lists[#lists + 1] = list
  end
  return encode(lists), left_out
end

---@param bytes string
---@return table
function plain.unpack(bytes)
  local lists, tables = decode(bytes) --[[@as table[] ]], {}
  for number = 1, #lists do
    tables[number] = setmetatable({}, lists[number][1] and Array or nil)
  end
  local function restore(value)
    return type(value) == "table" and tables[value[1]] or value
  end
  for number = 1, #lists do
    local list = lists[number]
    for i = 2, #list, 2 do
      tables[number][restore(list[i])] = restore(list[i + 1])
    end
  end
  return tables[1]
end

return plain
