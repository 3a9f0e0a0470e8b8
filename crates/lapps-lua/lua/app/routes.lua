-- Declaring routes. The host matches requests, and names a route by its number.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks = prelude.app, prelude.calls, prelude.checks
local event, to_string = prelude.native.event, require("ffi").string
local assert, load, pairs, type = assert, load, pairs, type
local concat, find, format, upper = table.concat, string.find, string.format, string.upper

local ORIGINS = checks.rule('"*", an origin or a list of origins', function(value)
  return type(value) == "string" or checks.strings.holds(value)
end)

local METHODS = checks.rule("a table of functions, by names with no dot or leading _", function(value)
  if type(value) ~= "table" then
    return false
  end
  for name, method in pairs(value) do
    if type(name) ~= "string" or not find(name, "^[^_.][^.]*$") or type(method) ~= "function" then
      return false, "one with " .. checks.show(method) .. " at " .. checks.show(name)
    end
  end
  return true
end)

local LIMIT = checks.rule("a count and a number of seconds, as in { 5, 60 }", function(value)
  if type(value) ~= "table" then
    return false
  end
  local count, seconds = value.count or value[1], value.seconds or value[2]
  return checks.bytes.holds(count) and count > 0 and checks.positive.holds(seconds) and seconds < 2 ^ 32
end)

local TYPES = checks.rule("a table of content types by extension", function(value)
  if type(value) ~= "table" then
    return false
  end
  for extension, name in pairs(value) do
    if type(extension) ~= "string" or type(name) ~= "string" or find(name, "%c") then
      return false
    end
  end
  return true
end)

local HTTP_OPTIONS = {
  auth = checks.callback,
  origins = ORIGINS,
  max_body = checks.bytes,
  inflate = checks.boolean,
  stream = checks.boolean,
  compress = checks.boolean,
  limit = LIMIT,
}

local STATIC_OPTIONS = { origins = ORIGINS, cache_control = checks.string, compress = checks.boolean, types = TYPES }

local SSE_OPTIONS = {
  auth = checks.callback,
  addressable = checks.boolean,
  open = checks.callback,
  close = checks.callback,
  origins = ORIGINS,
  limit = LIMIT,
  max_buffered = checks.bytes,
}

---@param key string
---@param rule lapps.Rule
---@return table<string, lapps.Rule>
local function socket_options(key, rule)
  local options = {
    [key] = rule,
    protocols = checks.strings,
    compress = checks.boolean,
    max_message = checks.bytes,
    rate = checks.positive,
    idle_timeout = checks.seconds,
  }
  for name, shared in pairs(SSE_OPTIONS) do
    options[name] = shared
  end
  return options
end

local WS_OPTIONS, RPC_OPTIONS = socket_options("message", checks.callback), socket_options("methods", METHODS)
RPC_OPTIONS.concurrent = checks.boolean
WS_OPTIONS.receive = checks.rule('"string", "json", "cbor" or "view"', function(value)
  return value == "string" or value == "json" or value == "cbor" or value == "view"
end)

---The script's options, and more.
---@class lapps.Route
---@field target "handler"|"files"|"ws"|"rpc"|"sse"
---@field path string
---@field method string?
---@field origins (string|string[])?
---@field folder string?
---@field title string for the log
---@field take_params fun(): table<string, string> those of the last event
---@field limit integer the bytes of one body or message
---@field inflate boolean?
---@field stream boolean?
---@field concurrent boolean?
---@field handler function
---@field auth function?
---@field addressable boolean?
---@field open function?
---@field message function
---@field receive string
---@field close function?
---@field methods table<string, function> with the extensions

---@class lapps.Routes
local routes = { has_addressable = false }

routes.all = {} ---@type lapps.Route[]

