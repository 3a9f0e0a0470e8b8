-- The members of a room. The host knows each by its seat, which is a connection's place in the room.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, jobs, packing, turn = prelude.calls, prelude.checks, prelude.jobs, prelude.packing, prelude.turn
local running, plain, views, now = prelude.effects.rooms, prelude.plain, prelude.views, prelude.native.now
local getmetatable, rawget, rawset, setmetatable, type = getmetatable, rawget, rawset, setmetatable, type
local insist, sort, sub, room_send = checks.insist, table.sort, string.sub, calls.room_send

local NORMAL_CLOSURE = 1000

---@class lapps.Member
---@field id string
---@field user table?
---@field connected boolean
---@field resumed boolean
---@field _room lapps.Room
---@field _seat integer
---@field _place integer? in `room.members`, until it has left
---@field _state any
---@field _noted function[]? the undo list that has its state
---@field _until number? the end of its grace, while it is away
---@field _is_kicked boolean?
---@field _key any its user's id, in a room with `grace`

---Members who are away, each with the end of its grace. Those who have come back are skipped.
---@class lapps.Absences
---@field first integer
---@field last integer
---@field [integer] {member: lapps.Member, time: number}

---@class lapps.Members
local members = {}

local methods, Member = {}, {}

-- For each `room.members`, its members by id. It is made when a script first asks.
local indexes = setmetatable({}, { __mode = "k" }) ---@type table<table, table<string, lapps.Member>>

members.List = {
  __index = function(list, id)
    if type(id) ~= "string" then
      return nil
    elseif not indexes[list] then
      local index = setmetatable({}, { __mode = "v" })
      for i = 1, #list do
        index[list[i].id] = list[i]
      end
      indexes[list] = index
    end
    return indexes[list][id]
  end,
}

---In a strict room, a handler that fails leaves the state of each member as it has found it.
---@param member lapps.Member
local function note_state(member)
  local room = member._room
  if room._is_strict and running[jobs.current] == room and rawget(member, "_noted") ~= (room._undo or room) then
    local old = rawget(member, "_state")
    local bytes = old ~= nil and packing.tree(old)
    turn.on_failure(room, function()
      rawset(member, "_state", bytes and packing.restore(bytes) or old)
    end)
    rawset(member, "_noted", room._undo)
  end
end

---@param member lapps.Member
---@param key any
---@return any
function Member.__index(member, key)
  if key ~= "state" then
    return methods[key]
  end
  note_state(member)
  if rawget(member, "_state") == nil then
    rawset(member, "_state", {})
  end
  return member._state
end

---@param member lapps.Member
---@param key any
---@param value any
function Member.__newindex(member, key, value)
  if key == "state" then
    note_state(member)
  end
  rawset(member, key == "state" and "_state" or key, value)
end

---@param member any
---@param name string the script's call
---@return integer number that of its room
local function room_of(member, name)
  if getmetatable(member) ~= Member then
    checks.misuse("call it with a colon, as in " .. name .. "(...)")
  end
  return turn.number_of(member._room, name)
end

---@param name string the script's call
---@param data any
---@return string|table|true data as the host takes it
function members.sendable(name, data)
  if type(data) == "string" or type(data) == "table" then
    return data
  elseif not views.is_view(data) then
    checks.misuse(name .. ": the data must be a string or a table, not " .. checks.show(data))
  end
  return views.argument(data)
end

---@param data any
---@param kind any
---@return boolean
function methods:send(data, kind)
  local number = room_of(self, "member:send")
  if kind ~= "binary" and kind ~= "text" and kind ~= nil then
    checks.argument("member:send: the kind", kind, checks.kind)
  end
  local is_sent, reason = room_send(number, self._seat, members.sendable("member:send", data), kind == "binary")
  insist("member:send", is_sent, reason)
  return self.connected and not self._is_kicked
end

---@param code any
---@param reason any
function methods:close(code, reason)
  local number = room_of(self, "member:close")
  code, reason = code or NORMAL_CLOSURE, reason or ""
  checks.argument("member:close: the code", code, checks.number)
  checks.argument("member:close: the reason", reason, checks.string)
  if self._place and not self._is_kicked then
    insist("member:close", calls.room_close(number, self._seat, code, sub(reason, 1, 256)))
    self._is_kicked = true
    if self._room._is_strict then
      turn.on_failure(self._room, function()
        self._is_kicked = nil
      end)
    end
  end
