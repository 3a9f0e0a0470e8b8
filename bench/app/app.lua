-- Every row of bench/compare, as an application.
local app = require "lapps"

-- With RECEIVE, the routes that can take their messages without a Lua string do so.
local receives = os.getenv("RECEIVE") ~= nil
local view = receives and "view" or nil

---@param route table
---@param handle fun(conn: table, document: table)
---@return table
local function taking_json(route, handle)
  route.receive = receives and "json" or nil
  route.message = receives and handle or function(conn, data) handle(conn, app.json.decode(data)) end
  return route
end

app.ws("/json", taking_json({}, function(conn, document)
  document.ok = true
  conn:send(document)
end))

local room = { open = function(conn) conn:subscribe("room:" .. conn.params.room) end }
app.ws("/topics/:room", taking_json(room, function(conn, document)
  document.ok = true
  app.publish("room:" .. conn.params.room, document)
end))

app.post("/json", function(req)
  local document = req:json()
  document.ok = true
  return document
end)

local db = app.postgres(os.getenv("DATABASE_URL") or "postgres://postgres@localhost")
app.ws("/postgres", function(conn, data)
  local key = data:byte(1) * 32 + data:byte(2)
  local row = db:query("select id, name, email, score, active from users where id = $1", key)[1]
  row.request = data
  conn:send(row)
end)

local redis = app.redis(os.getenv("REDIS_URL") or "redis://localhost")
app.ws("/redis", function(conn, data)
  redis:call("SET", "key:" .. data:sub(1, 2), data)
  conn:send(data)
end)

app.get("/hello/:name", function(req) return "Hello " .. req.params.name end)
app.static("/static", "public")

app.ws("/echo", {
  receive = view,
  max_message = tonumber(os.getenv("MESSAGE_BYTES_MAX")), -- Set only for a row that is past the default.
  message = function(conn, data, kind) conn:send(data, kind) end,
})

app.rpc("/rpc", { methods = { echo = function(_, ...) return { ... } end } })

app.ws("/fanout", {
  receive = view,
  message = function(conn, data, kind)
    if #data == #"subscribe" and tostring(data) == "subscribe" then
      conn:subscribe("all")
    else
      app.publish("all", data, { kind = kind })
    end
  end,
})

app.ws("/heavy", function(conn, data, kind)
  local digest = 0
  for i = 1, 100000 do
    digest = (digest * 31 + data:byte(i % #data + 1)) % 1000003
  end
  conn.state.digest = digest
  conn:send(data, kind)
end)

app.topic("feed:*", { history = 100 })

-- Each publisher has a topic of its own, and the last message of each is waited for.
app.post("/publish", function(req)
  local wish, count = req:json(), 0
  local started, running, options = app.now(), wish.publishers, { wait = wish.waits }
  local padding = ("x"):rep(wish.bytes - 10)
  for publisher = 1, wish.publishers do
    app.spawn(function()
      local topic = "feed:" .. publisher
      while app.now() < started + wish.seconds do
        count = count + 1
        app.publish(topic, ("%10d"):format(count) .. padding, options)
        if not wish.waits and count % 1000 == 0 then
          app.sleep(0)
        end
      end
      app.publish(topic, padding)
      count, running = count + 1, running - 1
    end)
  end
  while running > 0 do
    app.sleep(0.005)
  end
  return { publishes = count, seconds = app.now() - started }
end)
