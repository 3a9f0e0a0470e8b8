-- Drives a reactive service. Its callbacks are looked up on every call, as it may replace them.
local prelude = ... --[[@as lapps.Prelude]]
local name, report, native, failure = prelude.name, prelude.report, prelude.native, prelude.failure
local host, event, next_event, close = native.host, native.event, native.next_event, native.close
local globals, to_string, create, resume = _G, require("ffi").string, coroutine.create, coroutine.resume
local status = coroutine.status

local DISCONNECT, STOP = prelude.codes.ServiceEvent.Disconnect, prelude.codes.ServiceEvent.Stop
local INTERNAL_ERROR = 1011

-- Services end with `return ws:send(other, ...)`, and it is no fault of the sender's that the other has gone.
local NO_CONNECTION = prelude.refusals[prelude.codes.Refused.UnknownHandler]

local reactive = {}

---@param callback string
---@param ... any
local function call_if_present(callback, ...)
  local fn = globals[name][callback]
  if fn ~= nil then
    fn(...)
  end
end

---@param handler integer
local function disconnect(handler)
  local failed = failure.attempt(call_if_present, "onDisconnect", handler)
  if failed then
    report("onDisconnect", failed)
  end
end

---@param handler integer
---@param reason any what `onMessage` returned after its `false`
local function give_up(handler, reason)
  if reason ~= nil then
    report("onMessage", { fault = "raised", message = "it returned false: " .. failure.text_of(reason) })
  end
  close(host, handler, INTERNAL_ERROR, "", 0)
end

-- One loop takes every event of the instance's life, and waits inside `next_event`. That keeps it hot enough to be
-- compiled even when each turn brings one message. It has no `pcall`: an error ends the coroutine instead.
local function dispatch_raw()
  while true do
    local kind = next_event(host, event)
    if kind > DISCONNECT then
      local result, reason = globals[name].onMessage(event.handler, kind, to_string(event.bytes, event.length))
      if result == false and reason ~= NO_CONNECTION then
        give_up(event.handler, reason)
      end
    elseif kind == STOP then
      return
    else
      disconnect(event.handler)
    end
  end
end

-- Whose document is being handled.
local speaker ---@type integer?

-- Documents break traces, and the FFI is slow outside one. So this loop goes through the C API.
local function dispatch_lapps()
  local next_document = prelude.rpc.next_event
  while true do
    local kind, handler, message = next_document()
    if kind > DISCONNECT then
      speaker = handler
      local result, reason = globals[name].onMessage(handler, kind, message)
      if result == false and reason ~= NO_CONNECTION then
        give_up(handler, reason)
      end
    elseif kind == STOP then
      return
    else
      disconnect(handler)
    end
  end
end

---@return lapps.Failure?
function reactive.load()
  if name == "ws" then
    return { fault = "name", message = "a service's name becomes a global, and `ws` is the one that it sends with" }
  end
  return prelude.loader.load({ "onMessage" }, { "onStart", "onDisconnect", "onShutdown" })
end

---@return lapps.Failure?
function reactive.start()
  return (failure.attempt(call_if_present, "onStart"))
end

function reactive.serve()
  while true do
    local dispatcher = create(prelude.speaks_lapps and dispatch_lapps or dispatch_raw)
    local ok, raised = resume(dispatcher)
    if ok and status(dispatcher) == "dead" then
      break
    end
    report("onMessage", failure.of_thread(dispatcher, ok and "a callback cannot yield" or raised))
    close(host, speaker or event.handler, INTERNAL_ERROR, "", 0)
  end
  local failed = failure.attempt(call_if_present, "onShutdown")
  if failed then
    report("onShutdown", failed)
  end
end

return reactive
