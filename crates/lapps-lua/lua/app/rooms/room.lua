-- The `room` of a handler.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, members, turn = prelude.calls, prelude.checks, prelude.members, prelude.turn
local rawget, setmetatable, type, insist, room_send = rawget, setmetatable, type, checks.insist, calls.room_send

local EVERYBODY, NO_OPTIONS = 0, {}

local BROADCAST_OPTIONS = {
  kind = checks.kind,
  except = checks.rule("a member or its id", function(value)
    return type(value) == "string" or type(value) == "table" and rawget(value, "_seat") ~= nil
  end),
}

---@class lapps.RoomObjects
local rooms = {}

local methods, Room = { alarm = prelude.alarms.set }, {}

---Most rooms never use their store.
---@param room lapps.Room
---@param key any
---@return any
function Room.__index(room, key)
  if key == "store" then
    room.store = prelude.store.of(room)
    return room.store
  end
  return methods[key]
end

---@param data any
---@param options any
function methods:broadcast(data, options)
  local number = turn.number_of(self, "room:broadcast")
  options = options == nil and NO_OPTIONS or checks.options("room:broadcast", options, BROADCAST_OPTIONS)
  local except = type(options.except) == "string" and self.members[options.except] or options.except
  data = members.sendable("room:broadcast", data)
  local is_binary = options.kind == "binary" and type(data) ~= "table"
  local is_sent, reason = room_send(number, EVERYBODY, data, is_binary, type(except) == "table" and except._seat)
  insist("room:broadcast", is_sent, reason)
end

function methods:destroy()
  turn.number_of(self, "room:destroy")
  self._destroys = true
end

---@param kind lapps.Kind
---@param number integer
---@param id string
---@param epoch integer
---@param saved string
---@return lapps.Room room without its state, alarms and members
function rooms.make(kind, number, id, epoch, saved)
  local list, is_strict = setmetatable({}, members.List), kind.durable == true
  local room = { id = id, epoch = epoch, state = false, members = list, _kind = kind, _number = number, _saved = saved }
  room._is_strict = is_strict
  return setmetatable(room, Room)
end

return rooms
