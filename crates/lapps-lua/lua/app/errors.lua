-- What becomes of a handler that fails, and `app.fail`.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, of_stack = prelude.app, prelude.calls, prelude.checks, prelude.failure.of_stack
local error, getinfo, getmetatable, setmetatable = error, debug.getinfo, getmetatable, setmetatable
local pcall, tostring, type, gsub, sub = pcall, tostring, type, string.gsub, string.sub

local STATUS = checks.rule("a whole number from 400 to 599", function(value)
  return type(value) == "number" and value >= 400 and value <= 599 and value % 1 == 0
end)

---An error that the client may see.
---@class lapps.Refusal
---@field code integer
---@field message string
---@field data any
local Refusal = {}

---@return string
function Refusal:__tostring()
  return self.code .. " " .. self.message
end

---@class lapps.Errors
local errors = {}

-- Ends a handler whose client has gone. It is nobody's fault, and is not logged.
errors.GONE = setmetatable({}, { __tostring = function() return "the client has gone" end })

---Those that `app.fail` was given. They are no part of the error that the client reads.
errors.headers = setmetatable({}, { __mode = "k" }) ---@type table<lapps.Refusal, table>

---@param status any
---@param message any
---@param data any
---@param headers any
function app.fail(status, message, data, headers)
  checks.argument("app.fail: the status", status, STATUS)
  if message ~= nil then
    checks.argument("app.fail: the message", message, checks.string)
  end
  local refusal = { code = status, message = message or calls.reason_phrase(status), data = data }
  checks.insist("app.fail", calls.encode_json(refusal))
  if headers ~= nil then
    local fault = prelude.response.check_headers(headers)
    errors.headers[refusal] = checks.insist("app.fail", not fault and headers or nil, fault)
  end
  error(setmetatable(refusal, Refusal))
end

---As `app.fail`, with a code of the RPC protocol.
---@param code integer
---@param message string
---@param data any
---@param headers table?
function errors.refuse(code, message, data, headers)
  local refusal = setmetatable({ code = code, message = message, data = data }, Refusal)
  errors.headers[refusal] = headers
  error(refusal)
end

---@param problem any
---@return boolean
function errors.is_refusal(problem)
  return getmetatable(problem) == Refusal
end

---The address of a plain table would tell the log's reader nothing.
---@param value any
---@return any
local function legible(value)
  local json = type(value) == "table" and not getmetatable(value) and calls.encode_json(value)
  return json and "the table " .. json or value
end

---The handler for `xpcall` where no client could be told.
---@param value any
---@return lapps.Failure
function errors.describe(value)
  local failure = of_stack(legible(value), 2)
  -- Our own frames would only hide the script's.
  failure.traceback = gsub(gsub(failure.traceback, "\n\tlapps/[^\n]*", ""), "\n\t%[C%]: in function 'xpcall'$", "")
  return failure
end

---The handler for `xpcall` around a client's handler.
---@param value any
---@return lapps.Failure|lapps.Refusal
function errors.catch(value)
  if value == errors.GONE or getmetatable(value) == Refusal then
    return value
  end
  return errors.describe(value)
end

---For a handler that has returned something wrong, or `nil, reason`.
---@param handler function
---@param reason any
---@return lapps.Failure
function errors.blame(handler, reason)
  local definition, is_shown, text = getinfo(handler, "S"), pcall(tostring, legible(reason))
  local is_in_file = sub(definition.source, 1, 1) == "@"
  return {
    fault = "raised",
    message = is_shown and type(text) == "string" and text or "a reason of type " .. type(reason),
    file = is_in_file and sub(definition.source, 2) or nil,
    line = is_in_file and definition.linedefined or nil,
  }
end

---A handler that ends in a call has left the stack by then, so an error in our function would have no place.
---@param handler function
---@param problem any
---@return any problem
function errors.place(handler, problem)
  if type(problem) == "table" and not getmetatable(problem) and problem.fault and not problem.file then
    local definition = errors.blame(handler, "")
    problem.file, problem.line = definition.file, definition.line
  end
  return problem
end

---Gives what a protected handler has failed with, if it has.
---@param handler function
---@param ok boolean
---@param result any
---@param reason any
---@return any
function errors.problem_of(handler, ok, result, reason)
  if not ok then
    return errors.place(handler, result)
  elseif result == nil and reason ~= nil then
    return errors.catch_returned(handler, reason)
  end
end

---@param handler function
---@param reason any
---@return lapps.Failure|lapps.Refusal
function errors.catch_returned(handler, reason)
  return getmetatable(reason) == Refusal and reason or errors.blame(handler, reason)
end

---Without memory or stack, `xpcall` gives a bare message.
---@param problem any
---@return lapps.Failure
function errors.as_failure(problem)
  return type(problem) == "table" and problem.fault and problem or { fault = "raised", message = tostring(problem) }
end

---@param activity string
---@param problem any
---@param request integer? the handle of the one that has failed
function errors.report(activity, problem, request)
  -- This collects after a lack of memory, so nothing may allocate before it.
  if calls.is_memory_hopeless() then
    calls.ask_for_recovery()
  end
  calls.report(activity, errors.as_failure(problem), request)
end

return errors
