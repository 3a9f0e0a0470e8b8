-- `app.room`.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks = prelude.calls, prelude.checks
local getmetatable, next, pairs, setmetatable, type, find = getmetatable, next, pairs, setmetatable, type, string.find

local USUAL_TICK_RATE, USUAL_IDLE = 20, 60

-- Longer times would not fit a timer.
local SECONDS_MAX = 365 * 86400

local NAME = checks.rule("1 to 64 letters, digits, _ or -", function(value)
  return type(value) == "string" and #value <= 64 and find(value, "^[%w_-]+$") ~= nil
end)

local SECONDS = checks.rule("a number of seconds, from 0 to a year", function(value)
  return checks.seconds.holds(value) and value <= SECONDS_MAX
end)

local FUNCTIONS = checks.rule("a table of functions by name", function(value)
  if type(value) ~= "table" then
    return false
  end
  for name, each in pairs(value) do
    if type(name) ~= "string" or type(each) ~= "function" then
      return false
    end
  end
  return true
end)

local OPTIONS = {
  durable = checks.rule("true, false, or a number of seconds above 0", function(value)
    return type(value) == "boolean" or SECONDS.holds(value) and value > 0
  end),
  tick_rate = checks.rule("a number from 0.001 to 1000", function(value)
    return type(value) == "number" and value >= 0.001 and value <= 1000
  end),
  grace = SECONDS,
  idle = SECONDS,
  methods = FUNCTIONS,
  calls = FUNCTIONS,
  alarms = FUNCTIONS,
}
for _, name in ipairs({ "start", "stop", "allow", "join", "leave", "message", "tick" }) do
  OPTIONS[name] = checks.callback
end

---The script's options, with their defaults.
---@class lapps.Kind
---@field name string
---@field durable boolean|number
---@field grace number
---@field methods table<string, function>
---@field calls table<string, function>
---@field alarms table<string, function>
---@field start function?
---@field stop function?
---@field allow function?
---@field join function?
---@field leave function?
---@field message function?
---@field tick function?

---@class lapps.Kinds
local kinds = {}

kinds.by_name = {} ---@type table<string, lapps.Kind>

---What `app.room` gives.
kinds.Face = {}
kinds.Face.__index = kinds.Face

---@return boolean
function kinds.are_declared()
  return next(kinds.by_name) ~= nil
end

---@param face any
---@return lapps.Kind?
function kinds.of(face)
  return getmetatable(face) == kinds.Face and face._kind or nil
end

---@param functions table<string, function>?
---@return table<string, function>
local function copy(functions)
  local own = {}
  for name, each in pairs(functions or own) do
    own[name] = each
  end
  return own
end

---@param name any
---@param options any
---@return table
function prelude.app.room(name, options)
  checks.argument("app.room: the name", name, NAME)
  local kind = checks.options("app.room", options, OPTIONS)
  if not prelude.background.is_loading then
    checks.misuse("app.room works only while the application loads; for one room of a kind, use Kind:get(id)")
  elseif kinds.by_name[name] then
    checks.misuse("app.room: there is already a kind of room " .. checks.show(name))
  elseif kind.tick_rate and not kind.tick then
    checks.misuse("app.room: `tick_rate` needs a function `tick`")
  end
  kind.name, kind.durable, kind.grace = name, kind.durable or false, kind.grace or 0
  kind.methods, kind.calls, kind.alarms = copy(kind.methods), copy(kind.calls), copy(kind.alarms)
  local tick_seconds = kind.tick and 1 / (kind.tick_rate or USUAL_TICK_RATE)
  checks.insist("app.room", calls.declare_room(name, kind.durable, tick_seconds, kind.idle or USUAL_IDLE))
  kinds.by_name[name] = kind
  return setmetatable({ _kind = kind }, kinds.Face)
end

return kinds
