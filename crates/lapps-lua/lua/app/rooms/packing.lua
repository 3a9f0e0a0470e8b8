-- Values as bytes, on their way to a room and into its store. docs/reference/room-formats.md has what is stored.
local prelude = ... --[[@as lapps.AppPrelude]]
local plain, views, buffer = prelude.plain, prelude.views, require("string.buffer")
local next, pcall, select, tostring, type, gsub, sub = next, pcall, select, tostring, type, string.gsub, string.sub

-- The first byte of a state. A tree is quick, and a graph keeps tables that are in it twice as one.
local TREE, GRAPH = "t", "g"

-- A larger buffer is not kept.
local KEPT_BYTES_MAX = 256 * 1024

local OPTIONS = { metatable = { prelude.values.Array } }
local output, input = buffer.new(0, OPTIONS), buffer.new(0, OPTIONS)

---@class lapps.Packing
local packing = {}

---@param count integer
---@param value any
---@param ... any
---@return nil
local function append(count, value, ...)
  if count > 0 then
    output:encode(views.is_view(value) and tostring(value) or value)
    return append(count - 1, ...)
  end
end

---@param ok boolean
---@param reason any
---@return string? bytes
---@return string? reason
local function take_output(ok, reason)
  local bytes = ok and output:tostring() or nil
  if #output > KEPT_BYTES_MAX then
    output:free()
  end
  if bytes then
    return bytes
  end
  return nil, "it is not plain data (" .. gsub(tostring(reason), "^lapps/[^ ]* ", "") .. ")"
end

---@param ... any
---@return string? bytes
---@return string? reason
function packing.pack(...)
  output:reset()
  return take_output(pcall(append, select("#", ...), ...))
end

---@return any first
---@return any ...
local function take_input()
  if #input > 0 then
    return input:decode(), take_input()
  end
end

---@param bytes string
---@return any ...
function packing.unpack(bytes)
  input:set(bytes)
  return take_input()
end

---An empty state has no bytes, so that a room without anything can be deleted.
---@param state any
---@return string? bytes
---@return string? reason
function packing.tree(state)
  if type(state) == "table" and next(state) == nil then
    return ""
  end
  output:reset():put(TREE)
  return take_output(pcall(output.encode, output, state))
end

---@param state any
---@return string bytes
---@return string? key of a value that is not plain, and was left out
function packing.graph(state)
  if type(state) == "table" and next(state) == nil then
    return ""
  end
  local bytes, left_out = plain.pack({ state = state })
  return GRAPH .. bytes, left_out
end

---@param bytes string from `packing.tree` or `packing.graph`
---@return any
function packing.restore(bytes)
  if bytes == "" then
    return {}
  elseif sub(bytes, 1, 1) == GRAPH then
    return plain.unpack(sub(bytes, 2)).state or {}
  end
  return (input:set(bytes):skip(1):decode())
end

return packing
