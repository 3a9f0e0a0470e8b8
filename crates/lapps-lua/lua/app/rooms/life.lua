-- Takes the host's tasks for the rooms that live in this Lua state, from each one's start to its stop.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, effects, errors, handlers = prelude.calls, prelude.effects, prelude.errors, prelude.handlers
local alarms, members, packing, requests = prelude.alarms, prelude.members, prelude.packing, prelude.requests
local run, finish, unanswered, plain = handlers.run, handlers.finish, requests.unanswered, prelude.plain
local event, now, take_task, xpcall = prelude.native.event, prelude.native.now, calls.take_room_task, xpcall

local Task, WARNING = prelude.codes.RoomTask, prelude.codes.Level.Warn

---@class lapps.RoomLife
local life = {}

local rooms = {} ---@type table<integer, lapps.Room>

-- Each loss is logged once, up to this many.
local LOSSES_MAX = 1000
local losses, loss_count = {}, 0 ---@type table<string, true>, integer

local function nothing() end

---@param room lapps.Room
---@param where string
---@param bytes string
---@param left_out string?
---@return string bytes
local function check_loss(room, where, bytes, left_out)
  local loss = left_out and room._kind.name .. where .. left_out
  if loss and not losses[loss] and loss_count < LOSSES_MAX then
    losses[loss], loss_count = true, loss_count + 1
    local fault = where == "room.state" and type(room.state) == "table" and plain.explain(room.state, where, true)
    local place = "the room " .. calls.encode_json(room.id) .. " of `" .. room._kind.name .. "`"
    local text = fault or ("`" .. left_out .. "` in " .. where .. " is not plain data")
    calls.log(WARNING, text .. ", and " .. place .. " does not keep it")
  end
  return bytes
end

---@param room lapps.Room
---@param number integer
local function forget(room, number)
  rooms[number], room._number = nil, nil
end

---@param room lapps.Room
---@param handler function
---@param alarm_bytes string
---@param member_bytes string
---@return string?, any
local function restore(room, handler, alarm_bytes, member_bytes)
  room.state = packing.restore(room._saved)
  alarms.unpack(room, alarm_bytes)
  members.unpack(room, member_bytes)
  return unanswered(room, handler)
end

---@param number integer
---@param name string the kind's
---@param id string
---@param epoch integer
---@param state string
---@param ... string
local function start(number, name, id, epoch, state, ...)
  local kind = prelude.kinds.by_name[name]
  local room = prelude.room.make(kind, number, id, epoch, state)
  rooms[number] = room
  local answer, rest = run(room, kind.start or nothing, restore, ...)
  if answer then
    finish(room, answer, rest)
  elseif room._number then
    calls.room_fail_start(number, handlers.failure(room, "`start`", rest))
    forget(room, number)
  end
end

---For a handler that nobody waits for.
---@param room lapps.Room
---@param what string
---@param handler function
---@param ... any
---@return string? state that of a strict room
---@return boolean has_failed
local function run_alone(room, what, handler, ...)
  local answer, rest = run(room, handler, unanswered, ...)
  if not answer then
    handlers.report(room, what, errors.is_refusal(rest) and errors.blame(handler, rest) or rest)
  end
  return answer and rest, not answer
end

---@type table<integer, fun(room: lapps.Room, ...: any)>
local TASKS = {}

TASKS[Task.Request] = function(room, act, seat, body)
  requests[act](room, seat, body)
end

TASKS[Task.Tick] = function(room, seconds)
  finish(room, "", (run_alone(room, "`tick`", room._kind.tick or nothing, seconds)))
end

TASKS[Task.Wake] = function(room)
  local away = members.first_away(room)
  if away and away._until <= now() and not (room._alarm_at and room._alarm_at < away._until) then
    return requests.leave(room, away, "closed")
  end
  local name, alarm = alarms.take_due(room)
  local handler = room._kind.alarms[name]
  if name and alarm and handler then
    local state, has_failed = run_alone(room, "the alarm `" .. name .. "`", handler, packing.unpack(alarm.data))
    if has_failed then
      alarms.put_off(room, name, alarm)
    end
    return finish(room, "", state)
  elseif name then
    calls.log(WARNING, "the alarm `" .. name .. "` of `" .. room._kind.name .. "` is dropped: the code has lost it")
  end
  finish(room, "")
end

TASKS[Task.Save] = function(room, is_durable)
  room._has_new_alarms = room._has_new_alarms or room._alarms ~= nil
  local is_wanted = is_durable and not room._is_strict
  finish(room, "", is_wanted and check_loss(room, "room.state", packing.graph(room.state)) or nil)
end

TASKS[Task.Stop] = function(room, why, is_forced)
  local state
  if is_forced then
    handlers.roll_back(room)
  elseif room._kind.stop then
    state = run_alone(room, "`stop`", room._kind.stop, why)
  end
  local number = room._number
  if number then
    state = state or room._is_strict and room._saved or check_loss(room, "room.state", packing.graph(room.state))
    finish(room, "", state, check_loss(room, "member.state or member.user", members.pack(room)))
    forget(room, number)
  end
end

TASKS[Task.Forget] = function(room)
  forget(room, room._number)
end

---@param task integer
---@param number integer
local function dispatch(task, number)
  if task == Task.Start then
    start(number, take_task())
  elseif task == Task.Effects then
    effects.settle(number, take_task())
  elseif rooms[number] then
    TASKS[task](rooms[number], take_task())
  end
end

function life.take_event()
  local task, number = event.code, event.route
  local ok, problem = xpcall(dispatch, errors.describe, task, number)
  if not ok then
    -- Only a lack of memory gets here. The room is given up as in a crash, or it would wait for ever.
    if task ~= Task.Effects then
      calls.room_give_up(number)
    end
    errors.report("a room", problem)
  end
end

return life
