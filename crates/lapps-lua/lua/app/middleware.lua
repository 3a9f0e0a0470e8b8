-- `app.use`, `app.on_error` and `app.headers`. An application that has neither of the first two never comes here.
--
-- Each layer gives the next one out a whole response: a body, a status, and a table of headers that is its own. So a
-- failure becomes a response where it happens, and `next` never raises.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, errors, files = prelude.app, prelude.calls, prelude.checks, prelude.errors, prelude.files
local request, response, uploads = prelude.request, prelude.response, prelude.uploads
local event, to_string, catch, HOSTS = prelude.native.event, require("ffi").string, errors.catch, files.HOSTS
local next, rawget, type, unpack, xpcall = next, rawget, type, unpack, xpcall
local gmatch, lower = string.gmatch, string.lower

local SWITCHING_PROTOCOLS, NO_HEADERS = 101, {}

---@class lapps.Middleware
local middleware = {}

local layers = {} ---@type {run: function, title: string}[]
local on_error ---@type function?

-- For a request that has no handler.
local NO_ROUTE = { title = "app.use", limit = 0, take_params = function() return {} end } ---@type any

---@param value any
---@return boolean
local function is_list(value)
  return type(value) == "table" and #value > 0 and #value <= 1000
end

---@param first any a value or a list of them
---@param second any likewise
---@return table
local function join(first, second)
  local all, more = is_list(first) and { unpack(first) } or { first }, is_list(second) and second or { second }
  for i = 1, #more do
    all[#all + 1] = more[i]
  end
  return all
end

---Names go to lower case, so that a layer can find and replace a header whoever has written it. A name with capitals
---beside the same in lower case is therefore the newer one.
---@param into table
---@param headers table?
---@return table
local function merge(into, headers)
  for name, value in next, headers or NO_HEADERS do
    -- The handler may give the same list to every request.
    if type(name) ~= "string" or name == lower(name) then
      into[name] = is_list(value) and { unpack(value) } or value
    end
  end
  for name, value in next, headers or NO_HEADERS do
    local key = type(name) == "string" and lower(name) or name
    if key ~= name then
      local earlier = (key == "set-cookie" or key == "vary") and into[key] or nil
      into[key] = (earlier or is_list(value)) and join(earlier, value) or value
    end
  end
  return into
end

---@param lines string as the host writes them
---@return table
local function headers_in(lines)
  local headers = {}
  for name, value in gmatch(lines, "([^:]+): ([^\r]*)\r\n") do
    headers[lower(name)] = value
  end
  return headers
end

local settle ---@type fun(req: table, title: string, handler: function, ...: any): any, integer, table

---The response for an error that no handler has written a body for.
---@param req table
---@param problem {code: integer, message: string?, data: any}
---@param headers table
---@return any body
---@return integer status
---@return table headers
local function explain(req, problem, headers)
  local code = problem.code
  local shown = { code = code, message = problem.message or calls.reason_phrase(code), data = problem.data }
  if on_error and not rawget(req, "_is_explained") then
    req._is_explained = true
    local copy = { code = code, message = shown.message, data = shown.data }
    local ok, body, status, own = xpcall(on_error, catch, req, copy)
    if not ok or prelude.spawned.unless_job(body) ~= nil or status ~= nil then
      body, status, own = settle(req, "app.on_error", on_error, ok, body, status or code, own)
      req._is_explained = nil
      return body, status, merge(headers, own)
    end
    req._is_explained = nil
  end
  return { error = shown }, code, headers
end

---@param req table
---@param title string
---@param problem any
---@return any body
---@return integer status
---@return table headers
local function fail(req, title, problem)
  if problem == errors.GONE then
    return "", 400, {}
  elseif errors.is_refusal(problem) and problem.code >= 400 then
    return explain(req, problem, merge({}, errors.headers[problem]))
  end
  errors.report(title, problem, req[1])
  return explain(req, { code = 500 }, {})
end

---Takes the results of a protected handler.
function settle(req, title, handler, ok, body, status, headers)
  body = prelude.spawned.unless_job(body)
  if not ok then
    return fail(req, title, errors.place(handler, body))
  elseif body == nil and status ~= nil and type(status) ~= "number" then
    return fail(req, title, errors.catch_returned(handler, status))
  end
  local is_upgrade = body == HOSTS and rawget(req, "_is_upgrade") and (status == nil or status == SWITCHING_PROTOCOLS)
  local fault = response.check(body, not is_upgrade and status or nil, headers)
  if fault then
    return fail(req, title, errors.blame(handler, fault))
  elseif files.is_unfound(body) then
    local found, lines = files.find(req, body, status ~= nil and status ~= 200)
    if found >= 400 then
      return explain(req, { code = found }, headers_in(lines))
    end
    body, status = HOSTS, status ~= 200 and status or found
  end
  status, headers = status or body == nil and 404 or 200, merge({}, headers)
  if body == nil and status >= 400 then
    return explain(req, { code = status }, headers)
  end
  return body, status, headers
end

---@param req table
---@param numbers integer[] those of the layers that the request is under
---@param place integer
---@param innermost fun(req: table): any, integer, table
---@return any body
---@return integer status
---@return table headers
local function descend(req, numbers, place, innermost)
  local layer = layers[numbers[place]]
  if not layer then
    return innermost(req)
  end
  local function go_on(given)
    if given ~= nil and given ~= req then
      checks.misuse("next takes the req that the middleware was given; keep what you add in req.state")
    end
    return descend(req, numbers, place + 1, innermost)
  end
  return settle(req, layer.title, layer.run, xpcall(layer.run, catch, req, go_on))
end

---@param route lapps.Route
---@param req table
---@param ... any the response
local function finish(route, req, ...)
  local fault = response.send(route, req[1], ...)
  if fault then
    local problem = errors.blame(route.handler or layers[1] and layers[1].run or on_error, fault)
    if response.send(route, req[1], fail(req, route.title, problem)) then
      response.give_status(req[1], 500)
    end
  end
end

---@param route lapps.Route
---@param req table
---@return boolean is_admitted
---@return any ... the response, if it is not
local function authenticate(route, req)
  if not route.auth then
    return true
  end
  local user, problem, challenge = request.authenticate(route.auth, req)
  req.user = user
  if user then
    return true
  elseif problem then
    return false, fail(req, "`auth` of " .. route.title, problem)
  end
  return false, explain(req, { code = 401 }, { ["www-authenticate"] = challenge })
end

---@param route lapps.Route
---@param req table
---@return any ...
local function call_handler(route, req)
  if not route.stream then
    local _ = req.body
  end
  return route.handler(req)
end

---For the last event, which is a request for this route.
---@param route lapps.Route
---@param req table
function middleware.serve(route, req)
  finish(route, req, descend(req, calls.middleware(), 1, function()
    local is_admitted, body, status, headers = authenticate(route, req)
    if not is_admitted then
      return body, status, headers
    end
    return settle(req, route.title, route.handler, xpcall(call_handler, catch, route, req))
  end))
  if rawget(req, "_upload") then
    uploads.abandon(req._upload)
  end
end

---For a handler of an application without middleware, which has returned `app.file`.
---@param route lapps.Route
---@param req table
---@param ... any
function middleware.send_file(route, req, ...)
  finish(route, req, settle(req, route.title, route.handler, true, ...))
end

---For the last event, which is a request that the host has an answer to: a file, or a status and its headers.
function middleware.visit()
  local status, lines = event.code, to_string(event.body.bytes, event.body.length)
  local req, has_file = request.take(NO_ROUTE), event.route ~= 0
  req.body, event.route = "", 0
  finish(NO_ROUTE, req, descend(req, calls.middleware(), 1, function()
    if status >= 400 then
      return explain(req, { code = status }, headers_in(lines))
    end
    return has_file and HOSTS or nil, status, headers_in(lines)
  end))
end

---For the last event, which is an upgrade.
---@param route lapps.Route
---@param req table
---@return boolean goes_ahead
function middleware.admit(route, req)
  local is_admitted = false
  local body, status, headers = descend(req, calls.middleware(), 1, function()
    local passes, body, status, headers = authenticate(route, req)
    is_admitted = passes
    if not passes then
      return body, status, headers
    end
    return HOSTS, SWITCHING_PROTOCOLS, {}
  end)
  if not (body == HOSTS and is_admitted and status < 300) then
    finish(route, req, body, status, headers)
    return false
  end
  local fault = response.add_headers(headers)
  if fault then
    finish(route, req, fail(req, route.title, errors.blame(layers[1].run, fault)))
  else
    calls.keep_fields(req[1])
  end
  return not fault
end

---@param name string the script's call
local function check_loading(name)
  if not prelude.background.is_loading then
    checks.misuse(name .. " works only while the application loads")
  end
end

---@param prefix any
---@param run any
function app.use(prefix, run)
  if run == nil and type(prefix) == "function" then
    prefix, run = "/", prefix
  end
  checks.argument("app.use: the prefix", prefix, checks.string)
  checks.argument("app.use: the last argument", run, checks.callback)
  check_loading("app.use")
  checks.insist("app.use", calls.declare_middleware(prefix))
  layers[#layers + 1], response.has_layers = { run = run, title = 'app.use("' .. prefix .. '")' }, true
end

---@param handler any
function app.on_error(handler)
  checks.argument("app.on_error: the argument", handler, checks.callback)
  check_loading("app.on_error")
  if on_error then
    checks.misuse("app.on_error has been called already")
  end
  calls.declare_on_error()
  on_error, response.has_layers = handler, true
end

---@param headers any
function app.headers(headers)
  check_loading("app.headers")
  local fault = response.add_headers(headers)
  checks.insist("app.headers", not fault or nil, fault)
  calls.declare_fields()
end

return middleware
