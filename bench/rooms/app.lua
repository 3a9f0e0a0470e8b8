-- The rows of bench/compare that have rooms. It needs one worker, as that deals out the counters.
local app = require "lapps"

local HOUR = 3600

local function start(room) room.state.count = room.state.count or 0 end

local function increment(room)
  room.state.count = room.state.count + 1
  return room.state.count
end

---@param name string
---@param options table
---@return table
local function counter(name, options)
  options.start, options.idle = options.start or start, options.idle or HOUR
  options.message = function(room, member, data, kind)
    increment(room)
    member:send(data, kind)
  end
  options.calls = {
    increment = increment,
    count = function(room) return room.state.count end,
    whereabouts = function(room) return { count = room.state.count, node = os.getenv("PORT") } end,
  }
  return app.room(name, options)
end

local counters = {
  plain = counter("plain", {}),
  durable = counter("durable", { durable = true }),
  sleepy = counter("sleepy", {
    durable = true,
    idle = 0.25,
    start = function(room)
      start(room)
      room:alarm("wake", app.now() + 24 * HOUR)
    end,
    alarms = { wake = start },
  }),
}

-- `lapps bench` has one URL for all its connections, so they join the rooms in turn.
local dealt = 0
app.ws("/counters/:kind/:rooms", {
  open = function(conn)
    dealt = dealt + 1
    conn:join(counters[conn.params.kind], tostring(dealt % tonumber(conn.params.rooms)))
  end,
})

app.get("/counts/:kind/:rooms", function(req)
  local counts = {}
  for place = 1, tonumber(req.params.rooms) do
    counts[place] = counters[req.params.kind]:get(tostring(place - 1)):call("count")
  end
  return counts
end)

local CALLERS, RETRY_SECONDS = 500, 0.01

-- Calls each of the rooms `ids`, and gives their answers. A call that fails is repeated for `patience` seconds.
app.post("/calls/:kind/:name", function(req)
  local wish, kind, name = req:json(), counters[req.params.kind], req.params.name
  local deadline, options = app.now() + wish.patience, { timeout = wish.timeout }
  local answers, taken, running, failure = {}, 0, CALLERS, nil

  local function ask(id)
    local handle = kind:get(id, options)
    while true do
      local has_returned, answer, reason = pcall(handle.call, handle, name)
      if has_returned and answer ~= nil then
        return answer
      elseif app.now() >= deadline then
        failure = ("room %s: %s"):format(id, tostring(answer or reason))
        return nil
      end
      app.sleep(RETRY_SECONDS)
    end
  end

  for _ = 1, CALLERS do
    app.spawn(function()
      while taken < #wish.ids and not failure do
        taken = taken + 1
        local place = taken
        answers[place] = ask(wish.ids[place])
      end
      running = running - 1
    end)
  end
  while running > 0 do
    app.sleep(0.005)
  end
  if failure then
    return failure, 503
  end
  return answers
end)

-- See lib/game-client.js for the messages.
local NO_INPUT, BINARY, ZERO = ("0"):rep(20), { kind = "binary" }, ("0"):byte()

local Game = app.room("game", {
  start = function(room)
    local state = room.state
    state.ticks, state.inputs, state.seats = 0, 0, { NO_INPUT, NO_INPUT, NO_INPUT, NO_INPUT }
  end,
  message = function(room, _, data)
    local state = room.state
    state.inputs = state.inputs + 1
    state.seats[data:byte(1) - ZERO + 1] = data
  end,
  tick_rate = 20,
  tick = function(room)
    local state = room.state
    local seats = state.seats
    state.ticks = state.ticks + 1
    room:broadcast(
      ("%010d%010d%s%s%s%s"):format(state.ticks, state.inputs, seats[1], seats[2], seats[3], seats[4]),
      BINARY
    )
  end,
})

app.ws("/games/:id", { open = function(conn) conn:join(Game, conn.params.id) end })
