local app = require "lapps"

require "storage"

app.topic("room:*", { history = 20 })

app.ws("/rooms/:room", {
  open = function(conn) conn:subscribe("room:" .. conn.params.room, { last = 20 }) end,
  message = function(conn, text) app.publish("room:" .. conn.params.room, text) end,
})

-- It waits now and then, so that messages queue behind it and reloads find it busy.
app.ws("/counter", function(conn, text)
  conn.state.count = (conn.state.count or 0) + 1
  if conn.state.count % 5 == 0 then
    app.sleep(0.01)
  end
  conn:send(conn.state.count .. " " .. text)
end)

app.ws("/flood", function(conn, count)
  local padding = ("x"):rep(65536)
  for number = 1, tonumber(count) do
    conn:send(number .. " " .. padding)
  end
end)

app.post("/echo", function(req) return req.body end)
