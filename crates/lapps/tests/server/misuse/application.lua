-- Every function of `require "lapps"`: those that declare while it loads, and the rest from a handler.
local app, sweep = require("lapps"), require("sweep")
local try = sweep.try

local function nothing() end

local count = 0
local function named(prefix, ...)
  local rest = { ... }
  return function()
    count = count + 1
    return { prefix .. count, unpack(rest) }
  end
end

local conns, kept_view = {}, nil
app.ws("/view", {
  receive = "view",
  message = function(conn, data)
    kept_view = data
    try("view:byte", data.byte, { data, 1 })
    try("view:sub", data.sub, { data, 1, 2 })
    try("view:pointer", data.pointer, { data })
    conn:send("tried")
  end,
})
app.ws("/echo", function(conn, data, kind) conn:send(data, kind) end)
for _, kind in ipairs({ "ws", "rpc" }) do
  app[kind]("/kept/" .. kind .. "/:name", {
    open = function(conn) conns[kind .. " " .. conn.params.name] = conn end,
    close = function(conn) print("closed " .. kind .. " " .. conn.params.name) end,
  })
end
app.ws("/addressed", { auth = nothing, addressable = true })
app.topic("kept", { history = 10, presence = true })

-- Its join tries what only a room's own handlers can call.
local Kind = app.room("kept", {
  durable = true,
  calls = { nothing = nothing },
  alarms = { nothing = nothing },
  join = function(room, member, data)
    if data ~= "sweep" then
      return
    end
    sweep.add(room, member, room.store)
    try("room:broadcast", room.broadcast, { room, "data", {}, options = "kind except" })
    try("room:alarm", room.alarm, { room, "nothing", 0, {} })
    try("room.store:put", room.store.put, { room.store, "key", {} })
    try("room.store:get", room.store.get, { room.store, "key" })
    try("room.store:list", room.store.list, { room.store, "k", {}, options = "limit reverse after" })
    try("room.store:delete", room.store.delete, { room.store, "key" })
    try("member:send", member.send, { member, "data", "text" })
    try("member:close", member.close, { member, 1000, "reason" })
    try("room:destroy", room.destroy, { room })
    app.fail(409)
  end,
})

local function rooms()
  local conn, handle = conns["rpc open"], Kind:get("id")
  sweep.add(Kind, handle)
  pcall(conn.join, conn, Kind, "id", "sweep")
  try("Kind:get", Kind.get, { Kind, "id", {}, options = "timeout key" })
  try("handle:call", handle.call, { handle, "nothing", {} })
  try("handle:send", handle.send, { handle, "nothing", {} })
  try("conn:join", conn.join, { conn, Kind, "id", {} })
  try("conn:leave", conn.leave, { conn, Kind, "id" })
end

local function declarations()
  local of_rooms = "durable start stop allow join leave grace methods calls message tick tick_rate alarms idle"
  try("app.room", app.room, { make = named("kind", {}), options = of_rooms })
  for _, method in ipairs({ "get", "post", "put", "patch", "delete", "any" }) do
    try("app." .. method, app[method], { make = named("/", nothing) })
  end
  try("app.get", app.get, { make = named("/", {}, nothing) })
  local function get_with(path, options)
    return app.get(path, options, nothing)
  end
  try("app.get", get_with, { make = named("/", {}), options = "auth origins max_body inflate stream compress limit" })
  try("app.static", app.static, { make = named("/", "public", {}), options = "cache_control origins compress types" })
  try("app.use", app.use, { "/unused", nothing })
  try("app.headers", app.headers, { {} })
  try("app.on_error", function(...) return pcall(app.on_error, ...) end, { nothing })
  try("app.sse", app.sse, { make = named("/", {}), options = "auth addressable open close origins limit max_buffered" })
  local of_sockets = "auth addressable open close origins protocols compress max_message max_buffered rate idle_timeout"
  try("app.ws", app.ws, { make = named("/", {}), options = of_sockets .. " message receive" })
  try("app.rpc", app.rpc, { make = named("/", {}), options = of_sockets .. " methods concurrent" })
  try("app.topic", app.topic, { make = named("topic", {}), options = "allow history expire presence delivery" })
  local function rest()
    app.sleep(3600)
  end
  try("app.task", app.task, { make = named("task", rest, {}), options = "scope cron zone spread" })
  try("app.task", app.task, { make = named("task", nothing, {}), options = "grace" })
