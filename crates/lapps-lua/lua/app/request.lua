-- The `req` of a handler. It keeps the head as it came, and decodes a part on first use.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, errors, fail = prelude.calls, prelude.checks, prelude.errors, prelude.app.fail
local event, to_string = prelude.native.event, require("ffi").string
local getmetatable, rawget, setmetatable, type, xpcall = getmetatable, rawget, setmetatable, type, xpcall
local find, lower, max = string.find, string.lower, math.max

local uploads = prelude.uploads

-- A shorter body fits the least budget for its decoded value, whatever the route.
local LONG_BODY_BYTES = 65536

local PARTS = { method = true, path = true, query = true, query_string = true, headers = true, cookies = true }

---@class lapps.Requests
local request = {}

local methods, Request = {}, {}
request.methods = methods

---@param req table
---@param key any
---@return any
function Request.__index(req, key)
  if not PARTS[key] then
    if key == "body" and rawget(req, "_upload") then
      req.body = uploads.read(req._upload)
    elseif key == "state" then
      req.state = {}
    elseif key == "id" then
      req.id = calls.request_id(req[1])
    end
    return methods[key] or rawget(req, key)
  end
  local part = calls.request_part(rawget(req, "_head"), key, rawget(req, "_is_as_sent"))
  req[key] = part
  return part
end

---@param req any
---@param name string the script's call
function request.check(req, name)
  if getmetatable(req) ~= Request then
    checks.misuse("call it with a colon, as in " .. name .. "()")
  end
end

---@param req any
---@param decode fun(body: string, route_limit: integer): any, string?, boolean?
---@return any
local function decode_body(req, decode)
  request.check(req, "req:json")
  local body = req.body
  local limit = max(rawget(req, "_limit") or 0, type(body) == "string" and #body or 0)
  local value, reason, is_too_large = decode(body, limit)
  if value == nil then
    fail(is_too_large and 413 or 400, reason)
  end
  return value
end

---@return any
function methods:json()
  return (decode_body(self, calls.decode_json))
end

---@return table
function methods:form()
  if getmetatable(self) == Request and find(lower(self.headers["content-type"] or ""), "^multipart/") then
    fail(400, "send the form as application/x-www-form-urlencoded")
  end
  return (decode_body(self, calls.decode_form))
end

---@param name any
---@return string[]
function methods:values(name)
  request.check(self, "req:values")
  checks.argument("req:values: the name", name, checks.string)
  local is_form = find(lower(self.headers["content-type"] or ""), "^application/x%-www%-form%-urlencoded")
  local values, reason = calls.field_values(self.query_string .. (is_form and "&" .. self.body or ""), name)
  return prelude.app.array(values or fail(400, reason))
end

---@param req table
---@return string? piece the next of the body
function request.read(req)
  local upload = rawget(req, "_upload")
  if upload and upload.is_streamed and rawget(req, "body") == nil then
    return uploads.read_piece(upload)
  end
  local body = not rawget(req, "_is_read") and req.body
  req._is_read = true
  return body ~= "" and body or nil
end

---A body that has been read whole can be read again.
---@param req table
function request.rewind(req)
  req._is_read = nil
end

---@return string?
function methods:read()
  request.check(self, "req:read")
  return request.read(self)
end

---Of the last event. Its handle is at index 1.
---@param route lapps.Route
---@return table
function request.take(route)
  local req = setmetatable({
    event.handle,
    _head = to_string(event.payload.bytes, event.payload.length),
    body = to_string(event.body.bytes, event.body.length),
    ip = to_string(event.ip.bytes, event.ip.length),
    params = route.take_params(),
  }, Request)
  if event.body.length >= LONG_BODY_BYTES then
    req._limit = route.limit
  end
  if route.inflate == false then
    req._is_as_sent = true
  end
  return req
end

---Likewise, for a request whose body is read when it is first used.
---@param route lapps.Route
---@return table
---@return lapps.Upload
function request.take_head(route)
  local req, upload = request.take(route), uploads.new(event.handle, route.stream == true)
  req.body, req._limit, req._upload = nil, route.limit, upload
  return req, upload
end

---Runs a route's `auth`.
---@param auth function
---@param req table
---@return table? user
---@return any problem or nil, for a plain 401
---@return string? challenge the scheme that would do, which a 401 names (RFC 9110, section 15.5.2)
function request.authenticate(auth, req)
  local ok, user, reason = xpcall(auth, errors.catch, req)
  local problem = errors.problem_of(auth, ok, user, reason)
  if problem or not prelude.spawned.unless_job(user) then
    local challenge = not problem and getmetatable(req) == Request and rawget(req, "_challenge")
    return nil, problem, type(challenge) == "string" and challenge or nil
  elseif type(user) ~= "table" or type(user.id) ~= "string" then
    local got = type(user) == "table" and "one whose id is " .. checks.show(user.id) or checks.show(user)
    return nil, errors.blame(auth, "`auth` must return nil, false or a table with a string `id`, not " .. got)
  elseif user.exp ~= nil and (type(user.exp) ~= "number" or user.exp ~= user.exp) then
    return nil, errors.blame(auth, "`exp` must be a time as app.now gives it, not " .. checks.show(user.exp))
  end
  return (user.exp == nil or user.exp > prelude.native.now()) and user or nil
end

return request
