-- What a room does with each request: calls from the server's own code, and what its members do.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, errors, handlers = prelude.calls, prelude.checks, prelude.errors, prelude.handlers
local members, packing, stores, turn = prelude.members, prelude.packing, prelude.store, prelude.turn
local run, finish, failure, DONE = handlers.run, handlers.finish, handlers.failure, handlers.DONE
local answer_of, no_answer, in_seat, unpack = handlers.answer, handlers.no_answer, members.in_seat, packing.unpack

local Act, Ending = prelude.codes.RoomAct, prelude.codes.RoomEnding
local MEMBERS_MAX, INTERNAL_ERROR, FIRST_PRIVATE_CODE = 100000, 1011, 4000

local NOT_MEMBER = packing.pack({ code = 410, message = "not a member of this room" })
local UNKNOWN_METHOD = packing.pack({ code = -32601, message = "Method not found" })
local FULL = packing.pack({ code = 429, message = "this room has 100000 members already" })

---@class lapps.RoomRequests
---@field [integer] fun(room: lapps.Room, seat: integer, body: string) by the act
local requests = {}

local function nothing() end

---@param room lapps.Room
---@param handler function
---@param ... any
---@return string?, any
local function answered(room, handler, ...)
  return answer_of(handler, handler(room, ...))
end

---@param room lapps.Room
---@param handler function
---@param ... any
---@return string?, any
local function unanswered(room, handler, ...)
  return no_answer(handler, handler(room, ...))
end

requests.unanswered = unanswered

---@param room lapps.Room
---@param handler function
---@param key string
---@param ... any
---@return string?, any
local function answered_once(room, handler, key, ...)
  local answer, problem = stores.receipt(room, key), nil
  if not answer then
    answer, problem = answered(room, handler, ...)
    if answer then
      stores.keep_receipt(room, key, answer)
    end
  end
  return answer, problem
end

---@param room lapps.Room
---@param _ function
---@param key string
---@param refusal string
---@return string
local function keep_refusal(room, _, key, refusal)
  stores.keep_receipt(room, key, refusal)
  return refusal
end

---@param room lapps.Room
---@param is_awaited boolean
---@param key string|false
---@param name string
---@param ... any
local function call(room, is_awaited, key, name, ...)
  local handler = room._kind.calls[name]
  local answer, rest
  if not handler then
    rest = { fault = "raised", message = "the code that has this room has no such function among its `calls`" }
  elseif key then
    answer, rest = run(room, handler, answered_once, name .. "\0" .. key, ...)
  else
    answer, rest = run(room, handler, is_awaited and answered or unanswered, ...)
  end
  if answer then
    finish(room, answer, rest)
    return
  elseif not is_awaited and errors.is_refusal(rest) then
    handlers.report(room, "the call `" .. name .. "`", errors.blame(handler, rest))
  end
  answer = failure(room, "the call `" .. name .. "`", rest)
  -- A fault of the server may pass, so a repeated call tries again.
  if key and errors.is_refusal(rest) and rest.code < 500 and room._number then
    local is_kept, problem = run(room, handler, keep_refusal, name .. "\0" .. key, answer)
    answer = is_kept or failure(room, "the call `" .. name .. "`", problem)
  end
  finish(room, answer)
end

requests[Act.Call] = function(room, _, body)
  call(room, true, unpack(body))
end

requests[Act.Send] = function(room, _, body)
  call(room, false, unpack(body))
end

---A client must not be told of a failure once the method's changes have been committed.
---@param room lapps.Room
---@param handler function
---@param ... any
---@return string?, any
local function answered_for_wire(room, handler, ...)
  local result, reason = handler(room, ...)
  if room._is_strict and result ~= nil then
    local is_fit, fault = calls.encode_json(result)
    if not is_fit then
      return nil, errors.blame(handler, "the result cannot be sent: " .. fault)
    end
  end
  return answer_of(handler, result, reason)
end

