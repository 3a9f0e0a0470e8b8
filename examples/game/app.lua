-- A race for gems, in matches of up to four. Run it with `lapps run examples/game`.
local app = require "lapps"

local WIDTH, HEIGHT, SPEED, REACH = 160, 100, 45, 5
local SEATS, GEMS, GEM_POINTS = 4, 6, 1
local ROUND_SECONDS = tonumber(os.getenv("ROUND_SECONDS")) or 90

-- Matchmaking. One room hands out every seat, so two players never get the same one.
local lobby = app.room("lobby", {
  idle = ROUND_SECONDS, -- It outlasts the matches that it has made.
  start = function(room) room.state.matches = room.state.matches or {} end,
  calls = {
    -- Gives the match that this user is in, or else one with a free seat and time to play, or else a new one.
    find = function(room, user_id)
      local open
      for id, match in pairs(room.state.matches) do
        if match.ends <= app.now() then
          room.state.matches[id] = nil
        elseif match.seats[user_id] then
          return id
        elseif #match.free > 0 and match.ends - app.now() > ROUND_SECONDS / 3 then
          open = id
        end
      end
      if not open then
        open = ("%.6f"):format(app.now())
        room.state.matches[open] = { ends = app.now() + ROUND_SECONDS, seats = {}, free = {} }
        for seat = SEATS, 1, -1 do
          table.insert(room.state.matches[open].free, seat)
        end
      end
      local match = room.state.matches[open]
      match.seats[user_id] = table.remove(match.free)
      return open
    end,

    ticket = function(room, id, user_id)
      local match = room.state.matches[id]
      return match and match.seats[user_id] and { seat = match.seats[user_id], ends = match.ends }
    end,

    release = function(room, id, user_id)
      local match = room.state.matches[id]
      if match and match.seats[user_id] then
        table.insert(match.free, match.seats[user_id])
        match.seats[user_id] = nil
      end
    end,
  },
}):get("main")

---@return {x: number, y: number}
local function somewhere()
  return { x = math.random(REACH, WIDTH - REACH), y = math.random(REACH, HEIGHT - REACH) }
end

---@param value any
---@param limit number
---@return boolean
local function is_within(value, limit)
  return type(value) == "number" and value >= 0 and value <= limit
end

---@param player table the state of a member
---@param gems table[]
---@param dt number
local function move(player, gems, dt)
  local dx, dy = player.aim.x - player.x, player.aim.y - player.y
  local share = math.min(1, SPEED * dt / math.max(math.sqrt(dx ^ 2 + dy ^ 2), 0.001))
  player.x, player.y = player.x + dx * share, player.y + dy * share
  for i, gem in ipairs(gems) do
    if (gem.x - player.x) ^ 2 + (gem.y - player.y) ^ 2 < REACH ^ 2 then
      gems[i], player.score = somewhere(), player.score + GEM_POINTS
    end
  end
end

app.room("match", {
  grace = 20,
  allow = function(conn, id) return lobby:call("ticket", id, conn.user.id) ~= nil end,

  start = function(room)
    room.state.gems = room.state.gems or {}
    for i = #room.state.gems + 1, GEMS do
      room.state.gems[i] = somewhere()
    end
  end,

  join = function(room, member)
    if not member.resumed then
      local ticket, spot = lobby:call("ticket", room.id, member.user.id) or app.fail(403), somewhere()
      member.state = { seat = ticket.seat, x = spot.x, y = spot.y, aim = spot, score = 0 }
      room.state.ends = ticket.ends
      room:alarm("finish", ticket.ends)
    end
    return { seat = member.state.seat }
  end,

  leave = function(room, member) lobby:send("release", room.id, member.user.id) end,

  methods = {
    -- A player only says where it wants to go. The tick decides where it is.
    aim = function(_, member, x, y)
      if not (is_within(x, WIDTH) and is_within(y, HEIGHT)) then
        app.fail(400, "that is outside the field")
      end
      member.state.aim = { x = x, y = y }
    end,
  },

  tick = function(room, dt)
    local players = {}
    for i, member in ipairs(room.members) do
      local player = member.state
      if member.connected then
        move(player, room.state.gems, dt)
      end
      players[i] = { seat = player.seat, x = player.x, y = player.y, score = player.score }
      players[i].name, players[i].away = member.user.name, not member.connected
    end
    room:broadcast({ players = players, gems = room.state.gems, seconds = room.state.ends - app.now() })
  end,

  alarms = { finish = function(room) room:destroy() end },
})

app.rpc("/play", {
  -- A tab makes up a secret, which no other player sees. For real logins, put `app.jwt { ... }` here.
  auth = function(req)
    local secret, name = req.query.access_token or "", req.query.name or ""
    return #secret >= 16 and #secret <= 64 and #name <= 48 and { id = secret, name = name }
  end,
  max_message = 1024,
  rate = 100,
  methods = { find = function(conn) return lobby:call("find", conn.user.id) end },
})

app.static("/", "public")
