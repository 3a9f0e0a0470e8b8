-- Topics: their rules, subscribing, publishing, history and presence.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, conns, jobs = prelude.app, prelude.calls, prelude.checks, prelude.conn, prelude.jobs
local resolve, can_wait, Fault = prelude.answers.resolve, jobs.can_wait, prelude.codes.TopicFault
local rawget, type, sort, find, sub = rawget, type, table.sort, string.find, string.sub
local effects, insist, views = prelude.effects, checks.insist, prelude.views

local NORMAL_CLOSURE, USER_PREFIX, byte = 1000, calls.user_topic(""), string.byte

local COUNT = checks.rule("a whole number, 0 or more", checks.bytes.holds)
local DELIVERY = checks.rule('"reliable" or "latest"', function(value)
  return value == "reliable" or value == "latest"
end)

local PUBLISH_OPTIONS, NO_OPTIONS = { kind = checks.kind, except = checks.string, wait = checks.boolean }, {}
local RECALL_OPTIONS = { last = COUNT, since = checks.string }
local TOPIC_OPTIONS =
  { allow = checks.callback, history = COUNT, expire = checks.positive, presence = checks.boolean, delivery = DELIVERY }

---@class lapps.TopicRules
---@field allow function?
---@field history integer
---@field expire number
---@field presence boolean?
---@field is_latest boolean
local DEFAULT_RULES = { history = 0, expire = 3600, is_latest = false }

---@class lapps.Topics
local topics = {}

local by_name, by_prefix = {}, {} ---@type table<string, lapps.TopicRules>, table<string, lapps.TopicRules>
-- Those of the prefixes, the longest first.
local lengths, has_length = {}, {} ---@type integer[], table<integer, true>

