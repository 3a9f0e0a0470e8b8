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
