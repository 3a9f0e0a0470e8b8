-- The loop that takes an application's events. Like that of a service, it waits inside `next_event`, which keeps it
-- hot enough to be compiled together with the handlers.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, jobs, sockets, tasks = prelude.native, prelude.jobs, prelude.sockets, prelude.tasks
local host, event, next_event, to_string = native.host, native.event, native.next_event, require("ffi").string
local routes, current_conn, catch, xpcall = prelude.routes.all, prelude.conn.current, prelude.errors.catch, xpcall
local collectgarbage = collectgarbage

local Kind = prelude.codes.EventKind
local TEXT, BINARY, CALL, REQUEST = Kind.Text, Kind.Binary, Kind.Call, Kind.Request
local call, serve = prelude.rpc.call, prelude.response.serve
local RARER = {
  [Kind.RequestHead] = prelude.response.serve_head,
  [Kind.Body] = prelude.uploads.deliver,
  [Kind.Upgrade] = sockets.upgrade,
  [Kind.Open] = sockets.open,
  [Kind.Close] = sockets.close,
  [Kind.Writable] = prelude.response.wake_writers,
  [Kind.Alarm] = prelude.timers.fire_first,
  [Kind.Pack] = sockets.pack,
  [Kind.Unpack] = sockets.unpack,
  [Kind.Load] = prelude.loading.run,
  [Kind.StartTasks] = tasks.start,
  [Kind.Retire] = tasks.retire,
  [Kind.Stop] = tasks.stop,
  [Kind.Leave] = jobs.leave,
  [Kind.Answer] = prelude.answers.deliver,
  [Kind.Heard] = prelude.connect.deliver,
}

local function dispatch()
  local thread = jobs.dispatcher
  repeat
    local kind = next_event(host, event)
    if kind == TEXT or kind == BINARY then
      local route, conn = routes[event.route], current_conn()
      local data = to_string(event.payload.bytes, event.payload.length)
      local ok, result, reason = xpcall(route.message, catch, conn, data, kind == TEXT and "text" or "binary")
      if not ok or reason ~= nil then
        sockets.conclude(conn, route, "message", ok, result, reason)
      end
    elseif kind == CALL then
      call()
    elseif kind == REQUEST then
      serve()
    else
      RARER[kind]()
    end
  until jobs.dispatcher ~= thread
end

return {
  run = function()
    jobs.drive(dispatch)
  end,
  ---A step would start a collector that the script has stopped.
  ---@param kibibytes integer
  ---@return boolean ends_cycle
  collect = function(kibibytes)
    ---@diagnostic disable-next-line: param-type-mismatch
    return not collectgarbage("isrunning") or collectgarbage("step", kibibytes)
  end,
}
