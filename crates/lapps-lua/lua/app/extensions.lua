-- The methods that every RPC route has. Their names start with `_`.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, errors, topics = prelude.calls, prelude.checks, prelude.errors, prelude.topics
local event, routes, fail, null = prelude.native.event, prelude.routes.all, prelude.app.fail, prelude.codecs.null
local error, next, rawget, type, now = error, next, rawget, type, prelude.native.now

local INVALID_PARAMS, WARNING = -32602, prelude.codes.Level.Warn
local Fault = prelude.codes.TopicFault
local TOPIC_BYTES_MAX, SUBSCRIPTIONS_MAX = 1024, 10000

---@class lapps.Extensions
local extensions = {}

-- The result of a method that has sent its own response.
extensions.ANSWERED = {}

---Each takes the connection, whether a response is due, and the params.
---@type table<string, function>
local methods = {}
extensions.methods = methods

local has_explained = {} ---@type table<table, boolean>

---Asks whether a client may have a topic or a room, and fails with 403 if not.
---@param rules table the declaration, or a table that stands for all that are not declared
---@param what string
---@param name string the client's text
---@param ... any for `allow`
function extensions.ask_allow(rules, what, name, ...)
  local is_allowed, reason = false, nil
  if rules.allow then
    is_allowed, reason = rules.allow(...)
  elseif not has_explained[rules] then
    -- The author has probably forgotten it. This is said once, or clients could fill the log.
    has_explained[rules] = true
    local shown = #name <= 80 and calls.encode_json(name) or checks.show(name)
    calls.log(WARNING, "a client gets 403 for " .. what .. " " .. shown .. ", as it is not declared with an `allow`")
  end
  if is_allowed == nil and reason ~= nil then
    error(reason, 0)
  elseif not prelude.spawned.unless_job(is_allowed) then
    fail(403)
  end
end

---@param conn table
---@param topic any
---@return lapps.TopicRules
local function admit(conn, topic)
  if type(topic) ~= "string" or #topic == 0 or #topic > TOPIC_BYTES_MAX then
    errors.refuse(INVALID_PARAMS, "the topic must be a text of 1 to 1024 bytes")
  elseif topics.is_reserved(topic) then
    fail(403)
  end
  local rules = topics.rules_of(topic)
  extensions.ask_allow(rules, "the topic", topic, conn, topic)
  return rules
end

---@param options any
---@return (integer|string)?
local function recall_in(options)
  if options == nil or options == null then
    return nil
  elseif type(options) == "table" then
    local name, value = next(options)
    local is_valid = name == "since" and type(value) == "string" or name == "last" and checks.bytes.holds(value)
    if name == nil or (is_valid and next(options, name) == nil) then
      return value
    end
  end
  errors.refuse(INVALID_PARAMS, "the options may have `last`, a count, or `since`, a position")
end

---@param reason string?
local function fail_for_broker(reason)
  calls.log(WARNING, "a client is told to try again: " .. reason)
  fail(503)
end

---@param conn table
---@param topic string
---@param position string?
---@return table
local function send_presence(conn, topic, position)
  local is_sent, reason = topics.call("presence", calls.send_presence, topic, conn[1], position)
  if not is_sent then
    fail_for_broker(reason)
  end
  return extensions.ANSWERED
end

---@param conn table
---@param is_request boolean
---@param topic any
---@param options any
---@return table?
function methods._subscribe(conn, is_request, topic, options)
  local recall, rules = recall_in(options), admit(conn, topic)
  if recall or rules.presence then
    topics.call("conn:subscribe", calls.wait_in_crowd, topic)
  end
  local position, reason, fault = topics.subscribe(conn, topic, recall, SUBSCRIPTIONS_MAX)
  if position then
    return is_request and rules.presence and send_presence(conn, topic, position) or { position = position }
  elseif fault == Fault.Gap then
    fail(410, "gap")
  elseif fault == Fault.TooManySubscriptions then
    fail(429, reason)
  elseif fault ~= Fault.Closed then
    fail_for_broker(reason)
  end
end

---@param conn table
---@param _ boolean
---@param topic any
function methods._unsubscribe(conn, _, topic)
  admit(conn, topic)
  topics.call("conn:unsubscribe", calls.unsubscribe, topic, conn[1], true)
end

---One that a call waits for never comes here, so this one is late.
function methods._answer() end

---@param conn table
---@return table
function methods._subscriptions(conn)
  return (calls.subscriptions(conn[1]))
end

---@param conn table
---@param is_request boolean
---@param topic any
---@return table?
function methods._presence(conn, is_request, topic)
  if not admit(conn, topic).presence then
    errors.refuse(INVALID_PARAMS, "this topic has no presence")
  end
  topics.call("presence", calls.wait_in_crowd, topic)
  return is_request and send_presence(conn, topic) or nil
end

---@param conn table
---@param _ boolean
---@param token any
---@return table
function methods._refresh(conn, _, token)
  local route, old = routes[event.route], rawget(conn, "user")
  if type(token) ~= "string" or not route.auth then
    errors.refuse(INVALID_PARAMS, route.auth and "the token must be a text" or "this route has no login")
  end
  local user, problem = prelude.request.authenticate(route.auth, {
    method = "GET",
    path = route.path,
    params = conn.params,
    query = { access_token = token },
    headers = { authorization = "Bearer " .. token },
    cookies = {},
    body = "",
    ip = conn.ip,
  })
  if errors.is_refusal(problem) then
    error(problem)
  elseif problem then
    errors.report("`auth` of " .. route.title, problem)
    errors.refuse(-32603, "Internal error")
  elseif not user then
    fail(401)
  elseif type(old) == "table" and old.id ~= user.id then
    fail(403, "the token is another user's")
  end
  conn.user = user
  prelude.sockets.watch_expiry(conn)
  -- The client's clock may be wrong, so `exp` does not tell it how long it has.
  return { exp = user.exp, expires_in = user.exp and user.exp - now() }
end

return extensions