---Whether it is one by which `app.user` reaches a user.
---@param topic string
---@return boolean
function topics.is_reserved(topic)
  return byte(topic) == 0 and sub(topic, 1, #USER_PREFIX) == USER_PREFIX
end

---@param topic string
---@return lapps.TopicRules
function topics.rules_of(topic)
  if topics.is_reserved(topic) then
    checks.misuse("a topic's name cannot begin with " .. checks.show(USER_PREFIX))
  end
  local rules = by_name[topic]
  for i = 1, rules and 0 or #lengths do
    rules = by_prefix[sub(topic, 1, lengths[i])]
    if rules then
      break
    end
  end
  return rules or DEFAULT_RULES
end

local rules_of = topics.rules_of

---@param name string the script's call
---@param call function one of src/app/topics.rs
---@param topic string
---@param ... any
---@return any answer or nil
---@return string? reason
---@return integer? fault
function topics.call(name, call, topic, ...)
  local rules = rules_of(topic)
  return resolve(name, call(topic, rules.history, rules.expire, rules.is_latest, ...))
end

local call = topics.call

---@param pattern any
---@param options any
function app.topic(pattern, options)
  checks.argument("app.topic: the pattern", pattern, checks.string)
  local rules, is_prefix = checks.options("app.topic", options, TOPIC_OPTIONS), sub(pattern, -1) == "*"
  local known, name = is_prefix and by_prefix or by_name, is_prefix and sub(pattern, 1, -2) or pattern
  if not prelude.background.is_loading then
    checks.misuse("app.topic works only while the application loads")
  elseif known[name] then
    checks.misuse("app.topic: there are already rules for " .. checks.show(pattern))
  elseif find(name, "*", 1, true) then
    checks.misuse("app.topic: a `*` can only end the pattern")
  end
  rules.history, rules.expire = rules.history or 0, rules.expire or DEFAULT_RULES.expire
  rules.is_latest, known[name] = rules.delivery == "latest", rules
  if is_prefix and not has_length[#name] then
    has_length[#name], lengths[#lengths + 1] = true, #name
    sort(lengths, function(a, b)
      return a > b
    end)
  end
end

---@param name string the script's call
---@param options any
---@return (integer|string)?
function topics.recall_in(name, options)
  options = options == nil and NO_OPTIONS or checks.options(name, options, RECALL_OPTIONS)
  if options.last and options.since then
    checks.misuse(name .. ": give `last` or `since`, not both")
  end
  return options.last or options.since
end

---@param conn table
---@param topic string
---@param recall (integer|string)?
---@param count_max integer? of the connection's subscriptions
---@return string? position
---@return string? reason
---@return integer? fault
function topics.subscribe(conn, topic, recall, count_max)
  local rules, user, entry = rules_of(topic), rawget(conn, "user"), nil
  if rules.presence and type(user) == "table" then
    entry = insist("conn.user, for presence", calls.encode_json({ id = user.id, info = user.info }))
  end
  return call("conn:subscribe", calls.subscribe, topic, conn[1], can_wait(), recall, entry, count_max)
end

---@param topic any
---@param options any
---@return boolean
---@return string? position or "gap"
function conns.methods:subscribe(topic, options)
  conns.handle_of(self, "subscribe")
  checks.argument("conn:subscribe: the topic", topic, checks.string)
  local recall = topics.recall_in("conn:subscribe", options)
  local last_id = type(recall) ~= "string" and prelude.sockets.last_ids[self]
  local position, reason, fault = topics.subscribe(self, topic, last_id or recall)
  if last_id and fault == Fault.Gap then
    calls.send_gap(self[1], topic)
    position, reason, fault = topics.subscribe(self, topic, recall)
  end
  if fault == Fault.Gap or fault == Fault.Closed then
    return false, fault == Fault.Gap and "gap" or "closed"
  end
  return true, (insist("conn:subscribe", position, reason))
end

---@param topic any
---@return boolean
function conns.methods:unsubscribe(topic)
  local handle = conns.handle_of(self, "unsubscribe")
  checks.argument("conn:unsubscribe: the topic", topic, checks.string)
  return (insist("conn:unsubscribe", call("conn:unsubscribe", calls.unsubscribe, topic, handle, can_wait())))
end

---@param topic any
---@param info any
---@return boolean
function conns.methods:set_presence(topic, info)
  local handle, user = conns.handle_of(self, "set_presence"), rawget(self, "user")
  checks.argument("conn:set_presence: the topic", topic, checks.string)
  if not rules_of(topic).presence then
    checks.misuse("conn:set_presence: no app.topic(pattern, { presence = true }) covers " .. checks.show(topic))
  elseif type(user) ~= "table" then
    return false
  end
  local entry = insist("conn:set_presence", calls.encode_json({ id = user.id, info = info }))
  return (insist("conn:set_presence", call("conn:set_presence", calls.set_presence, topic, handle, entry)))
end

---After a room's commit. It cannot wait, or the effects of later commits would overtake it.
---@param name string the script's call
---@param topic string
---@param rules lapps.TopicRules
---@param ... any the message, as `calls.publish` takes it
local function publish_held(name, topic, rules, ...)
  local _, answer, reason = calls.publish(topic, rules.history, rules.expire, rules.is_latest, false, ...)
  insist(name, answer, reason)
end

---The data may change before the commit, and a fault in it is the handler's.
---@param name string the script's call
---@param topic string
---@param rules lapps.TopicRules
---@param data string|table|true
---@param options table
local function hold_publish(name, topic, rules, data, options)
  local is_binary, is_json = options.kind == "binary", type(data) == "table"
  local bytes = insist(name, calls.check_message(topic, 0, 0, false, data, is_binary, options.except))
  effects.hold(publish_held, name, topic, rules, bytes, is_binary, options.except, false, is_json)
end

---@param name string the script's call
---@param topic string
---@param rules lapps.TopicRules
---@param data any
---@param options table
function topics.publish(name, topic, rules, data, options)
  if views.is_view(data) then
    data = views.argument(data)
  elseif type(data) ~= "string" and type(data) ~= "table" then
    checks.misuse(name .. ": the data must be a string or a table, not " .. checks.show(data))
  end
  if effects.are_held() then
    hold_publish(name, topic, rules, data, options)
    return
  end
  local is_binary, except, handler = options.kind == "binary", options.except, options.wait ~= false and jobs.current
  -- Not through `call`, whose varying number of values would keep this path from compiling.
  local ticket, answer, reason =
    calls.publish(topic, rules.history, rules.expire, rules.is_latest, can_wait(), data, is_binary, except, handler)
  if ticket ~= 0 or answer == nil then
    insist(name, resolve(name, ticket, answer, reason))
  end
end

local publish = topics.publish

---@param topic any
---@param data any
---@param options any
function app.publish(topic, data, options)
  if type(topic) ~= "string" then
    checks.argument("app.publish: the topic", topic, checks.string)
  end
  options = options == nil and NO_OPTIONS or checks.options("app.publish", options, PUBLISH_OPTIONS)
  publish("app.publish", topic, rules_of(topic), data, options)
end

---@param name string the script's call
---@param topic string
---@param rules lapps.TopicRules
---@param code any
---@param reason any
function topics.disconnect(name, topic, rules, code, reason)
  code, reason = code or NORMAL_CLOSURE, reason or ""
  checks.argument(name .. ": the code", code, checks.number)
  checks.argument(name .. ": the reason", reason, checks.string)
  if effects.are_held() then
    insist(name, calls.close(0, code, ""))
    -- With a broker it waits.
    effects.hold(app.spawn, topics.disconnect, name, topic, rules, code, reason)
    return
  end
  local history, expire, is_latest, handler = rules.history, rules.expire, rules.is_latest, jobs.current
  reason = sub(reason, 1, 256)
  insist(name, resolve(name, calls.disconnect(topic, history, expire, is_latest, can_wait(), code, reason, handler)))
end

---@param topic any
---@param code any
---@param reason any
function app.disconnect(topic, code, reason)
  checks.argument("app.disconnect: the topic", topic, checks.string)
  topics.disconnect("app.disconnect", topic, rules_of(topic), code, reason)
end

---@param topic any
---@param options any
---@return table|false
---@return string? gap
function app.history(topic, options)
  checks.argument("app.history: the topic", topic, checks.string)
  local entries, reason, fault = call("app.history", calls.history, topic, topics.recall_in("app.history", options))
  if fault == Fault.Gap then
    return false, "gap"
  end
  return (insist("app.history", entries, reason))
end

---@param topic any
---@return table
function app.presence(topic)
  checks.argument("app.presence: the topic", topic, checks.string)
  if not rules_of(topic).presence then
    checks.misuse("app.presence: no app.topic(pattern, { presence = true }) covers " .. checks.show(topic))
  end
  return (insist("app.presence", call("app.presence", calls.presence, topic)))
end

return topics
