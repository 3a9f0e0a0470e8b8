-- The `conn` of a handler. It is made on first use, and so is each of its fields.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, calls, checks = prelude.native, prelude.calls, prelude.checks
local host, event, send, buffered = native.host, native.event, native.send, native.buffered
local send_json, views = calls.send_json, prelude.views
local getmetatable, rawget, setmetatable, type = getmetatable, rawget, setmetatable, type

-- The opcodes of RFC 6455.
local TEXT, BINARY = 1, 2
local SENT, NOT_UTF8 = prelude.codes.Sent.Yes, prelude.codes.Sent.NotUtf8

local NORMAL_CLOSURE = 1000
local DESCRIBED = { id = true, ip = true, protocol = true, params = true }

---@class lapps.Conns
local conns = {}

-- Each has its handle at index 1, or 0 once it has closed. Index 0 may then have the sketch of its description.
conns.by_slot = {} ---@type table<integer, table>

conns.methods = {} ---@type table<string, function>

local by_slot, methods, Conn = conns.by_slot, conns.methods, {}

---@param conn table
local function describe(conn)
  if not rawget(conn, "id") then
    local id, ip, protocol, params = calls.describe(rawget(conn, 0) or conn[1])
    conn.id, conn.protocol = id, protocol
    conn.ip, conn.params = rawget(conn, "ip") or ip, rawget(conn, "params") or params
  end
end

---@param conn table
---@param key any
---@return any
function Conn.__index(conn, key)
  local method = methods[key]
  if method then
    return method
  elseif key == "state" then
    conn.state = {}
  elseif DESCRIBED[key] then
    describe(conn)
  end
  return (rawget(conn, key))
end

---@param conn any
---@param name string
---@return integer
function conns.handle_of(conn, name)
  if getmetatable(conn) ~= Conn then
    checks.misuse("call it with a colon, as in conn:" .. name .. "(...)")
  end
  return conn[1]
end

local handle_of = conns.handle_of

---That of the last event.
---@return table
function conns.current()
  local conn = by_slot[event.slot]
  if not conn then
    conn = setmetatable({ event.handle }, Conn)
    by_slot[event.slot] = conn
  end
  return conn
end

---@param slot integer
---@param handle integer
---@return table
function conns.make(slot, handle)
  by_slot[slot] = setmetatable({ handle }, Conn)
  return by_slot[slot]
end

---Takes that of the last event from its slot, with the fields that only the host knows. A script may keep it.
---@return table
function conns.detach_current()
  local conn = conns.current()
  by_slot[event.slot] = nil
  conn[0] = not rawget(conn, "id") and calls.sketch(conn[1])
  if not conn[0] then
    describe(conn)
  end
  return conn
end

---@param handle integer
---@param data any
---@param kind any
---@param name string the script's call
---@return boolean
local function send_to(handle, data, kind, name)
  if kind ~= "binary" and kind ~= "text" and kind ~= nil then
    checks.argument(name .. ": the kind", kind, checks.kind)
  end
  local opcode, status = kind == "binary" and BINARY or TEXT, nil
  if type(data) == "string" then
    status = send(host, handle, opcode, data, #data)
  elseif type(data) == "table" then
    local is_sent, reason = send_json(handle, data, opcode == BINARY)
    return (checks.insist(name, is_sent, reason))
  elseif views.is_view(data) then
    status = send(host, handle, opcode, views.span(data))
  else
    checks.misuse(name .. ": the data must be a string or a table, not " .. checks.show(data))
  end
  if status == NOT_UTF8 then
    checks.misuse(name .. ': text must be UTF-8; for other bytes give the kind "binary"')
  end
  return status == SENT
end

conns.send_to = send_to

---@param data any
---@param kind any
---@return boolean
function methods:send(data, kind)
  return (send_to(handle_of(self, "send"), data, kind, "conn:send"))
end

---@param code any
---@param reason any
---@return boolean
function methods:close(code, reason)
  local handle = handle_of(self, "close")
  code, reason = code or NORMAL_CLOSURE, reason or ""
  checks.argument("conn:close: the code", code, checks.number)
  checks.argument("conn:close: the reason", reason, checks.string)
  return (checks.insist("conn:close", calls.close(handle, code, reason)))
end

---@return integer
function methods:buffered()
  return buffered(host, handle_of(self, "buffered"))
end

return conns
