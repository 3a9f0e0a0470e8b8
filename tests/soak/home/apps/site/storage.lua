local app = require "lapps"

local function add(room)
  room.state.count = (room.state.count or 0) + 1
  room.store:put("last", room.state.count)
  return room.state.count
end

-- Each is unloaded between two visits, and must come back with its count.
local Tally = app.room("tally", { durable = true, idle = 0.5, calls = { add = add } })

-- Each has one visit, and then ends.
local Match = app.room("match", {
  idle = 0.5,
  message = function(room, _, text) room:broadcast(add(room) .. " " .. text) end,
  tick = function(room) room.state.ticks = (room.state.ticks or 0) + 1 end,
})

app.post("/tallies/:id", function(req) return { Tally:get(req.params.id):call("add") } end)
app.ws("/matches/:id", { open = function(conn) conn:join(Match, conn.params.id) end })

local databases = { sqlite = app.sqlite("soak.sqlite"), postgres = app.postgres(os.getenv("DATABASE_URL")) }
for name, db in pairs(databases) do
  db:migrate("migrations")
  app.post("/notes/" .. name, function(req)
    db:transaction(function(tx)
      tx:execute("update notes set version = version + 1, body = $1", req.body)
      if req.query.refuse then
        app.fail(409)
      end
    end)
    return db:query("select version, body from notes")[1]
  end)
end

local redis = app.redis(os.getenv("REDIS_URL"))
app.post("/notes/redis", function(req)
  if req.query.refuse then
    app.fail(pcall(redis.call, redis, "HGET", "version", "field") and 500 or 409)
  end
  redis:call("SET", "body", req.body)
  return { version = redis:call("INCR", "version"), body = redis:call("GET", "body") }
end)

app.post("/files", { stream = true }, function(req)
  for part in req:parts() do
    part:save("uploads/file")
  end
  return "", 204
end)
app.get("/files", function() return app.file("uploads/file") end)