---A constructor with constant keys compiles to much less than a loop over them.
---@param names string[] of letters, digits and _
---@return fun(): table<string, string>
local function params_taker(names)
  local members = {}
  for i = 1, #names do
    members[i] = format("[%q] = to_string(event.params[%d].bytes, event.params[%d].length)", names[i], i - 1, i - 1)
  end
  local source = "local event, to_string = ... return function() return {" .. concat(members, ",") .. "} end"
  return assert(load(source, "=lapps/params"))(event, to_string)
end

---Lua would drop a surplus argument in silence, and it may be the handler or hold the `auth`.
---@param name string the script's call
---@param form string the arguments that it takes
---@param path any
---@param surplus any the argument behind those
local function check_call(name, form, path, surplus)
  checks.argument(name .. ": the path", path, checks.string)
  if surplus ~= nil then
    checks.misuse(name .. " takes " .. form .. ", and no more arguments")
  elseif find(path, "/[{<]") then
    checks.misuse(name .. ": write a name in a path with a colon, as in /users/:id")
  end
end

---@param name string the script's call
---@param path string
---@param target string
---@param route table
local function declare(name, path, target, route)
  if not prelude.background.is_loading then
    checks.misuse(name .. " works only while the application loads")
  elseif route.addressable and not route.auth then
    checks.misuse(name .. ": an addressable route needs `auth`, which gives each connection its user")
  end
  routes.has_addressable = routes.has_addressable or route.addressable == true
  route.target, route.path, route.title = target, path, format("%s(%q)", name, path)
  route.origins = type(route.origins) == "string" and { route.origins } or route.origins
  if route.limit then
    route.limit_count, route.limit_seconds = route.limit.count or route.limit[1], route.limit.seconds or route.limit[2]
  end
  local number, names, limit = calls.declare(route)
  checks.insist(name, number, names)
  route.take_params, route.limit, routes.all[number] = params_taker(names), limit, route
end

for _, verb in ipairs({ "get", "post", "put", "patch", "delete", "any" }) do
  local name = "app." .. verb
  app[verb] = function(path, options, handler, surplus)
    check_call(name, "(path, [options,] handler)", path, surplus)
    if handler == nil and type(options) ~= "table" then
      options, handler = nil, options
    end
    checks.argument(name .. ": the last argument", handler, checks.callback)
    local route = checks.options(name, options, HTTP_OPTIONS)
    route.method, route.handler = verb ~= "any" and upper(verb) or nil, handler
    declare(name, path, "handler", route)
  end
end

---@param prefix any
---@param folder any
---@param options any
---@param surplus any
function app.static(prefix, folder, options, surplus)
  check_call("app.static", "(prefix, dir, options)", prefix, surplus)
  checks.argument("app.static: the folder", folder, checks.string)
  local route = checks.options("app.static", options, STATIC_OPTIONS)
  route.folder = folder
  declare("app.static", prefix, "files", route)
end

---@param path any
---@param options any
---@param surplus any
function app.ws(path, options, surplus)
  check_call("app.ws", "(path, options), with the handlers among the options", path, surplus)
  local route = checks.options("app.ws", type(options) == "function" and { message = options } or options, WS_OPTIONS)
  route.message, route.receive = route.message or prelude.callers.forward, route.receive or "string"
  declare("app.ws", path, "ws", route)
end

---@param path any
---@param options any
---@param surplus any
function app.rpc(path, options, surplus)
  check_call("app.rpc", "(path, options), with `methods` among the options", path, surplus)
  local route, methods = checks.options("app.rpc", options, RPC_OPTIONS), {}
  for name, method in pairs(route.methods or methods) do
    methods[name] = method
  end
  for name, method in pairs(prelude.extensions.methods) do
    methods[name] = method
  end
  route.methods = methods
  declare("app.rpc", path, "rpc", route)
end

local function ignore() end

---@param path any
---@param options any
---@param surplus any
function app.sse(path, options, surplus)
  check_call("app.sse", "(path, options), with the handlers among the options", path, surplus)
  local route = checks.options("app.sse", options, SSE_OPTIONS)
  route.message, route.receive = ignore, "string"
  declare("app.sse", path, "sse", route)
end

return routes
