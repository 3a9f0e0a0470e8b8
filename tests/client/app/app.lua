-- The server's side of the client's tests.
local app = require "lapps"

local function anyone()
  return true
end

app.topic("kept", { history = 1000, allow = anyone })
app.topic("short", { history = 3, allow = anyone })
app.topic("room", { history = 10, presence = true, allow = anyone })
app.topic("quote", { history = 1, delivery = "latest", allow = anyone })
app.topic("many:*", { history = 10, allow = anyone })
app.topic("private", { history = 10 })
app.topic("busy", {
  history = 10,
  allow = function()
    return app.shared:incr("asked") > 2 or app.fail(503, "not now")
  end,
})

local methods = {}

function methods.echo(_, value)
  return value
end

function methods.spell(_, value)
  return tostring(value)
end

function methods.refuse()
  app.fail(409, "taken", { by = "ann" })
end

function methods.count(_, key)
  return app.shared:incr(key)
end

function methods.peek(_, key)
  return app.shared:get(key) or 0
end

-- Answers once another connection has counted `key`.
function methods.hold(_, key)
  while not app.shared:get(key) do
    app.sleep(0.005)
  end
  return "held"
end

function methods.tell(conn, cid, ...)
  conn:notify(cid, ...)
end

function methods.ask(conn, method, ...)
  local value, reason = conn:call(method, { ... })
  return { value = value, reason = reason }
end

function methods.nudge(_, id, data)
  app.user(id):send(data)
end

function methods.move(conn, info)
  return conn:set_presence("room", info)
end

function methods.close(conn, code)
  conn:close(code, "as asked")
end

function methods.user(conn)
  return conn.user
end

function methods.join(conn, topic)
  conn:subscribe(topic)
end

function methods.publish(_, topic, first, last)
  for n = first, last or first do
    app.publish(topic, { n = n })
  end
end

function methods.publish_bytes(_, topic)
  app.publish(topic, "\0\255\128", { kind = "binary" })
end

local counter = {
  durable = true,
  grace = 60,
  allow = function(_, id) return id ~= "private" end,
  start = function(room) room.state.n = room.state.n or 0 end,
  join = function(room, member, data)
    -- A test names the status with which to refuse, and how often.
    if type(data) == "table" and data.refuse and app.shared:incr("refused:" .. room.id) <= data.times then
      app.fail(data.refuse, "not now")
    end
    member:send("welcome")
    return { n = room.state.n, data = data, resumed = member.resumed }
  end,
  methods = {},
}

function counter.methods.add(room, _, amount)
  room.state.n = room.state.n + amount
  room:broadcast({ n = room.state.n })
  return room.state.n
end

function counter.methods.once(room, member, key)
  if not room.store:get(key) then
    room.store:put(key, counter.methods.add(room, member, 1))
  end
  return room.store:get(key)
end

function counter.methods.bytes(room) room:broadcast("\0\255", { kind = "binary" }) end
function counter.methods.refuse(_, _, status) app.fail(status, "as asked") end
function counter.methods.members(room) return #room.members end
function counter.methods.node() return os.getenv("NODE") end
function counter.methods.destroy(room) room:destroy() end

local Counter = app.room("counter", counter)
app.room("passing", { allow = anyone })

function methods.evict(conn, id)
  return conn:leave(Counter, id)
end

-- The server joins each connection by itself, to a room that `allow` would refuse.
app.rpc("/seated", {
  methods = methods,
  open = function(conn) conn:join(Counter, "private") end,
})

app.rpc("/api", {
  addressable = true,
  methods = methods,
  -- A token is a name, and may go on with ":" and the seconds for which it holds.
  auth = function(req)
    local name, seconds = (req.query.access_token or "guest"):match("^(%a+):?([%d.]*)$")
    local exp = tonumber(seconds) and app.now() + tonumber(seconds)
    return name and { id = name, info = { initial = name:sub(1, 1) }, exp = exp }
  end,
})

-- The server subscribes each connection by itself.
app.rpc("/pushed/:topic/:last", {
  methods = methods,
  open = function(conn)
    conn:subscribe(conn.params.topic, { last = tonumber(conn.params.last) })
  end,
})

app.rpc("/limited", {
  methods = methods,
  rate = 10,
  open = function(conn)
    for n = 1, 50 do
      conn:subscribe("many:" .. n)
    end
  end,
})

app.ws("/raw", function(conn)
  conn:send("hello")
end)

app.static("/", "public")
