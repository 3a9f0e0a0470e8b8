-- The ways to a room: handles, `conn:join`, a route's messages, and the methods of RPC clients.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, conns, effects = prelude.calls, prelude.checks, prelude.conn, prelude.effects
local errors, jobs, kinds, packing, views = prelude.errors, prelude.jobs, prelude.kinds, prelude.packing, prelude.views
local await, check_wait, null = prelude.answers.await, prelude.clients.check_wait, prelude.codecs.null
local can_wait, insist = jobs.can_wait, checks.insist
local getmetatable, next, rawget, setmetatable = getmetatable, next, rawget, setmetatable
local type, unpack, room_call, room_member = type, unpack, calls.room_call, calls.room_member

local Act, TIMEOUT_SECONDS, ID_BYTES_MAX = prelude.codes.RoomAct, 10, 512
local CYCLE, NOT_MEMBER, INVALID_PARAMS, PARAMS_MAX = 508, 410, -32602, 255
local _, MESSAGE_BYTES_MAX = calls.room_limits()

local ID = checks.rule("1 to 512 bytes of UTF-8", function(value)
  return type(value) == "string" and #value > 0 and #value <= ID_BYTES_MAX and calls.is_utf8(value)
end)

local HANDLE_OPTIONS, NO_OPTIONS = {
  timeout = checks.rule("a number of seconds above 0, up to a day", function(value)
    return checks.positive.holds(value) and value <= 86400
  end),
  key = checks.rule("a string of up to 512 bytes", function(value)
    return type(value) == "string" and #value <= ID_BYTES_MAX
  end),
}, {}

---@class lapps.Callers
local callers = {}

---@class lapps.Handle
---@field _kind lapps.Kind
---@field _room string
---@field _timeout number
---@field _key string|false
local Handle = {}
Handle.__index = Handle

---@param name string the script's call
---@param face any
---@param id any
---@return string room as the host names it
---@return lapps.Kind
local function room_of(name, face, id)
  local kind = kinds.of(face) or checks.misuse(name .. " needs what app.room has returned, not " .. checks.show(face))
  ---@cast kind lapps.Kind
  checks.argument(name .. ": the id", id, ID)
  return kind.name .. "/" .. id, kind
end

---@param name string the script's call
---@param ... any
---@return string
local function pack(name, ...)
  local body, reason = packing.pack(...)
  if not body or #body > MESSAGE_BYTES_MAX then
    checks.misuse(name .. ": an argument cannot be sent: " .. (reason or "together they have over 16 MiB"))
  end
  return body --[[@as string]]
end

---@param reason string
---@param status integer
local function raise(reason, status)
  if status == CYCLE then
    checks.misuse(reason .. "; use `send` for one of the calls")
  end
  errors.refuse(status, reason)
end

---@param crash {code: integer, message: string} what stands for an error of the room's handler
---@param outcome any
---@param ... any
---@return any ...
local function open(crash, outcome, ...)
  if outcome ~= true then
    outcome = outcome or crash
    errors.refuse(outcome.code, outcome.message, outcome.data, outcome.headers)
  end
  return ...
end

local FOR_SERVER = { code = 500, message = "Internal Server Error" }
local FOR_CLIENT = { code = -32603, message = "Internal error" }

---Takes the results of a call of the host that gives a ticket, and gives the room's results.
---@param crash table
---@param ticket integer?
---@param reason any
---@param status any
---@return any ...
local function results(crash, ticket, reason, status)
  local answer
  if ticket then
    answer, reason, status = await(ticket)
  end
  if not answer then
    raise(reason, status)
  end
  return open(crash, packing.unpack(answer))
end

---Likewise where nobody reads them. The sender waits only for a room that is behind.
---@param ticket integer?
---@param reason any
---@param status any
local function pace(ticket, reason, status)
  if not ticket and status ~= NOT_MEMBER then
    raise(reason, status)
  elseif ticket and ticket ~= 0 then
    await(ticket)
  end
end

---@param id any
---@param options any
---@return lapps.Handle
function kinds.Face:get(id, options)
  if not kinds.of(self) then
    checks.misuse("call it with a colon, as in Kind:get(id)")
  end
  local room, kind = room_of("Kind:get", self, id)
  options = options == nil and NO_OPTIONS or checks.options("Kind:get", options, HANDLE_OPTIONS)
  local timeout = options.timeout or TIMEOUT_SECONDS
  return setmetatable({ _kind = kind, _room = room, _timeout = timeout, _key = options.key or false }, Handle)
end

---@param handle any
---@param name string the script's call
---@param call any
local function check_call(handle, name, call)
  if getmetatable(handle) ~= Handle then
    checks.misuse("call it with a colon, as in " .. name .. "(name, ...)")
  elseif not handle._kind.calls[call] then
    checks.misuse(name .. ": the `calls` of `" .. handle._kind.name .. "` have no function " .. checks.show(call))
  elseif prelude.background.is_loading then
    checks.misuse(name .. " at load time would run once on each worker; call it inside app.task(name, fn)")
  end
end

