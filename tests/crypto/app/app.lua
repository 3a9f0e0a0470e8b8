-- Calls the function that the path names, with the arguments in the body.
local app = require "lapps"

app.post("/password/:name", function(req) return { app.password[req.params.name](unpack(req:json())) } end)
app.post("/sign_jwt", function(req) return { select(2, pcall(app.crypto.sign_jwt, unpack(req:json()))) } end)

app.post("/digests/:name", function(req)
  local key, data = app.hex.decode(req:json()[1]) or "", app.base64.decode(req:json()[2]) or ""
  return {
    app.hex.encode(app.crypto.hash(req.params.name, data)),
    app.base64.encode(app.crypto.hmac(req.params.name, key, data), { url = true }),
  }
end)

app.post("/whose", function(req)
  return { app.jwt({ jwks = req:json()[1] })(req).id }
end)

app.post("/keys", function(req) return { app.shared:set("keys", req:json()) } end)
app.get("/keys", function() return { keys = app.shared:get("keys") } end)
