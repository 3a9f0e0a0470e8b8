-- `conn:call`: the server asks an RPC client. The host picks the answer from among the client's messages.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, conns, answers = prelude.calls, prelude.checks, prelude.conn, prelude.answers
local null, Array, routes = prelude.codecs.null, prelude.values.Array, prelude.routes.all
local byte, next, rawget, setmetatable, type = string.byte, next, rawget, setmetatable, type

local CHANNEL, TIMEOUT_SECONDS = -4, 10
local OPTIONS = { timeout = checks.positive }
local NO_PARAMS = setmetatable({}, Array)

local LIST = checks.rule("a list", function(value)
  return type(value) == "table" and (rawget(value, 1) ~= nil or next(value) == nil)
end)

---A map begins with a byte from this one on in CBOR, and with a lower one in JSON.
local CBOR_MAP = 0xa0

---@return integer bytes that of the RPC route with the largest messages
local function largest_limit()
  local limit = 0
  for i = 1, #routes do
    limit = routes[i].target == "rpc" and routes[i].limit > limit and routes[i].limit or limit
  end
  return limit
end

local limit ---@type integer?

---@param bytes string a message with the method `_answer`
---@return any value or nil
---@return string? reason
local function read_answer(bytes)
  limit = limit or largest_limit()
  local message, reason = (byte(bytes) >= CBOR_MAP and calls.decode_cbor or calls.decode_json)(bytes, limit)
  if not message then
    return nil, reason
  elseif message.error ~= nil and message.error ~= null then
    local text = type(message.error) == "table" and message.error.message
    return nil, type(text) == "string" and text or "the client has failed"
  elseif type(message.params) == "table" and message.params[1] ~= null then
    return message.params[1]
  end
  return nil
end

---@param method any
---@param params any
---@param options any
---@return any value or nil
---@return string? reason
function conns.methods:call(method, params, options)
  local handle = conns.handle_of(self, "call")
  checks.argument("conn:call: the method", method, checks.string)
  checks.argument("conn:call: the params", params == nil and NO_PARAMS or params, LIST)
  options = checks.options("conn:call", options, OPTIONS)
  prelude.clients.check_wait("conn:call")
  if calls.is_raw(handle) then
    checks.misuse("conn:call is for connections of app.rpc")
  end
  local ticket, refusal = calls.ask(handle)
  if not ticket then
    return nil, refusal
  end
  params = params and next(params) ~= nil and params or NO_PARAMS
  local is_sent, fault = calls.send_document(handle, { cid = CHANNEL, id = ticket, method = method, params = params })
  if not is_sent then
    calls.cancel(ticket)
    checks.insist("conn:call", is_sent, fault)
    return nil, "closed"
  end
  local bytes, reason = answers.await_within(ticket, options.timeout or TIMEOUT_SECONDS)
  if not bytes then
    return nil, reason
  end
  return read_answer(bytes)
end