end

---@param room lapps.Room
---@param user any
---@return any id unless the room cannot know this user again
local function user_key(room, user)
  return room._kind.grace > 0 and type(user) == "table" and user.id or nil
end

---@param room lapps.Room
---@param id string
---@param user table?
---@param seat integer
---@return lapps.Member
function members.add(room, id, user, seat)
  local list, key = room.members, user_key(room, user)
  local fields = { id = id, user = user, connected = true, resumed = false, _room = room, _seat = seat }
  fields._place = #list + 1
  local member = setmetatable(fields, Member)
  room._seats = room._seats or {}
  room._seats[seat], list[#list + 1] = member, member
  if key then
    room._users = room._users or {}
    room._users[key] = member
    member._key = key
  end
  if indexes[list] then
    indexes[list][id] = member
  end
  return member
end

---The last member takes its place in the list.
---@param member lapps.Member
function members.remove(member)
  local room, place = member._room, member._place --[[@as integer]]
  local list = room.members
  local last = list[#list]
  list[place], last._place = last, place
  list[#list] = nil
  room._seats[member._seat], member._place, member._until, member.connected = nil, nil, nil, false
  if member._key and room._users[member._key] == member then
    room._users[member._key] = nil
  end
  if indexes[list] and indexes[list][member.id] == member then
    indexes[list][member.id] = nil
  end
end

---@param room lapps.Room
---@param seat integer
---@return lapps.Member?
function members.in_seat(room, seat)
  return room._seats and room._seats[seat]
end

---The member that this user is already, in a room with `grace`.
---@param room lapps.Room
---@param user any
---@return lapps.Member?
function members.of_user(room, user)
  local key = user_key(room, user)
  local member = key and room._users and room._users[key]
  return member and not member._is_kicked and member or nil
end

---@param member lapps.Member
---@param seat integer
---@param user table?
---@param time number? the end of its grace, if it is away
function members.reseat(member, seat, user, time)
  local seats = member._room._seats
  seats[member._seat] = nil
  seats[seat], member._seat, member.user, member._until, member.connected = member, seat, user, time, not time
end

---@param member lapps.Member
---@param time number
local function note_absence(member, time)
  local away = member._room._away or { first = 1, last = 0 }
  member._room._away, member._until, member.connected = away, time, false
  away[away.last + 1], away.last = { member = member, time = time }, away.last + 1
end

---For a member whose connection has gone. Returns false if it cannot come back.
---@param member lapps.Member
---@return boolean
function members.begin_grace(member)
  if not member._key or member._is_kicked then
    return false
  elseif member.connected then
    note_absence(member, now() + member._room._kind.grace)
  end
  return true
end

---@param room lapps.Room
---@return lapps.Member? member the one whose grace ends first
function members.first_away(room)
  local away = room._away
  while away and away.first <= away.last do
    local absence = away[away.first]
    if absence.member._until == absence.time then
      return absence.member
    end
    away[away.first], away.first = nil, away.first + 1
  end
  room._away = nil
end

---@param room lapps.Room
---@return string bytes
---@return string? key of a value that is not plain, and was left out
function members.pack(room)
  local list = {}
  for i = 1, #room.members do
    local it = room.members[i]
    list[i] = { id = it.id, user = it.user, seat = it._seat, state = it._state }
    list[i].grace, list[i].kicked = it._until, it._is_kicked
  end
  if #list == 0 then
    return ""
  end
  return plain.pack(list)
end

---@param room lapps.Room
---@param bytes string
function members.unpack(room, bytes)
  local list, away = bytes ~= "" and plain.unpack(bytes) or {}, {}
  for i = 1, #list do
    local it = list[i]
    local member = members.add(room, it.id, it.user, it.seat)
    member._state, member._is_kicked = it.state, it.kicked
    away[#away + 1] = it.grace and { member = member, time = it.grace } or nil
  end
  sort(away, function(a, b)
    return a.time < b.time
  end)
  for i = 1, #away do
    note_absence(away[i].member, away[i].time)
  end
end

return members
