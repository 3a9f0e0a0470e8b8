-- Runs an HTTP handler, and sends what it returns.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, calls, checks, errors = prelude.native, prelude.calls, prelude.checks, prelude.errors
local jobs, request, routes, null = prelude.jobs, prelude.request, prelude.routes.all, prelude.codecs.null
local host, event, add_field, respond, write = native.host, native.event, native.add_field, native.respond, native.write
local error, next, tostring, type, xpcall, catch = error, next, tostring, type, xpcall, errors.catch
local format, getmetatable, rawget = string.format, getmetatable, rawget
local uploads, Opaque = prelude.uploads, prelude.files.Opaque

local Form, Flow = prelude.codes.BodyForm, prelude.codes.Flow
local NONE, TEXT, JSON, STREAM, OPEN, FULL = Form.None, Form.Text, Form.Json, Form.Stream, Flow.Open, Flow.Full

local BODY_TYPES = { string = true, table = true, ["function"] = true, ["nil"] = true }

-- A stream's function that goes on writing this often to a client that has gone is ended.
local FUTILE_WRITES_MAX = 16

---@class lapps.Responses
---@field has_layers boolean whether the application has middleware or `app.on_error`
local response = { has_layers = false }

-- The jobs that wait for room, by handle.
local writers = {} ---@type table<integer, lapps.Job[]>

