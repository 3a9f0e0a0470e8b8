-- Kinds of room that run the Lua which a test sends, and say on stdout what happens to them.
local app = require("lapps")

local EDITION = 1

-- Tells one worker from another, on any node.
local WORKER = (os.getenv("NODE") or "0") .. ":" .. math.random(2 ^ 40)

local kinds = {}

local function run(code, ...)
  local chunk = assert(load("local app, kinds, EDITION, WORKER, room, member, data = ... " .. code))
  return chunk(app, kinds, EDITION, WORKER, ...)
end

local function say(...)
  print(table.concat({ ... }, " "))
end

local function declare(name, options)
  options.allow = function(_, id)
    return id ~= "private"
  end
  options.start = function(room)
    say("start", name, room.id, EDITION)
    run(room.state.on_start or "", room)
  end
  options.stop = function(room, why)
    say("stop", name, room.id, why)
  end
  options.join = function(room, member, data)
    run(data and data.run or "", room, member)
    return { id = member.id, resumed = member.resumed, count = room.state.count or 0 }
  end
  options.leave = function(room, member, why)
    say("leave", name, room.id, member.user.id, why)
  end
  options.message = function(room, member, data, kind)
    if data == "fail" then
      app.fail(409, "no")
    end
    member:send(data, kind)
    room.state.count = (room.state.count or 0) + 1
  end
  options.methods = {
    run = function(room, member, code, data)
      return run(code, room, member, data)
    end,
  }
  options.calls = {
    run = function(room, code, data)
      return run(code, room, nil, data)
    end,
    -- The history that the tests check: each token's number, and the order of all.
    add = function(room, token)
      local count = (room.state.count or 0) + 1
      room.state.count = count
      room.store:put(("%08d"):format(count), token)
      room:broadcast({ count = count })
      return count
    end,
  }
  options.alarms = {
    run = function(room, code)
      run(code, room)
    end,
  }
  options.alarms.other = options.alarms.run
  kinds[name] = app.room(name, options)
end

declare("strict", { durable = true })
declare("periodic", { durable = 0.05 })
declare("plain", {})
declare("patient", { grace = 30 })
declare("hasty", { grace = 0.2 })
declare("brief", { idle = 0.05 })
declare("sleepy", { durable = true, idle = 0.05 })
declare("ticking", {
  tick_rate = 100,
  tick = function(room, dt)
    room.state.ticks, room.state.time = (room.state.ticks or 0) + 1, (room.state.time or 0) + dt
    room:broadcast({ count = room.state.ticks })
  end,
})

app.topic("news", {
  allow = function()
    return true
  end,
})

local function auth(req)
  return { id = req.query.access_token or "guest" }
end

app.rpc("/rpc", {
  auth = auth,
  methods = {
    run = function(conn, code)
      return run(code, nil, conn)
    end,
    -- What it raises is the answer too, so that a test can read the message.
    try = function(conn, code)
      local ok, result = pcall(run, code, nil, conn)
      return ok and "no error" or tostring(result)
    end,
    call = function(_, kind, id, options, ...)
      return kinds[kind]:get(id, options):call(...)
    end,
  },
})

for _, form in ipairs({ "string", "json", "view" }) do
  app.ws("/" .. form .. "/:kind/:id", {
    auth = auth,
    receive = form,
    open = function(conn)
      conn:join(kinds[conn.params.kind], conn.params.id)
    end,
  })
end
