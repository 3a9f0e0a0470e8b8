-- The `data` of a route with `receive = "view"`: a message's bytes, where the server has them.
--
-- A view is only the serial number of its message, so a kept one can never lead to other bytes. The server's bytes
-- are good until the next event. So they are copied before the handler waits, or gets a pointer that it could keep.
local prelude = ... --[[@as lapps.AppPrelude]]
local checks, event, ffi = prelude.checks, prelude.native.event, require("ffi")
local cast, istype, to_string, bytes_type = ffi.cast, ffi.istype, ffi.string, ffi.typeof("const uint8_t *")
local byte, sub, tostring, type = string.byte, string.sub, tostring, type
local floor, max, min = math.floor, math.max, math.min

local NONE = 0

local INDEX = checks.rule("a whole number", function(value)
  return type(value) == "number" and floor(value) == value
end)

---@class lapps.Views
---@field live integer the serial number of the view whose bytes are the last event's
local views = { live = NONE, last = NONE }

-- Those of the views that are no longer live, until their handlers return.
local copies = {} ---@type table<integer, string>

local methods, View = {}, ffi.typeof("struct { const double serial; }")

---@param value any
---@return boolean
function views.is_view(value)
  return type(value) == "cdata" and istype(View, value)
end

---@param view any
---@return string? copy or nil, if the view is live
local function copy_of(view)
  if not views.is_view(view) then
    checks.misuse("call it with a colon, as in data:sub(1, 4)")
  end
  local serial = view.serial
  if serial == views.live then
    return nil
  end
  return copies[serial] or checks.misuse("this message's handler has returned; to keep a message, use tostring(data)")
end

---For the last event.
---@return ffi.cdata* view
---@return integer serial for `views.release`
function views.take()
  local serial = views.last + 1
  views.last, views.live = serial, serial
  return View(serial), serial
end

---@param serial integer
function views.release(serial)
  if views.live == serial then
    views.live = NONE
  else
    copies[serial] = nil
  end
end

function views.copy_live()
  local serial = views.live
  if serial ~= NONE then
    copies[serial] = to_string(event.payload.bytes, event.payload.length)
    views.live = NONE
  end
end

---For a call through the FFI.
---@param view ffi.cdata*
---@return (ffi.cdata*|string) bytes
---@return integer length
function views.span(view)
  local copy = copy_of(view)
  if copy then
    return copy, #copy
  end
  return event.payload.bytes, event.payload.length
end

---For a call that takes a string, or true for the payload of the last event.
---@param view ffi.cdata*
---@return string|true
function views.argument(view)
  return copy_of(view) or true
end

---@param index any
---@param last any
---@return integer? ...
function methods:byte(index, last)
  local copy, length = copy_of(self), event.payload.length
  index = index or 1
  if last then
    return byte(methods.sub(self, index, last), 1, -1)
  end
  checks.argument("data:byte: the index", index, INDEX)
  index = index < 0 and index + (copy and #copy or length) + 1 or index
  if index < 1 or index > (copy and #copy or length) then
    return nil
  end
  return copy and byte(copy, index) or cast(bytes_type, event.payload.bytes)[index - 1]
end

---@param first any
---@param last any
---@return string
function methods:sub(first, last)
  local copy = copy_of(self)
  local length = copy and #copy or event.payload.length
  last = last or -1
  checks.argument("data:sub: the start", first, INDEX)
  checks.argument("data:sub: the end", last, INDEX)
  first = max(first < 0 and first + length + 1 or first, 1)
  last = min(last < 0 and last + length + 1 or last, length)
  if first > last then
    return ""
  end
  return copy and sub(copy, first, last) or to_string(event.payload.bytes + (first - 1), last - first + 1)
end

---@return ffi.cdata*
function methods:pointer()
  if not copy_of(self) then
    views.copy_live()
  end
  return (cast(bytes_type, copy_of(self)))
end

---@param value any
---@return string|number
local function to_part(value)
  if views.is_view(value) then
    return tostring(value)
  elseif type(value) ~= "string" and type(value) ~= "number" then
    checks.misuse("attempt to concatenate a view and " .. checks.show(value))
  end
  return value
end

setmetatable(methods, {
  __index = function(_, name)
    checks.misuse("a view has no " .. checks.show(name) .. "; for the functions of a string, use tostring(data)")
  end,
})

ffi.metatype(View, {
  __index = methods,
  __len = function(view)
    local _, length = views.span(view)
    return length
  end,
  __tostring = function(view)
    return copy_of(view) or to_string(event.payload.bytes, event.payload.length)
  end,
  __concat = function(left, right)
    return to_part(left) .. to_part(right)
  end,
})

return views
