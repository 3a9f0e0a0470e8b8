local app = require "lapps"

app.ws("/room", function(conn, data, kind)
  conn:send(data, kind)
end)

local Table = app.room("table", {
  durable = true,
  message = function(room)
    room.state.moves = (room.state.moves or 0) + 1
  end,
})

app.ws("/tables/:id", {
  open = function(conn)
    conn:join(Table, conn.params.id)
  end,
})

app.get("/fail", function(req)
  error(req.query.with)
end)
