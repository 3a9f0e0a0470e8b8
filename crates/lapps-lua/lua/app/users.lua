-- `app.user`. Each connection of an addressable route is subscribed to a topic of its user, which only this file names.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, topics, resolve = prelude.calls, prelude.checks, prelude.topics, prelude.answers.resolve
local getmetatable, setmetatable = getmetatable, setmetatable

local WARNING = prelude.codes.Level.Warn
local RULES = { history = 0, expire = 0, is_latest = false } ---@type lapps.TopicRules
local UNAVAILABLE = 503

---@class lapps.Users
local users = {}

---@class lapps.Addressee
---@field _topic string
local User = {}
User.__index = User

---Accepts an upgrade. No message or close for the user passes between the 101 and the subscription.
---@param handle integer the request's
---@param id string
---@return integer? socket
function users.accept(handle, id)
  local topic = calls.user_topic(id)
  local is_heard, reason = resolve("an upgrade", calls.hold(topic, RULES.history, RULES.expire, RULES.is_latest))
  if not is_heard then
    calls.log(WARNING, "a client of an addressable route is told to try again: " .. reason)
    prelude.response.give_status(handle, UNAVAILABLE)
    return nil
  end
  local socket = calls.accept(handle)
  calls.address(topic, socket or nil)
  return socket
end

---For a connection whose route has become addressable in a reload.
---@param socket integer
---@param id string
function users.address(socket, id)
  calls.address(calls.user_topic(id), socket)
end

---@param user any
---@param method string
---@return string
local function topic_of(user, method)
  if getmetatable(user) ~= User then
    checks.misuse("call it with a colon, as in app.user(id):" .. method .. "(...)")
  end
  return user._topic
end

---@param data any
---@param kind any
function User:send(data, kind)
  local topic = topic_of(self, "send")
  checks.argument("user:send: the kind", kind == nil and "text" or kind, checks.kind)
  topics.publish("user:send", topic, RULES, data, { kind = kind })
end

---@param code any
---@param reason any
function User:close(code, reason)
  topics.disconnect("user:close", topic_of(self, "close"), RULES, code, reason)
end

---@param id any
---@return lapps.Addressee
function prelude.app.user(id)
  checks.argument("app.user: the id", id, checks.string)
  if not (prelude.routes.has_addressable or prelude.background.is_loading or calls.has_broker()) then
    checks.misuse("app.user: no route has `addressable = true`, so it would reach nobody")
  end
  return setmetatable({ _topic = calls.user_topic(id) }, User)
end

return users
