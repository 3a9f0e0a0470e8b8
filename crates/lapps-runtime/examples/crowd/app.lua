local app = require "lapps"

app.ws("/", function(conn, data) conn:send(data) end)
