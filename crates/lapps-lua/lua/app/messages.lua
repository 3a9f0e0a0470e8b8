-- Gives the `message` handler of `app.ws` its data, in the form that `receive` asks for.
--
-- Each route has a loop of its own, with its own bytecode. So LuaJIT compiles it for that one handler, and checks
-- what cannot change only once for a run of messages.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, event = prelude.calls, prelude.native.event
local dump, load = string.dump, load

---@class lapps.Messages
local messages = {}

---It has no upvalues, so that it can be copied.
---@param parts lapps.AppPrelude
---@param number integer the route's
---@param globals table
---@return fun(kind: integer?): integer?
local function make_loop(parts, number, globals)
  local INVALID_DATA, TOO_BIG = 1007, 1009
  local TEXT, BINARY = parts.codes.EventKind.Text, parts.codes.EventKind.Binary
  local host, last, next_event, jobs = parts.native.host, parts.native.event, parts.native.next_event, parts.jobs
  local current_conn, conclude, catch = parts.conn.current, parts.sockets.conclude, parts.errors.catch
  local take_view, release_view = parts.views.take, parts.views.release
  local to_string, xpcall = globals.to_string, globals.xpcall
  local route, close = parts.routes.all[number], parts.calls.close
  local handler, takes_view, decode = route.message, route.receive == "view", globals.decoders[route.receive]

  ---LuaJIT cannot compile the return of a handler that has called C. A function of its own gets back to compiled code.
  ---@param thread thread?
  ---@return integer? kind
  ---@return boolean is_for_this_route
  local function advance(thread)
    if jobs.dispatcher ~= thread then
      return nil, false
    end
    local kind = next_event(host, last)
    return kind, kind <= BINARY and last.route == number
  end

  return function(kind)
    local thread = jobs.dispatcher
    repeat
      local conn = current_conn()
      local data, serial, reason, is_too_large
      if takes_view then
        data, serial = take_view()
      elseif decode then
        data, reason, is_too_large = decode(true, route.limit)
      else
        data = to_string(last.payload.bytes, last.payload.length)
      end
      if reason then
        close(last.handle, is_too_large and TOO_BIG or INVALID_DATA, reason)
      else
        local ok, result, problem = xpcall(handler, catch, conn, data, kind == TEXT and "text" or "binary")
        if takes_view then
          release_view(serial)
        end
        if not ok or problem ~= nil then
          conclude(conn, route, "message", ok, result, problem)
        end
      end
      local goes_on
      kind, goes_on = advance(thread)
    until not goes_on
    return kind
  end
end

local TEMPLATE = dump(make_loop)
local GLOBALS = {
  to_string = require("ffi").string,
  xpcall = xpcall,
  decoders = { json = calls.decode_json, cbor = calls.decode_cbor },
}

local loops = {} ---@type table<integer, function>

---Handles the last event, which is a message, and those of its route that follow.
---@param kind integer
---@return integer? kind that of the next event; or nil once a handler has waited, and another dispatcher has taken over
function messages.receive(kind)
  local number = event.route
  local loop = loops[number]
  if not loop then
    loop = load(TEMPLATE, "", "b")(prelude, number, GLOBALS)
    loops[number] = loop
  end
  return (loop(kind))
end

return messages
