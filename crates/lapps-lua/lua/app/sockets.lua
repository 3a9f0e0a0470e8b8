-- The life of a WebSocket connection: its upgrade, its handlers, and its move to new code.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, calls, errors, timers = prelude.native, prelude.calls, prelude.errors, prelude.timers
local conns, plain, request, routes = prelude.conn, prelude.plain, prelude.request, prelude.routes.all
local event, to_string, catch, by_slot = native.event, require("ffi").string, errors.catch, conns.by_slot
local next, rawget, type, xpcall, max, min = next, rawget, type, xpcall, math.max, math.min

local INTERNAL_ERROR, FIRST_PRIVATE_CODE, EXPIRED = 1011, 4000, 4401
local WARNING = prelude.codes.Level.Warn

-- The wall clock may be set meanwhile, or `exp` be lowered, so it is looked at this often at least.
local EXPIRY_CHECK_SECONDS = 60

-- The fields of a `conn` that it has after a reload too.
local LASTING = { id = true, ip = true, params = true, protocol = true, state = true, user = true }

---@class lapps.Sockets
local sockets = {}

---The `Last-Event-ID` of each event stream, until its `open` has returned.
sockets.last_ids = setmetatable({}, { __mode = "k" }) ---@type table<table, string>

---The RPC clients that have been told that responses carry ids. That holds even if a reload ends `concurrent`.
sockets.with_ids = setmetatable({}, { __mode = "k" }) ---@type table<table, true>

---@class lapps.Expiry: lapps.Deadline
---@field conn table

local expiries = {} ---@type table<table, lapps.Expiry>
local has_warned_of_loss = false

---@param conn table
local function forget_expiry(conn)
  if expiries[conn] then
    timers.unset(expiries[conn])
    expiries[conn] = nil
  end
end

---Closes the connection at `conn.user.exp`, as that is then.
---@param conn table
function sockets.watch_expiry(conn)
  forget_expiry(conn)
  local user = rawget(conn, "user")
  local exp = type(user) == "table" and rawget(user, "exp")
  if type(exp) ~= "number" then
    return
  end
  local left = exp - native.now()
  if left > 0 then
    expiries[conn] = { conn = conn, fire = sockets.meet_expiry }
    timers.set(expiries[conn], timers.clock() + max(min(left, EXPIRY_CHECK_SECONDS), 0.001))
  else
    calls.close(conn[1], EXPIRED, "the login has expired")
  end
end

---@param expiry lapps.Expiry
function sockets.meet_expiry(expiry)
  sockets.watch_expiry(expiry.conn)
end

---Takes the results of a protected handler that has failed, or may have.
---@param conn table
---@param route lapps.Route
---@param name string the handler's
---@param ... any
function sockets.conclude(conn, route, name, ...)
  local problem = errors.problem_of(route[name], ...)
  if errors.is_refusal(problem) and name ~= "close" then
    calls.close(conn[1], FIRST_PRIVATE_CODE + problem.code, problem.message)
  elseif problem then
    calls.close(conn[1], INTERNAL_ERROR, "")
    errors.report("`" .. name .. "` of " .. route.title, problem)
  end
end

function sockets.upgrade()
  local route, handle, slot = routes[event.route], event.handle, event.slot
  local req = request.take(route)
  req._is_upgrade = true
  if prelude.response.has_layers then
    if not prelude.middleware.admit(route, req) then
      return
    end
  elseif route.auth then
    local user, problem, challenge = request.authenticate(route.auth, req)
    if not user then
      return prelude.response.refuse("`auth` of " .. route.title, handle, problem, challenge)
    end
    req.user = user
  end
  local user = req.user
  local socket
  if route.addressable then
    socket = prelude.users.accept(handle, user.id)
  else
    socket = calls.accept(handle)
  end
  if socket then
    local conn = conns.make(slot, socket)
    conn.user = user
    sockets.last_ids[conn] = route.target == "sse" and req.headers["last-event-id"] or nil
    sockets.watch_expiry(conn)
  end
end

function sockets.open()
  local route = routes[event.route]
  if route.open then
    local conn = conns.current()
    sockets.conclude(conn, route, "open", xpcall(route.open, catch, conn))
    sockets.last_ids[conn] = nil
  end
end

-- It may send for as long as the connection lasts.
prelude.slow.patient[sockets.open] = true

function sockets.close()
  local route = routes[event.route]
  if not (route.close or by_slot[event.slot]) then
    return
  end
  local conn = conns.detach_current()
  conn[1] = 0
  forget_expiry(conn)
  prelude.spawned.end_with(conn)
  if route.close then
    local code, reason = event.code, to_string(event.payload.bytes, event.payload.length)
    sockets.conclude(conn, route, "close", xpcall(route.close, errors.describe, conn, code, reason))
  end
end

---@param message string
local function warn_of_loss(message)
  if not has_warned_of_loss then
    has_warned_of_loss = true
    calls.log(WARNING, message)
  end
end

function sockets.pack()
  if not by_slot[event.slot] then
    return
  end
  local conn = conns.detach_current()
  local user, state = rawget(conn, "user"), rawget(conn, "state")
  forget_expiry(conn)
  local is_addressed = routes[event.route].addressable or nil
  local has_ids = sockets.with_ids[conn]
  if user ~= nil or state ~= nil or is_addressed or has_ids then
    local bytes, left_out = plain.pack({ user = user, state = state, is_addressed = is_addressed, has_ids = has_ids })
    calls.keep_packed(event.handle, bytes)
    if left_out then
      warn_of_loss("`" .. left_out .. "` in conn.state or conn.user is not plain data, so the reload drops it")
    end
  end
  for key in next, conn do
    if type(key) == "string" and not (LASTING[key] or conns.methods[key]) then
      warn_of_loss("the reload drops `conn." .. key .. "`; keep it in conn.state")
    end
  end
end

function sockets.unpack()
  local conn, kept = conns.current(), plain.unpack(to_string(event.payload.bytes, event.payload.length))
  conn.user, conn.state, sockets.with_ids[conn] = kept.user, kept.state, kept.has_ids
  local is_addressable, id = routes[event.route].addressable, type(kept.user) == "table" and kept.user.id
  if kept.is_addressed and not is_addressable then
    calls.stop_addressing(event.handle)
  elseif is_addressable and not kept.is_addressed and type(id) == "string" then
    prelude.users.address(event.handle, id)
  end
  sockets.watch_expiry(conn)
end

return sockets