---@param name any
---@param value any
---@return string? fault
local function add_header(name, value)
  local text = value
  if type(value) == "number" then
    -- `tostring` would round a whole number to 14 digits.
    text = value % 1 == 0 and format("%.0f", value) or tostring(value)
  end
  if type(name) ~= "string" or type(text) ~= "string" then
    add_field(host, "", 0, "", 0)
    return "the header " .. checks.show(name) .. " needs a name, and a string, a number or a list of them"
  elseif not add_field(host, name, #name, text, #text) then
    return "the header " .. checks.show(name) .. " has a bad name or a control character, or all are over 256 KiB"
  end
end

---@param items table
---@return boolean
local function is_sequence(items)
  local count = 0
  for _ in next, items do
    count = count + 1
  end
  return count == #items
end

---@param headers any
---@return string? fault
local function add_headers(headers)
  if type(headers) ~= "table" then
    return "the headers must be a table, not " .. checks.show(headers)
  end
  for name, value in next, headers do
    local is_list = type(value) == "table" and is_sequence(value)
    for i = 1, is_list and #value or 1 do
      local fault = add_header(name, is_list and value[i] or value)
      if fault then
        return fault
      end
    end
  end
end

response.add_headers = add_headers

---@param headers any
---@return string? fault
function response.check_headers(headers)
  local fault = add_headers(headers)
  add_field(host, "", 0, "", 0)
  return fault
end

---@param job lapps.Job
---@param handle integer
local function await_room(job, handle)
  local waiting = writers[handle] or {}
  writers[handle], waiting[#waiting + 1] = waiting, job
end

---@param route lapps.Route
---@param handle integer
---@param produce function
local function stream(route, handle, produce)
  local is_over, futile_writes, thread = false, 0, jobs.current
  -- A stop breaks the response off, so the function has nothing left to finish.
  jobs.set_expendable(true)
  uploads.answered[handle] = true
  local ok, result, reason = xpcall(produce, catch, function(data)
    checks.argument("write: the argument", data, checks.string)
    local flow = not is_over and write(host, handle, data, #data)
    while flow == FULL do
      jobs.wait(await_room, handle)
      flow = is_over and OPEN or write(host, handle, "", 0)
    end
    if flow ~= OPEN and jobs.current == thread then
      futile_writes = futile_writes + 1
      if futile_writes > FUTILE_WRITES_MAX then
        error(errors.GONE)
      end
    end
    return flow == OPEN
  end)
  is_over, uploads.answered[handle] = true, nil
  jobs.set_expendable(false)
  local problem = errors.problem_of(produce, ok, result, reason)
  calls.end_stream(handle, not problem)
  if problem and problem ~= errors.GONE then
    errors.report("the stream of " .. route.title, problem, handle)
  end
  -- Others may have been given `write`.
  local waiting = writers[handle] or {}
  writers[handle] = nil
  for i = 1, #waiting do
    prelude.timers.set(waiting[i], 0)
  end
end

prelude.slow.patient[stream] = true

---@param body any
---@param status any
---@param headers any
---@return string? fault
local function check(body, status, headers)
  if status ~= nil and (type(status) ~= "number" or not (status >= 200 and status <= 599) or status % 1 ~= 0) then
    return "the status must be a whole number from 200 to 599, not " .. checks.show(status)
  elseif not BODY_TYPES[type(body)] and body ~= null then
    return "a handler returns a string, a table, a function or nil, not " .. checks.show(body)
  elseif headers ~= nil and type(headers) ~= "table" then
    return "the headers must be a table, not " .. checks.show(headers)
  end
end

response.check = check

---For a response that has passed `check`.
---@param route lapps.Route
---@param handle integer
---@param body any
---@param status integer?
---@param headers table?
---@return string? fault
local function send(route, handle, body, status, headers)
  local form, bytes = TEXT, body
  status = status or body == nil and 404 or 200
  if type(body) == "table" or body == null then
    form, bytes = getmetatable(body) == Opaque and Form.File or JSON, ""
  elseif type(body) ~= "string" then
    form, bytes = body and STREAM or NONE, ""
  end
  local fault = headers ~= nil and add_headers(headers)
  if fault then
    return fault
  elseif form == JSON then
    local _, reason = calls.respond_json(handle, body, status)
    return reason and "the table cannot be sent: " .. reason
  elseif respond(host, handle, status, form, bytes, #bytes) then
    stream(route, handle, body)
  end
end

response.send = send

---@param activity string
---@param handle integer
---@param problem any or nil, for a plain 401
---@param challenge string? for that
function response.refuse(activity, handle, problem, challenge)
  local json = errors.is_refusal(problem) and calls.encode_json({ error = problem })
  local headers = json and errors.headers[problem] or challenge and { ["WWW-Authenticate"] = challenge }
  if headers then
    add_headers(headers)
  end
  if json then
    respond(host, handle, problem.code, JSON, json, #json)
  else
    respond(host, handle, problem and 500 or 401, NONE, "", 0)
  end
  if problem and not json and problem ~= errors.GONE then
    errors.report(activity, problem, handle)
  end
end

---With the usual body of an error.
---@param handle integer
---@param status integer
function response.give_status(handle, status)
  respond(host, handle, status, NONE, "", 0)
end

---@param route lapps.Route
---@param handle integer
---@param req table
---@return boolean is_admitted
local function authenticate(route, handle, req)
  local user, problem, challenge = request.authenticate(route.auth, req)
  if not user then
    response.refuse("`auth` of " .. route.title, handle, problem, challenge)
  end
  req.user = user
  return user ~= nil
end

---@param route lapps.Route
---@param handle integer
---@param req table
local function run_handler(route, handle, req)
  local handler = route.handler
  local ok, body, status, headers = xpcall(handler, catch, req)
  body = prelude.spawned.unless_job(body)
  if not ok then
    response.refuse(route.title, handle, errors.place(handler, body))
  elseif body == nil and status ~= nil and type(status) ~= "number" then
    response.refuse(route.title, handle, errors.catch_returned(handler, status))
  elseif type(body) == "table" and getmetatable(body) == Opaque then
    prelude.middleware.send_file(route, req, body, status, headers)
  else
    local fault = check(body, status, headers) or send(route, handle, body, status, headers)
    if fault then
      response.refuse(route.title, handle, errors.blame(handler, fault))
    end
  end
end

function response.serve()
  local route, handle = routes[event.route], event.handle
  local req = request.take(route)
  if response.has_layers then
    prelude.middleware.serve(route, req)
  elseif not route.auth or authenticate(route, handle, req) then
    run_handler(route, handle, req)
  end
end

---For a request whose body is read only once `auth` has admitted it, or once somebody asks for it.
function response.serve_head()
  local route, handle = routes[event.route], event.handle
  local req, upload = request.take_head(route)
  if response.has_layers then
    return prelude.middleware.serve(route, req)
  elseif route.auth and not authenticate(route, handle, req) then
    return uploads.abandon(upload)
  elseif route.stream then
    run_handler(route, handle, req)
    return uploads.abandon(upload)
  end
  local ok, body = xpcall(uploads.read, catch, upload)
  if not ok then
    return response.refuse(route.title, handle, body)
  end
  req.body, req._upload = rawget(req, "body") or body, nil
  run_handler(route, handle, req)
end

function response.wake_writers()
  local waiting = writers[event.handle] or {}
  writers[event.handle] = nil
  for i = 1, #waiting do
    jobs.wake(waiting[i])
  end
end

return response