---@param name any
---@param ... any
---@return any ...
function Handle:call(name, ...)
  check_call(self, "handle:call", name)
  check_wait("handle:call")
  local body, own = pack("handle:call", self._key, name, ...), effects.rooms[jobs.current]
  local has_key, caller = self._key ~= false, own and own._number
  return results(FOR_SERVER, room_call(self._room, Act.Call, body, self._timeout, true, has_key, caller))
end

---@param handle lapps.Handle
---@param body string
---@param may_wait boolean
local function send(handle, body, may_wait)
  pace(room_call(handle._room, Act.Send, body, nil, may_wait, handle._key ~= false))
end

---@param name any
---@param ... any
function Handle:send(name, ...)
  check_call(self, "handle:send", name)
  local body = pack("handle:send", self._key, name, ...)
  if effects.are_held() then
    effects.hold(send, self, body, false)
    return
  end
  -- Two rooms that are behind, and wait for each other, would never go on.
  send(self, body, can_wait() and not effects.rooms[jobs.current])
end

---@param crash table
---@param conn table
---@param room string
---@param data any
---@return any ...
local function join(crash, conn, room, data)
  local user = rawget(conn, "user")
  -- What is not plain data stays behind, as at a reload.
  user = packing.pack(user) and user or prelude.plain.unpack((prelude.plain.pack({ user = user }))).user
  local body = pack("conn:join", conn.id, user, data)
  return results(crash, calls.room_join(conn[1], room, body, crash == FOR_CLIENT, TIMEOUT_SECONDS))
end

---@param conn table
---@param room string
---@param is_by_client boolean
---@return boolean was_member
local function leave(conn, room, is_by_client)
  local ticket = calls.room_leave(conn[1], room, is_by_client, TIMEOUT_SECONDS)
  if ticket then
    await(ticket)
  end
  return ticket ~= nil
end

---@param name string the script's call
local function check_outside_rooms(name)
  check_wait(name)
  if effects.rooms[jobs.current] then
    checks.misuse(name .. " cannot be called from a room's handler")
  end
end

---@param face any
---@param id any
---@param data any
---@return any result
function conns.methods:join(face, id, data)
  conns.handle_of(self, "join")
  check_outside_rooms("conn:join")
  return (join(FOR_SERVER, self, room_of("conn:join", face, id), data))
end

---@param face any
---@param id any
---@return boolean
function conns.methods:leave(face, id)
  conns.handle_of(self, "leave")
  check_outside_rooms("conn:leave")
  return leave(self, (room_of("conn:leave", face, id)), false)
end

---The `message` of a route that has none.
---@param conn table
---@param data any
---@param kind string
function callers.forward(conn, data, kind)
  local act = kind == "text" and Act.Text or Act.Binary
  if views.is_view(data) then
    data = views.argument(data)
  elseif type(data) ~= "string" then
    act, data = Act.Value, pack("a message for a room", data, kind)
  end
  local ticket, reason, status = room_member(conn[1], nil, act, data)
  if ticket ~= 0 then
    pace(ticket, reason, status)
  end
end

---@param name any
---@param id any
---@return string? room unless there is no such kind
---@return lapps.Kind?
local function named_by_client(name, id)
  if type(name) ~= "string" or not ID.holds(id) then
    errors.refuse(INVALID_PARAMS, "a room is named by its kind, and an id of 1 to 512 bytes")
  end
  local kind = kinds.by_name[name]
  return kind and name .. "/" .. id, kind
end

local extensions, UNDECLARED = prelude.extensions.methods, {}

---@param conn table
---@param _ boolean
---@param name any
---@param id any
---@param data any
---@return any
function extensions._join(conn, _, name, id, data)
  local room, kind = named_by_client(name, id)
  if not (room and calls.room_is_joined(conn[1], room)) then
    prelude.extensions.ask_allow(kind or UNDECLARED, "the kind of room", name, conn, id)
  end
  ---@cast room string
  if data == null then
    data = nil
  end
  return (join(FOR_CLIENT, conn, room, data))
end

---@param conn table
---@param _ boolean
---@param name any
---@param id any
function extensions._leave(conn, _, name, id)
  local room = named_by_client(name, id)
  if room then
    leave(conn, room, true)
  end
end

---@param conn table
---@param is_request boolean
---@param name any
---@param id any
---@param method any
---@param params any
---@return any
function extensions._call(conn, is_request, name, id, method, params)
  local room = named_by_client(name, id) or errors.refuse(NOT_MEMBER, "not a member of this room")
  params = (params == nil or params == null) and NO_OPTIONS or params
  local is_list = type(params) == "table" and #params <= PARAMS_MAX and (#params > 0 or next(params) == nil)
  if type(method) ~= "string" or not is_list then
    errors.refuse(INVALID_PARAMS, "`_call` takes a kind, an id, a method, and a list of up to 255 params")
  end
  local body = insist("_call", packing.pack(method, unpack(params)))
  if is_request then
    return (results(FOR_CLIENT, room_member(conn[1], room, Act.Method, body, TIMEOUT_SECONDS)))
  end
  pace(room_member(conn[1], room, Act.Method, body))
end

return callers
