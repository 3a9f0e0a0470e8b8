-- `app.connect`: WebSocket connections that the application opens itself.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, jobs, timers = prelude.app, prelude.calls, prelude.checks, prelude.jobs, prelude.timers
local native, answers, send_to = prelude.native, prelude.answers, prelude.conn.send_to
local host, event, clock, ffi = native.host, native.event, timers.clock, require("ffi")
local getmetatable, pairs, setmetatable, type, huge, gc = getmetatable, pairs, setmetatable, type, math.huge, ffi.gc
local match = string.match

local NORMAL_CLOSURE, GOING_AWAY = 1000, 1001
local TIMEOUT_SECONDS, IDLE_SECONDS = 10, 60
local Token = ffi.typeof("char[1]")

local OPTIONS = {
  headers = checks.rule("a table of strings, by name", function(value)
    if type(value) ~= "table" then
      return false
    end
    for name, text in pairs(value) do
      if type(name) ~= "string" or type(text) ~= "string" then
        return false
      end
    end
    return true
  end),
  protocols = checks.strings,
  timeout = checks.positive,
  max_message = checks.bytes,
  max_buffered = checks.bytes,
  idle_timeout = checks.seconds,
}

---What a task and the dispatcher know of a socket. It does not lead to the socket, so that can be collected.
---@class lapps.Line: lapps.Part
---@field handle integer 0 once it has ended
---@field owner lapps.Owner?
---@field listener lapps.Listener? the job that waits for it
---@field reason string? why it has ended
---@field code integer?
local Line = {}
Line.__index = Line

---@class lapps.Listener: lapps.Job
---@field line lapps.Line

---@class lapps.Connect
local connect = {}

-- Each socket has its line at index 1, and at 2 a token whose finalizer stops the line.
local Socket = {}
Socket.__index = Socket

-- Those that have a listener, by handle.
local awaited = {} ---@type table<integer, lapps.Line>

---Ends it in Lua, after the host has let go of it.
---@param code integer
---@param reason string
function Line:finish(code, reason)
  local listener = self.listener
  awaited[self.handle], self.handle, self.code, self.reason = nil, 0, code, reason
  if self.owner then
    self.owner[self] = nil
  end
  if listener then
    timers.unset(listener)
    timers.set(listener, clock())
  end
end

function Line:stop()
  if self.handle ~= 0 then
    calls.hang_up(self.handle, GOING_AWAY, "")
    self:finish(GOING_AWAY, "the task that opened the socket has ended")
  end
end

---@param line lapps.Line
local function forget_listener(line)
  awaited[line.handle], line.listener = nil, nil
end

---@param job lapps.Listener
local function give_up(job)
  forget_listener(job.line)
end

---@param job lapps.Listener
---@param wish {line: lapps.Line, deadline: number}
local function listen(job, wish)
  local line = wish.line
  awaited[line.handle], line.listener, job.line, job.on_stop = line, job, line, give_up
  if wish.deadline < huge then
    timers.set(job, wish.deadline)
  end
  calls.listen(line.handle)
end

---It waits even for what has already come, so that each message has its own time with the watchdog.
---@param socket table
---@param deadline number
---@return "opened"|"text"|"binary"|nil what nothing once the line has ended or the time is up
---@return string? bytes
local function hear(socket, deadline)
  local line = socket[1] ---@type lapps.Line
  while line.handle ~= 0 do
    jobs.wait(listen, { line = line, deadline = deadline })
    -- Through the socket, which must not be collected during the wait.
    forget_listener(socket[1])
    local what, bytes, code = calls.take_event(line.handle)
    if what == "ended" then
      calls.hang_up(line.handle, GOING_AWAY, "")
      line:finish(code, bytes)
    elseif what or clock() >= deadline then
      return what, bytes
    end
  end
end

function connect.deliver()
  local line = awaited[event.handle]
  local listener = line and line.listener
  if listener then
    timers.unset(listener)
    jobs.wake(listener)
  end
end

---@param socket any
---@param name string
---@return lapps.Line
local function line_of(socket, name)
  if getmetatable(socket) ~= Socket then
    checks.misuse("call it with a colon, as in socket:" .. name .. "(...)")
  end
  return socket[1]
end

---@param data any
---@param kind any
---@return boolean
function Socket:send(data, kind)
  return (send_to(line_of(self, "send").handle, data, kind, "socket:send"))
end

---@param timeout any
---@return string? data
---@return string? kind or a reason
---@return integer? code
function Socket:receive(timeout)
  local line = line_of(self, "receive")
  local deadline = huge
  if timeout ~= nil then
    checks.argument("socket:receive: the timeout", timeout, checks.seconds)
    deadline = clock() + timeout
  end
  if line.listener and line.handle ~= 0 then
    checks.misuse("socket:receive: another handler is already receiving from this socket")
  end
  local kind, data = hear(self, deadline)
  if kind then
    return data, kind
  end
  return nil, line.reason or "timeout", line.code
end

---@param code any
---@param reason any
---@return boolean
function Socket:close(code, reason)
  local line = line_of(self, "close")
  code, reason = code or NORMAL_CLOSURE, reason or ""
  checks.argument("socket:close: the code", code, checks.number)
  checks.argument("socket:close: the reason", reason, checks.string)
  local was_open = checks.insist("socket:close", calls.hang_up(line.handle, code, reason))
  if line.handle ~= 0 then
    line:finish(code, "the application has closed the socket")
  end
  return was_open
end

---@return integer
function Socket:buffered()
  return native.buffered(host, line_of(self, "buffered").handle)
end

---@param handle integer
---@return table
local function new_socket(handle)
  local line = setmetatable({ handle = handle, owner = jobs.owner }, Line)
  if line.owner then
    line.owner[line] = true
  end
  local token = gc(Token(), function()
    line:stop()
  end)
  return setmetatable({ line, token }, Socket)
end

---@param url any
---@param options any
---@return table? socket
---@return string? reason
function app.connect(url, options)
  checks.argument("app.connect: the URL", url, checks.string)
  local order = checks.options("app.connect", options, OPTIONS)
  order.url, order.timeout = url, order.timeout or TIMEOUT_SECONDS
  order.idle_timeout = order.idle_timeout or IDLE_SECONDS
  if not jobs.can_wait() then
    -- It raises, before there is a connection that nobody would take.
    jobs.sleep(0)
  end
  local deadline = clock() + order.timeout
  local handle, reason = answers.await(checks.insist("app.connect", calls.dial(order)))
  if not handle then
    return nil, reason
  end
  local socket = new_socket(handle)
  local has_opened, protocol = hear(socket, deadline)
  if not has_opened then
    reason = socket[1].reason or ("cannot connect to " .. match(url, "//([^/?#]*)") .. ": timed out")
    socket[1]:stop()
    return nil, reason
  end
  socket.protocol = protocol ~= "" and protocol or nil
  return socket
end

return connect
