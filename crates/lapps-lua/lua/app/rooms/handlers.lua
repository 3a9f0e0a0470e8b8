-- Runs one handler of a room. In a strict room, it then either commits all that the handler has done, or nothing.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, effects, errors, jobs = prelude.calls, prelude.effects, prelude.errors, prelude.jobs
local alarms, members, packing, turn = prelude.alarms, prelude.members, prelude.packing, prelude.turn
local running, catch, xpcall, ceil, room_finish = effects.rooms, errors.catch, xpcall, math.ceil, calls.room_finish

local STATE_BYTES_MAX, ANSWER_BYTES_MAX = calls.room_limits()

---An answer is true and the results, or a refusal, or false for an error that the owner has logged.
---@class lapps.Handlers
local handlers = { DONE = packing.pack(true), CRASHED = packing.pack(false) }

local DONE = handlers.DONE

---Takes the results of a script's function.
---@param handler function
---@param ... any
---@return string? answer
---@return any problem
function handlers.answer(handler, ...)
  local result, reason = ...
  if result == nil and reason ~= nil then
    return nil, errors.catch_returned(handler, reason)
  end
  local answer, fault = packing.pack(true, ...)
  if not answer or #answer > ANSWER_BYTES_MAX then
    return nil, errors.blame(handler, "the result cannot be sent: " .. (fault or "it has over 16 MiB"))
  end
  return answer
end

---Likewise, where nobody reads them.
---@param handler function
---@param result any
---@param reason any
---@return string? answer
---@return any problem
function handlers.no_answer(handler, result, reason)
  if result == nil and reason ~= nil then
    return nil, errors.catch_returned(handler, reason)
  end
  return DONE
end

---@param room lapps.Room
---@param handler function the script's, which is blamed for the state
---@param step fun(room: lapps.Room, handler: function, ...: any): string?, any
---@param ... any
---@return string? answer
---@return any state or the problem
local function perform(room, handler, step, ...)
  local answer, problem = step(room, handler, ...)
  if not (answer and room._is_strict) then
    return answer, problem
  end
  local state, fault = packing.tree(room.state)
  if type(room.state) ~= "table" then
    fault = "it must be a table, not " .. prelude.checks.show(room.state)
  elseif state and #state > STATE_BYTES_MAX then
    fault = "it has over 8 MiB; keep more in room.store"
  elseif state ~= room._saved then
    -- The encoder passes over metatables in silence, and names no key.
    fault = prelude.plain.explain(room.state, "room.state", false) or fault
  end
  if fault then
    return nil, errors.blame(handler, "room.state cannot be saved: " .. fault)
  end
  return answer, state
end

---@param room lapps.Room
function handlers.roll_back(room)
  turn.undo(room)
  if room._is_strict then
    calls.room_discard(room._number)
    room._effects, room._destroys, room._receipts = nil, nil, nil
    if packing.tree(room.state) ~= room._saved then
      room.state = packing.restore(room._saved)
    end
  end
end

---Runs `step(room, handler, ...)`, which gives an answer, or nil and a problem.
---@param room lapps.Room
---@param handler function
---@param step function
---@param ... any
---@return string? answer
---@return any state that of a strict room, or without an answer the problem
function handlers.run(room, handler, step, ...)
  local thread = jobs.current
  running[thread] = room
  local ok, answer, rest = xpcall(perform, catch, room, handler, step, ...)
  running[thread] = nil
  if ok and answer then
    room._undo = nil
    return answer, rest
  elseif room._number then
    handlers.roll_back(room)
  end
  return nil, ok and rest or errors.place(handler, answer)
end

---@param room lapps.Room
---@param what string the handler
---@param problem any
function handlers.report(room, what, problem)
  -- A handler that has outlasted its room fails at its next call, and the room's end has been logged.
  if room._number then
    errors.report(what .. " of the room " .. calls.encode_json(room.id) .. " of `" .. room._kind.name .. "`", problem)
  end
end

---@param room lapps.Room
---@param what string the handler
---@param problem any
---@return string answer for somebody who waits
function handlers.failure(room, what, problem)
  local refusal = errors.is_refusal(problem) and { code = problem.code, message = problem.message, data = problem.data }
  if refusal then
    refusal.headers = errors.headers[problem]
  end
  local answer = refusal and packing.pack(refusal)
  if not answer then
    handlers.report(room, what, problem)
  end
  return answer or handlers.CRASHED
end

---Ends the room's task.
---@param room lapps.Room
---@param answer string
---@param state string? if it is to be saved now
---@param member_bytes string? for a stop, which gives the state and the alarms even if they have not changed
function handlers.finish(room, answer, state, member_bytes)
  local number = room._number
  if not number then
    return
  end
  local away, time = room._away and members.first_away(room), room._alarm_at
  time = away and (not time or away._until < time) and away._until or time
  local is_saved = state ~= nil or room._is_strict
  local alarm_bytes = (member_bytes or is_saved and room._has_new_alarms) and alarms.pack(room) or nil
  local new_state = (member_bytes or state ~= room._saved) and state or nil
  room._saved = state or room._saved
  local wake_ms, batch = time and ceil(time * 1000), effects.take(room)
  room_finish(number, answer, #room.members, wake_ms, new_state, alarm_bytes, member_bytes, batch, room._destroys)
end

return handlers
