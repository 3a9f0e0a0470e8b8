-- Calls the methods of `app.rpc`, and answers.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, errors, conns = prelude.calls, prelude.checks, prelude.errors, prelude.conn
local event, routes, null, Array = prelude.native.event, prelude.routes.all, prelude.codecs.null, prelude.values.Array
local read_call, send_result, send_document = calls.read_call, calls.send_result, calls.send_document
local select, setmetatable, type, xpcall, catch = select, setmetatable, type, xpcall, errors.catch
local clear, unpack, jobs, with_ids = require("table.clear"), unpack, prelude.jobs, prelude.sockets.with_ids
local extensions, ANSWERED = prelude.extensions.methods, prelude.extensions.ANSWERED

local UNKNOWN_METHOD = { code = -32601, message = "Method not found" }
local INTERNAL_ERROR = { code = -32603, message = "Internal error" }
local DEBUG = prelude.codes.Level.Debug

local IDS_NOTICE = { cid = -6, message = { "ids" } }

-- A longer call holds up those behind it, or a client could make the server keep a hundred of them.
local ASIDE_BYTES_MAX = 1024 * 1024

local CHANNEL = checks.rule("a whole number above 0", function(value)
  return type(value) == "number" and value >= 1 and value <= 2 ^ 53 and value % 1 == 0
end)

---@class lapps.Calls
local rpc = {}

---@param handle integer
---@param id integer?
---@param reason table
---@return boolean? is_sent or nil, if it cannot be encoded
local function send_error(handle, id, reason)
  return (send_document(handle, { cid = 0, id = id, status = 0, error = reason }))
end

---@param handle integer
---@param id integer?
---@param result any
---@return string? fault
local function send_value(handle, id, result)
  local _, fault
  if id then
    _, fault = send_document(handle, { cid = 0, id = id, status = 1, result = setmetatable({ result }, Array) })
  else
    _, fault = send_result(handle, result)
  end
  -- A method that ends in `return app.spawn(...)` has no result.
  if fault and prelude.spawned.is_job(result) then
    return send_value(handle, id, nil)
  end
  return fault
end

---Takes the results of a protected method.
---@param route lapps.Route
---@param handle integer
---@param id integer?
---@param name string
---@param is_request boolean
---@param method function
---@param ok boolean
---@param result any
---@param reason any
local function conclude(route, handle, id, name, is_request, method, ok, result, reason)
  local problem = errors.problem_of(method, ok, result, reason)
  if is_request and not problem and result ~= ANSWERED then
    local fault = send_value(handle, id, result)
    problem = fault and errors.blame(method, "the result cannot be sent: " .. fault)
  end
  if not problem or (errors.is_refusal(problem) and (not is_request or send_error(handle, id, problem) ~= nil)) then
    return
  elseif is_request then
    send_error(handle, id, INTERNAL_ERROR)
  end
  errors.report("the method `" .. name .. "` of " .. route.title, problem)
end

-- The params of the last call. As results of `read_call`, their varying number would keep this path from compiling.
local params = {}

---@type lapps.Adopter
local ASIDE = { adopt = function(_, job)
  job.is_aside = calls.set_aside(job.handle)
end }

---@param route lapps.Route
---@param conn table
---@param id integer
---@param name string
---@param count integer
local function call_with_id(route, conn, id, name, count)
  local handle, method = conn[1], route.methods[name]
  if not with_ids[conn] then
    with_ids[conn] = true
    send_document(handle, IDS_NOTICE)
  end
  if not method then
    send_error(handle, id, UNKNOWN_METHOD)
    return
  end
  jobs.adopter = route.concurrent and event.payload.length <= ASIDE_BYTES_MAX and ASIDE or nil
  local ok, result, reason = xpcall(method, catch, conn, unpack(params, 1, count))
  jobs.adopter = nil
  conclude(route, handle, id, name, true, method, ok, result, reason)
end

function rpc.call()
  local route, conn, handle = routes[event.route], conns.current(), event.handle
  local takes_ids = route.concurrent or with_ids[conn] or false
  local name, is_request, count, id = read_call(handle, route.limit, route.methods, params, takes_ids)
  local method, extension = route.methods[name], extensions[name]
  if id then
    call_with_id(route, conn, id, name, count)
  elseif extension then
    local ok, result, reason = xpcall(extension, catch, conn, is_request, unpack(params, 1, count))
    conclude(route, handle, nil, name, is_request, extension, ok, result, reason)
  elseif method then
    conclude(route, handle, nil, name, is_request, method, xpcall(method, catch, conn, unpack(params, 1, count)))
  elseif is_request then
    send_error(handle, nil, UNKNOWN_METHOD)
  elseif name then
    calls.log(DEBUG, route.title .. " has no method for a notification: " .. checks.show(name))
  end
  clear(params)
end

---@param cid any
---@param ... any
---@return boolean
function conns.methods:notify(cid, ...)
  local handle, message = conns.handle_of(self, "notify"), { ... }
  checks.argument("conn:notify: the channel", cid, CHANNEL)
  for i = 1, select("#", ...) do
    if message[i] == nil then
      message[i] = null
    end
  end
  setmetatable(message, Array)
  local is_sent, reason = send_document(handle, { cid = cid, message = message })
  if not checks.insist("conn:notify", is_sent, reason) and calls.is_raw(handle) then
    checks.misuse("conn:notify is for connections of app.rpc; use conn:send")
  end
  return is_sent
end

return rpc
