-- What the clients of other servers share.
local prelude = ... --[[@as lapps.AppPrelude]]
local checks, jobs, null, Array = prelude.checks, prelude.jobs, prelude.codecs.null, prelude.values.Array
local select, setmetatable, type = select, setmetatable, type
local calls, ffi = prelude.calls, require("ffi")
local gc, Token = ffi.gc, ffi.typeof("char[1]")

---@class lapps.Clients
local clients = {}

clients.COUNT = checks.rule("a whole number above 0", function(value)
  return checks.bytes.holds(value) and value > 0
end)

clients.POOL_SIZE = checks.rule("a whole number from 1 to 10000", function(value)
  return clients.COUNT.holds(value) and value <= 10000
end)

---Unlike `checks.argument`, it does not show the value, which may hold a password.
---@param what string
---@param value any
function clients.check_secret(what, value)
  if type(value) ~= "string" then
    checks.misuse(what .. " must be a string, not " .. (value == nil and "nil" or "a " .. type(value)))
  end
end

---Comes before any work starts, so that a call that raises has had no effect.
---@param name string the script's call
function clients.check_wait(name)
  if not jobs.can_wait() then
    checks.misuse(name .. " cannot wait inside a callback of a C function, such as that of table.sort or string.gsub")
  end
end

---@param ... any
---@return any[] arguments with null for nil
function clients.pack(...)
  local arguments = { ... }
  for i = 1, select("#", ...) do
    if arguments[i] == nil then
      arguments[i] = null
    end
  end
  return setmetatable(arguments, Array)
end

---Something that the host keeps open, such as a socket. It does not lead to the script's object, so that can be
---collected.
---@class lapps.Held: lapps.Part
---@field number integer? until it is released
---@field reason string? why it was
---@field owner lapps.Owner?

---@param held lapps.Held
---@param reason string?
---@return boolean was_open
function clients.release(held, reason)
  local number = held.number
  if not number then
    return false
  end
  held.number, held.reason = nil, reason
  if held.owner then
    held.owner[held] = nil
  end
  return calls.release(number)
end

---@param held lapps.Held
local function stop(held)
  clients.release(held, "closed")
end

---It ends with the running task.
---@param number integer
---@return lapps.Held
function clients.hold(number)
  local held = { number = number, owner = jobs.owner, stop = stop }
  if held.owner then
    held.owner[held] = true
  end
  return held
end

---@param held lapps.Held
---@return ffi.cdata* token whose collection releases it
function clients.guard(held)
  return gc(Token(), function()
    stop(held)
  end)
end

return clients