end

local function values()
  for _, codec in ipairs({ "json", "cbor" }) do
    try("app." .. codec .. ".encode", app[codec].encode, { { a = 1 } })
    try("app." .. codec .. ".decode", app[codec].decode, { "1" })
  end
  for _, level in ipairs({ "debug", "info", "warn", "error" }) do
    try("app.log." .. level, app.log[level], { "text" })
  end
  try("app.shared:set", app.shared.set, { app.shared, "key", { 1 }, 60 })
  try("app.shared:incr", app.shared.incr, { app.shared, "number", 1, 60 })
  try("app.shared:get", app.shared.get, { app.shared, "key" })
  try("app.shared:delete", app.shared.delete, { app.shared, "key" })
  try("app.fail", function(...) return pcall(app.fail, ...) end, { 400, "message", {}, {} })
  local of_cookies = "max_age expires path domain secure http_only same_site"
  try("app.cookie", app.cookie, { "name", "value", {}, options = of_cookies })
  try("app.html.escape", app.html.escape, { "text" })
  try("app.data_path", app.data_path, { "name" })
  try("app.file", app.file, { "name", {}, options = "root download type" })
  -- On a copy, as it would replace the metatables of the other values.
  try("app.array", function(items) return app.array(type(items) ~= "table" and items or {}) end, { {} })
end

local function timers()
  local timer = app.after(3600, nothing)
  sweep.add(timer)
  try("timer:cancel", timer.cancel, { timer })
  try("app.after", app.after, { 0, nothing })
  try("app.every", app.every, { 1, nothing, after = function(made) made:cancel() end })
  try("app.sleep", app.sleep, { 0 })
  try("app.spawn", app.spawn, { nothing, 1 })
  local job = app.spawn(nothing)
  sweep.add(job)
  try("job:wait", job.wait, { job, 0 })
  try("job:cancel", job.cancel, { job })
  try("app.now", app.now, {})
end

local function connections()
  for _, name in ipairs({ "ws open", "ws closed", "rpc open", "rpc closed" }) do
    local conn = conns[name]
    if name:find("^ws") then
      try("conn:send", conn.send, { conn, "data", "text" })
    else
      try("conn:notify", conn.notify, { conn, 1, "data" })
      try("conn:call", function(self, method, params) return conn.call(self, method, params, { timeout = 0.001 }) end,
        { conn, "method", {} })
    end
    try("conn:spawn", conn.spawn, { conn, nothing, 1 })
    try("conn:buffered", conn.buffered, { conn })
    try("conn:subscribe", conn.subscribe, { conn, "kept", {}, options = "last since" })
    try("app.publish", app.publish, { "kept", "data", {}, options = "kind except wait" })
    try("conn:set_presence", conn.set_presence, { conn, "kept", {} })
    try("conn:unsubscribe", conn.unsubscribe, { conn, "kept" })
  end
  local user = app.user("ann")
  try("app.user", app.user, { "ann" })
  try("user:send", user.send, { user, "data", "text" })
  try("user:close", user.close, { user, 1000, "reason" })
  try("app.subscribe", app.subscribe, { "kept", {}, options = "last since" })
  try("app.history", app.history, { "kept", {}, options = "last since" })
  try("app.presence", app.presence, { "kept" })
  try("app.disconnect", app.disconnect, { "kept", 1000, "reason" })
  try("conn:close", conns["ws open"].close, { conns["ws open"], 1000, "reason" })
end

local function clients(address)
  local of_pools = "pool_size timeout max_result"
  local db, redis = app.postgres(os.getenv("POSTGRES")), app.redis(os.getenv("REDIS"))
  local socket = assert(app.connect("ws://" .. address .. "/echo"))
  sweep.add(db, redis, socket, db:transaction(function(ended) return ended end))
  try("app.postgres", app.postgres, { os.getenv("POSTGRES"), {}, options = of_pools .. " max_rows" })
  try("db:query", db.query, { db, "select $1::text", "value" })
  try("db:execute", db.execute, { db, "select $1::jsonb", {} })
  try("db:transaction", db.transaction, { db, nothing })
  try("app.redis", app.redis, { os.getenv("REDIS"), {}, options = of_pools })
  try("redis:call", redis.call, { redis, "ECHO", "value" })
  try("app.jwt", app.jwt, { { secret = ("s"):rep(32) }, options = "secret jwks algorithms audience issuer" })
  try("app.fetch", app.fetch, {
    "http://" .. address .. "/none", {},
    options = "method headers query body form timeout max_body follow_redirects stream",
  })
  try("app.connect", app.connect, {
    "ws://" .. address .. "/echo", {},
    options = "headers protocols timeout max_message max_buffered idle_timeout",
    after = function(made) return made and made:close() end,
  })
  try("socket:send", socket.send, { socket, "data", "text" })
  try("socket:receive", socket.receive, { socket, 0.01 })
  try("socket:buffered", socket.buffered, { socket })
  try("socket:close", socket.close, { socket, 1000, "reason" })
