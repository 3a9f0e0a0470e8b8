-- Checks what a script passes, and blames the script's line.
--
-- A script may replace any global, so each file here takes what it needs as it loads. None uses `table.remove` or
-- another library function that is written in Lua: the guard could raise inside one.
local prelude = ... --[[@as lapps.AppPrelude]]
local app = prelude.app
local error, getinfo, pairs, rawequal, tostring, type = error, debug.getinfo, pairs, rawequal, tostring, type
local concat, sort, sub, huge = table.concat, table.sort, string.sub, math.huge

---What the files of an application's prelude share. Scripts see only `app`.
---@class lapps.AppPrelude
---@field app table
---@field file string
---@field folder string
---@field open_data_folder fun(): string?, string?
---@field locate fun(path: any): string? where a deployment has moved it
---@field codes table<string, table<string, integer>> those of src/codes.rs
---@field calls table<string, function>
---@field native lapps.AppNative
---@field failure lapps.Failures
---@field checks lapps.Checks
---@field values lapps.Values
---@field views lapps.Views
---@field codecs lapps.Codecs
---@field errors lapps.Errors
---@field timers lapps.Timers
---@field jobs lapps.Jobs
---@field answers lapps.Answers
---@field clients lapps.Clients
---@field sql lapps.Sql
---@field background lapps.Background
---@field spawned lapps.SpawnedFunctions
---@field slow lapps.SlowHandlers
---@field loading lapps.Loading
---@field routes lapps.Routes
---@field request lapps.Requests
---@field response lapps.Responses
---@field files lapps.Files
---@field middleware lapps.Middleware
---@field conn lapps.Conns
---@field connect lapps.Connect
---@field plain lapps.Plain
---@field uploads lapps.Uploads
---@field sockets lapps.Sockets
---@field messages lapps.Messages
---@field tasks lapps.Tasks
---@field topics lapps.Topics
---@field feeds lapps.Feeds
---@field users lapps.Users
---@field extensions lapps.Extensions
---@field rpc lapps.Calls
---@field effects lapps.Effects
---@field packing lapps.Packing
---@field turn lapps.Turn
---@field members lapps.Members
---@field alarms lapps.Alarms
---@field store lapps.Stores
---@field room lapps.RoomObjects
---@field kinds lapps.Kinds
---@field handlers lapps.Handlers
---@field requests lapps.RoomRequests
---@field life lapps.RoomLife
---@field callers lapps.Callers

---@class lapps.Span
---@field bytes ffi.cdata*
---@field length integer

---@class lapps.AppEvent
---@field handle integer
---@field slot integer
---@field route integer
---@field code integer
---@field payload lapps.Span
---@field body lapps.Span
---@field ip lapps.Span
---@field params lapps.Span[]

---The functions of src/app/native.rs.
---@class lapps.AppNative
---@field host ffi.cdata*
---@field event lapps.AppEvent
---@field [string] function

---@class lapps.Rule
---@field text string completes "must be"
---@field holds fun(value: any): boolean, string? whether it holds, and what else than its type is wrong with a value

---@class lapps.Checks
local checks = {}

---@param message string
function checks.misuse(message)
  local level = 2
  local frame = getinfo(level, "S")
  while frame and (frame.what == "C" or sub(frame.source, 1, 7) == "=lapps/") do
    level = level + 1
    frame = getinfo(level, "S")
  end
  error(message, level)
end

---For what the host returns. On a hot path put that in locals first, or LuaJIT does not compile what follows the call.
---@generic T
---@param name string the script's call
---@param result T?
---@param reason string?
---@return T
function checks.insist(name, result, reason)
  if result == nil then
    checks.misuse(name .. ": " .. tostring(reason))
  end
  return result
end

---@param value any
---@return string
function checks.show(value)
  local kind = type(value)
  if kind == "string" then
    return #value <= 40 and '"' .. value .. '"' or "a string of " .. #value .. " bytes"
  end
  return (kind == "nil" or kind == "number" or kind == "boolean") and tostring(value) or "a " .. kind
end

---@param what string
---@param value any
---@param rule lapps.Rule
function checks.argument(what, value, rule)
  local holds, flaw = rule.holds(value)
  if not holds then
    local hint = rawequal(value, app) and "; call it with a dot, not a colon" or ""
    checks.misuse(what .. " must be " .. rule.text .. ", not " .. (flaw or checks.show(value)) .. hint)
  end
end

---Returns a copy, so that later changes to the script's table have no effect.
---@param name string the script's call
---@param given any
---@param rules table<string, lapps.Rule>
---@return table
function checks.options(name, given, rules)
  local options = {}
  if given ~= nil then
    checks.argument(name .. ": the options", given, checks.table)
  end
  for key, value in pairs(given or options) do
    if not rules[key] then
      local known = {}
      for option in pairs(rules) do
        known[#known + 1] = option
      end
      sort(known)
      checks.misuse(name .. ": there is no option " .. checks.show(key) .. "; there are " .. concat(known, ", "))
    end
    checks.argument(name .. ": `" .. key .. "`", value, rules[key])
    options[key] = value
  end
  return options
end

---@param text string
---@param holds fun(value: any): boolean, string?
---@return lapps.Rule
function checks.rule(text, holds)
  return { text = text, holds = holds }
end

---@param kind type
---@return lapps.Rule
local function of_type(kind)
  return checks.rule("a " .. kind, function(value)
    return type(value) == kind
  end)
end

checks.boolean, checks.string, checks.table = of_type("boolean"), of_type("string"), of_type("table")
checks.callback, checks.number = of_type("function"), of_type("number")

checks.seconds = checks.rule("a number of seconds, 0 or more", function(value)
  return type(value) == "number" and value >= 0
end)

checks.positive = checks.rule("a number above 0", function(value)
  return type(value) == "number" and value > 0 and value < huge
end)

checks.bytes = checks.rule("a whole number of bytes", function(value)
  return type(value) == "number" and value >= 0 and value <= 2 ^ 53 and value % 1 == 0
end)

checks.kind = checks.rule('"text" or "binary"', function(value)
  return value == nil or value == "text" or value == "binary"
end)

checks.strings = checks.rule("a list of strings", function(value)
  if type(value) ~= "table" then
    return false
  end
  for key, item in pairs(value) do
    if type(key) ~= "number" or key < 1 or key > #value or type(item) ~= "string" then
      return false
    end
  end
  return true
end)

return checks