---@param room lapps.Room
---@param member lapps.Member?
---@param name string
---@param ... any
local function call_method(room, member, name, ...)
  local handler = room._kind.methods[name]
  if not (member and handler) then
    finish(room, member and UNKNOWN_METHOD or NOT_MEMBER)
    return
  end
  local answer, rest = run(room, handler, answered_for_wire, member, ...)
  finish(room, answer or failure(room, "the method `" .. name .. "`", rest), answer and rest)
end

requests[Act.Method] = function(room, seat, body)
  call_method(room, in_seat(room, seat), unpack(body))
end

---A failure closes the connection, as it does on the connection's own route.
---@param room lapps.Room
---@param seat integer
---@param data any
---@param kind string
local function receive(room, seat, data, kind)
  local member, handler = in_seat(room, seat), room._kind.message
  if not (member and handler) then
    finish(room, "")
    return
  end
  local answer, rest = run(room, handler, unanswered, member, data, kind)
  if answer then
    finish(room, "", rest)
    return
  end
  local is_refusal = errors.is_refusal(rest)
  if not is_refusal then
    handlers.report(room, "`message`", rest)
  end
  if room._number then
    local code = is_refusal and rest.code > 0 and FIRST_PRIVATE_CODE + rest.code or INTERNAL_ERROR
    calls.room_close(room._number, seat, code, is_refusal and rest.message or "")
    member._is_kicked = true
  end
  finish(room, "")
end

requests[Act.Text] = function(room, seat, body)
  receive(room, seat, body, "text")
end

requests[Act.Binary] = function(room, seat, body)
  receive(room, seat, body, "binary")
end

requests[Act.Value] = function(room, seat, body)
  receive(room, seat, unpack(body))
end

---@param room lapps.Room
---@param handler function
---@param seat integer
---@param id string that of the connection
---@param user table?
---@param data any
---@return string?, any
local function join(room, handler, seat, id, user, data)
  local member = in_seat(room, seat) or members.of_user(room, user)
  if not member then
    local new = members.add(room, id, user, seat)
    turn.on_failure(room, function()
      members.remove(new)
    end)
    return answered(room, handler, new, data)
  end
  local old_seat, old_user, old_time = member._seat, member.user, member._until
  members.reseat(member, seat, user)
  turn.on_failure(room, function()
    members.reseat(member, old_seat, old_user, old_time)
  end)
  member.resumed = true
  local answer, problem = answered(room, handler, member, data)
  if answer and old_seat ~= seat then
    checks.insist("join", calls.room_unseat(room._number, old_seat, Ending.Replaced))
  end
  return answer, problem
end

requests[Act.Join] = function(room, seat, body)
  local was_seated, id, user, data = in_seat(room, seat), unpack(body)
  local answer, rest = nil, nil
  if #room.members < MEMBERS_MAX or was_seated or members.of_user(room, user) then
    answer, rest = run(room, room._kind.join or nothing, join, seat, id, user, data)
  end
  if not (answer or was_seated) and room._number then
    calls.room_unseat(room._number, seat, Ending.Silent)
  end
  finish(room, answer or rest and failure(room, "`join`", rest) or FULL, answer and rest)
end

---The member has left even if the handler fails.
---@param room lapps.Room
---@param member lapps.Member
---@param why string
function requests.leave(room, member, why)
  members.remove(member)
  local answer, rest = run(room, room._kind.leave or nothing, unanswered, member, member._is_kicked and "kicked" or why)
  if not answer then
    handlers.report(room, "`leave`", rest)
  end
  finish(room, DONE, answer and rest)
end

requests[Act.Leave] = function(room, seat)
  local member = in_seat(room, seat)
  if not member then
    finish(room, NOT_MEMBER)
    return
  end
  requests.leave(room, member, "left")
end

requests[Act.Disconnect] = function(room, seat)
  local member = in_seat(room, seat)
  if not member or members.begin_grace(member) then
    finish(room, "")
    return
  end
  requests.leave(room, member, "closed")
end

return requests
