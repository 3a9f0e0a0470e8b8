-- Runs the Lua that a test sends, as an RPC method or as a raw message.
local app = require("lapps")

local function anyone()
  return true
end

app.topic("kept:*", { history = 1000, allow = anyone })
app.topic("kept:short*", { history = 3, allow = anyone })
app.topic("kept:brief", { history = 3, expire = 0.2 })
app.topic("room:*", { presence = true, allow = anyone })
app.topic("quote:*", { delivery = "latest", history = 1, allow = anyone })
app.topic("plain:*", { allow = anyone })
app.topic("own:*", {
  allow = function(conn, topic)
    app.sleep(0.001)
    return topic == "own:" .. conn.user.id
  end,
})

-- A token is a name, and after a dot the seconds that it lasts.
local function auth(req)
  local name, seconds = (req.query.access_token or "guest"):match("^(%w+)%.?(.*)")
  return name and { id = name, info = { tall = true }, secret = 1, exp = tonumber(seconds) and app.now() + seconds }
end

local function run(conn, code)
  return (assert(load("local app, conn = ... " .. code))(app, conn))
end

app.rpc("/rpc", { auth = auth, methods = { run = run } })
app.ws("/raw", run)

local function slow_open(conn)
  while conn.user.id == "slow" and not app.shared:get("may open") do
    app.sleep(0.01)
  end
end

app.rpc("/addressed/rpc", { auth = auth, addressable = true, open = slow_open, methods = { run = run } })
app.ws("/addressed/raw", { auth = auth, addressable = true })
