-- The loop that takes an application's events. Like that of a service, it waits inside `next_event`, which keeps it
-- hot enough to be compiled together with the handlers.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, jobs, sockets, tasks = prelude.native, prelude.jobs, prelude.sockets, prelude.tasks
local host, event, next_event, collectgarbage = native.host, native.event, native.next_event, collectgarbage

local Kind = prelude.codes.EventKind
local TEXT, BINARY, CALL, REQUEST = Kind.Text, Kind.Binary, Kind.Call, Kind.Request
local receive, call, serve = prelude.messages.receive, prelude.rpc.call, prelude.response.serve
local RARER = {
  [Kind.RequestHead] = prelude.response.serve_head,
  [Kind.Visit] = prelude.middleware.visit,
  [Kind.Body] = prelude.uploads.deliver,
  [Kind.Upgrade] = sockets.upgrade,
  [Kind.Open] = sockets.open,
  [Kind.Close] = sockets.close,
  [Kind.Gone] = function() prelude.spawned.end_with(prelude.conn.by_slot[event.slot]) end,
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
  [Kind.Room] = prelude.life.take_event,
  [Kind.Heard] = prelude.connect.deliver,
}

local function dispatch()
  local thread = jobs.dispatcher
  local kind = next_event(host, event) ---@type integer?
  while kind do
    if kind == TEXT or kind == BINARY then
      kind = receive(kind)
    else
      if kind == CALL then
        call()
      elseif kind == REQUEST then
        serve()
      else
        RARER[kind]()
      end
      kind = jobs.dispatcher == thread and next_event(host, event) or nil
    end
  end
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
