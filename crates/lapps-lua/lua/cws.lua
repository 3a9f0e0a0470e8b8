-- The module `cws`, the WebSocket client.
local prelude = ... --[[@as lapps.Prelude]]
local ffi, native, report, of_thread = require("ffi"), prelude.native, prelude.report, prelude.failure.of_thread
local host, open, send, close = native.host, native.cws_open, native.cws_send, native.cws_close
local begin_pass, next_event, take_back = native.cws_begin_pass, native.cws_next_event, native.cws_take_back
local create, resume, status = coroutine.create, coroutine.resume, coroutine.status
local error, newproxy, tonumber, tostring, type = error, newproxy, tonumber, tostring, type
local to_string = ffi.string

local Pass = prelude.codes.PassEvent
local END, OPENED, CLOSED, VIOLATED = Pass.End, Pass.Opened, Pass.Closed, Pass.Violated

local CALLBACKS = { "onopen", "onmessage", "onclose", "onerror" }

-- Each costs some of the C stack, which LuaJIT does not watch.
local NESTED_PASSES_MAX = 100

local REASON_BYTES = 1024
local new_room = ffi.typeof("char[$]", REASON_BYTES) --[[@as fun(): ffi.cdata*]]

local event = ffi.new(prelude.exports.event_type) --[[@as lapps.Event]]
local nested_passes = 0

---Those of each socket that has not ended, by its handler.
---@type table<number, lapps.cws.Callbacks?>
local callbacks_of = {}

---A key stays until its finalizer has run.
---@type table<any, integer?>
local handler_of = setmetatable({}, { __mode = "k" })

local cws = {}

---@param sock any
function cws.close(sock)
  local handler = handler_of[sock]
  if handler then
    callbacks_of[handler] = nil
    close(host, handler)
  end
end

local prototype = newproxy(true)
getmetatable(prototype).__index = cws
getmetatable(prototype).__gc = cws.close

---@param uri any
---@param given any
---@return userdata?, string?
function cws.new(_, uri, given)
  if type(uri) ~= "string" or type(given) ~= "table" then
    return nil, "usage: cws:new(uri, callbacks), with a string and a table"
  end
  local callbacks = {}
  for i = 1, #CALLBACKS do
    local callback = given[CALLBACKS[i]]
    if callback and type(callback) ~= "function" then
      return nil, CALLBACKS[i] .. " must be a function, not a " .. type(callback) .. " value"
    end
    callbacks[CALLBACKS[i]] = callback
  end
  -- Made first: a finalizer that runs a pass must not find a connection that has no callbacks yet.
  local sock, room = newproxy(prototype), new_room()
  local handler = open(host, uri, #uri, room, REASON_BYTES)
  if handler <= 0 then
    return nil, to_string(room, -handler)
  end
  callbacks_of[handler], handler_of[sock] = callbacks, handler
  return sock
end

---@param handler any
---@param data any
---@param opcode any
---@return boolean, string?
function cws.send(_, handler, data, opcode)
  handler, opcode = tonumber(handler), tonumber(opcode)
  if opcode ~= 1 and opcode ~= 2 then
    return false, "the opcode, which follows the data, is 1 for text or 2 for binary"
  end
  if type(data) ~= "string" then
    if type(data) ~= "number" then
      return false, "the data must be a string, not a " .. type(data) .. " value"
    end
    data = tostring(data)
  end
  if not handler or not callbacks_of[handler] then
    return false, "there is no socket with this handler"
  end
  if not send(host, handler, opcode, data, #data) then
    return false, "the socket is not open; in cws:eventLoop, onopen, onclose or onerror will tell more"
  end
  return true
end

---@param callback? function
---@param ... any
local function call_if_present(callback, ...)
  if callback then
    callback(...)
  end
end

-- It has no `pcall`: an error ends the coroutine, and a new one takes over.
local function dispatch()
  while true do
    local kind = next_event(host, event)
    if kind == END then
      return
    end
    local handler, bytes = event.handler, to_string(event.bytes, event.length)
    take_back(host)
    local callbacks = callbacks_of[handler]
    if callbacks and kind < OPENED then
      if callbacks.onmessage then
        callbacks.onmessage(handler, bytes, kind)
      end
    elseif callbacks and kind == OPENED then
      call_if_present(callbacks.onopen, handler)
    elseif callbacks then
      callbacks_of[handler] = nil
      if kind == CLOSED then
        call_if_present(callbacks.onclose, handler, bytes)
      elseif kind == VIOLATED then
        call_if_present(callbacks.onclose, handler)
      else
        call_if_present(callbacks.onerror, handler, bytes)
      end
    end
  end
end

function cws.eventLoop()
  if nested_passes >= NESTED_PASSES_MAX then
    error("callbacks have nested cws:eventLoop " .. NESTED_PASSES_MAX .. " deep", 2)
  end
  if not begin_pass(host) then
    return
  end
  while true do
    local dispatcher = create(dispatch)
    nested_passes = nested_passes + 1
    local ok, raised = resume(dispatcher)
    nested_passes = nested_passes - 1
    if ok and status(dispatcher) == "dead" then
      return
    end
    take_back(host) -- Memory may have run out before the bytes were copied.
    report("a cws callback", of_thread(dispatcher, ok and "a callback cannot yield" or raised))
  end
end

return cws
