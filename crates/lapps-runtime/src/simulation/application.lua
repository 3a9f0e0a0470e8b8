local app = require "lapps"
local journal = assert(io.open("JOURNAL", "a"))
journal:setvbuf("no")

-- The simulation answers each call, and lets it stand for half a millisecond of work.
local redis = app.redis("redis://127.0.0.1:1")

local function publish()
  app.publish("news", "news " .. app.shared:incr("news"))
end

-- Timers and answers that fall due together, and then keep each other going.
local function storm()
  local unfinished = 100
  for _ = 1, unfinished do
    app.spawn(function()
      app.sleep(0.01)
      for _ = 1, 3 do
        assert(redis:call("PING") == "PONG")
        publish()
      end
      unfinished = unfinished - 1
    end)
  end
  while unfinished > 0 do
    app.sleep(0.01)
  end
end

app.get("/", function()
  app.sleep(0)
  return "", 204
end)

app.ws("/:peer", {
  open = function(conn)
    journal:write(conn.params.peer .. " open\n")
    conn:subscribe("news")
    conn.state.count = 0
  end,
  message = function(conn, data)
    local order, count = data:match("^(%a+) (%d+)")
    if order == "wait" then
      app.sleep(0)
    elseif order == "publish" then
      publish()
    elseif order == "sleep" then
      app.sleep(0.05)
    elseif order == "call" then
      assert(redis:call("PING") == "PONG")
    elseif order == "work" then
      app.spawn(redis.call, redis, "PING")
    elseif order == "storm" then
      storm()
    elseif order == "close" then
      return conn:close(4000)
    end
    conn.state.count = conn.state.count + 1
    assert(order ~= "raise" and conn.state.count == tonumber(count))
    conn:send(data)
  end,
  close = function(conn)
    app.sleep(0)
    journal:write(conn.params.peer .. " close\n")
  end,
})