end

local function secrets()
  local cheap_hash = "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
  try("app.password.hash", app.password.hash, { "password" })
  try("app.password.verify", app.password.verify, { "password", cheap_hash })
  try("app.crypto.random", app.crypto.random, { 16 })
  try("app.crypto.uuid", app.crypto.uuid, {})
  try("app.crypto.hash", app.crypto.hash, { "sha256", "data" })
  try("app.crypto.hmac", app.crypto.hmac, { "sha256", "key", "data" })
  try("app.crypto.equal", app.crypto.equal, { "a", "b" })
  try("app.crypto.sign_jwt", app.crypto.sign_jwt, {
    { sub = "ann" }, { secret = ("s"):rep(32) },
    options = "secret key algorithm key_id lifetime",
  })
  for _, way in ipairs({ "encode", "decode" }) do
    try("app.base64." .. way, app.base64[way], { "abcd", {}, options = "url" })
    try("app.hex." .. way, app.hex[way], { "abcd" })
  end
end

local function data(address)
  local host, port = address:match("(.*):(%d+)")
  local db, postgres = app.sqlite(":memory:"), app.postgres(os.getenv("POSTGRES"))
  local res = assert(app.fetch("http://" .. address .. "/none", { stream = true }))
  local tcp = assert(app.tcp(host, tonumber(port) or 0, { timeout = 0.5 }))
  sweep.add(db, res, tcp)
  try("app.sqlite", app.sqlite, { ":memory:", {}, options = "timeout max_rows max_result" })
  try("db:query", db.query, { db, "select $1, $1::json, $1::bytea", "value" })
  try("db:transaction", db.transaction, { db, nothing })
  try("db:migrate", db.migrate, { db, "public" })
  local function listen(...)
    local _, problem = pcall(postgres.listen, ...)
    return tostring(problem):find("inside app.task") or error(problem, 0)
  end
  try("db:listen", listen, { postgres, "channel", nothing, {}, options = "on_connect" })
  try("res:read", res.read, { res })
  try("res:events", res.events, { res, after = function(next_event) next_event() end })
  try("res:close", res.close, { res })
  try("app.tcp", app.tcp, {
    host, tonumber(port), {},
    options = "timeout tls",
    -- Another string or number would name somebody else's socket.
    spare = function(position, value) return position < 3 and type(value) == type(position == 1 and host or 0) end,
    after = function(made) return made and made:close() end,
  })
  try("tcp:send", tcp.send, { tcp, "data" })
  try("tcp:receive", tcp.receive, { tcp, 0 })
  try("tcp:starttls", tcp.starttls, { tcp })
  try("tcp:close", tcp.close, { tcp })
end

app.post("/sweep", function(req)
  sweep.directly = app.spawn
  sweep.add(req, kept_view, app.null, app.shared, conns["ws closed"], conns["rpc closed"])
  try("req:json", req.json, { req })
  try("req:form", req.form, { req })
  try("req:values", req.values, { req, "name" })
  try("req:read", req.read, { req })
  req.headers["content-type"] = "multipart/form-data; boundary=b"
  req.body = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\ndata\r\n--b--'
  local part = req:parts()()
  sweep.add(part)
  try("req:parts", req.parts, { req })
  try("part:read", part.read, { part })
  -- Another string would name a file outside the test's folder.
  try("part:save", part.save, { part, "saved", spare = function(_, value) return type(value) == "string" end })
  values()
  timers()
  rooms()
  connections()
  clients(req.headers.host)
  secrets()
  data(req.headers.host)
  return sweep.finish()
end)

declarations()
sweep.finish()
