local app = require "lapps"

app.topic("news:*", { history = 3, allow = function() return true end })

app.post("/fill", function()
  app.publish("news:é", "no longer kept")
  app.publish("news:é", "text with  spaces\r\nand é")
  app.publish("news:é", "\0\255", { kind = "binary" })
  app.publish("news:é", { list = app.array({}), whole = 3, half = 0.5, none = app.null })
  app.disconnect("news:é", 4000, "once")
  return { position = app.history("news:é")[1].position }
end)

app.rpc("/api", { methods = { publish = function(_, text) app.publish("news:é", text) end } })
