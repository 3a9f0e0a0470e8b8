-- `app.tcp`: connections for protocols that the script speaks itself.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, clients, answers = prelude.calls, prelude.checks, prelude.clients, prelude.answers
local getmetatable, setmetatable = getmetatable, setmetatable

local OPTIONS = { timeout = checks.positive, tls = checks.boolean }

local PORT = checks.rule("a whole number from 1 to 65535", function(value)
  return clients.COUNT.holds(value) and value <= 65535
end)

local AMOUNT = checks.rule('"line", a number of bytes up to 16 MiB, or nil', function(value)
  return value == nil or value == "line" or checks.bytes.holds(value) and value <= 16 * 2 ^ 20
end)

---@class lapps.Tcp
---@field _held lapps.Held
---@field _guard ffi.cdata*
local Tcp = {}
Tcp.__index = Tcp

---@param name string
---@param self any
local function check_self(name, self)
  if getmetatable(self) ~= Tcp then
    checks.misuse("call it with a colon, as in " .. name .. "(...)")
  end
end

---@param name string
---@param self lapps.Tcp
---@param call function
---@param argument any
---@param is_vital boolean whether a failure leaves the connection of no use
---@return any result or nil
---@return string? reason
local function ask(name, self, call, argument, is_vital)
  clients.check_wait(name)
  if not self._held.number then
    return nil, "closed"
  end
  local result, reason = answers.await(checks.insist(name, call(self._held.number, argument)))
  -- Through the connection, which must not be collected during the wait.
  local held = self._held
  if not result and is_vital then
    clients.release(held)
  end
  return result, reason
end

---@param data any
---@return true? is_sent
---@return string? reason
function Tcp:send(data)
  check_self("tcp:send", self)
  checks.argument("tcp:send: the data", data, checks.string)
  return ask("tcp:send", self, calls.send_tcp, data, false)
end

---@param amount any
---@return string? data
---@return string? reason
function Tcp:receive(amount)
  check_self("tcp:receive", self)
  checks.argument("tcp:receive: the argument", amount, AMOUNT)
  return ask("tcp:receive", self, calls.receive_tcp, amount, false)
end

---@return true? is_secure
---@return string? reason
function Tcp:starttls()
  check_self("tcp:starttls", self)
  return ask("tcp:starttls", self, calls.secure_tcp, nil, true)
end

---@return boolean was_open
function Tcp:close()
  check_self("tcp:close", self)
  return clients.release(self._held)
end

---@param host any
---@param port any
---@param options any
---@return lapps.Tcp? connection
---@return string? reason
function prelude.app.tcp(host, port, options)
  checks.argument("app.tcp: the host", host, checks.string)
  checks.argument("app.tcp: the port", port, PORT)
  options = checks.options("app.tcp", options, OPTIONS)
  clients.check_wait("app.tcp")
  local held = clients.hold(calls.new_tcp())
  local tcp = setmetatable({ _held = held, _guard = clients.guard(held) }, Tcp)
  local is_open, reason = answers.await(checks.insist("app.tcp", calls.connect_tcp(held.number, host, port, options)))
  if not is_open then
    clients.release(held)
    return nil, reason
  end
  return tcp
end
