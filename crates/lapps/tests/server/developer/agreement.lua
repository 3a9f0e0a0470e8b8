-- An application that compares itself with types/lapps.lua and docs/reference, and tells a client the differences.
local app = require "lapps"

local function read(path)
  return assert(io.open(os.getenv("PROJECT") .. "/" .. path)):read("*a")
end

local definitions, reference = read("crates/lapps-lua/types/lapps.lua"), ""
for page in ("application http websocket jobs topics rooms clients connect crypto postgres sqlite"):gmatch("%a+") do
  reference = reference .. read("docs/reference/" .. page .. ".md")
end
local problems = {}

local function expect(holds, problem)
  problems[#problems + 1] = not holds and problem or nil
end

local function compare(what, defined, running)
  for name in pairs(defined) do
    expect(running[name], what .. name .. " is defined, but does not exist")
  end
  for name in pairs(running) do
    expect(defined[name], what .. name .. " exists, but is not defined")
  end
end

local function fields_of(class)
  local parent, block = definitions:match("\n%-%-%-@class lapps%.app%." .. class .. "%f[:\n]([^\n]*)(.-)\n\n")
  local fields = assert(parent, class) == "" and {} or fields_of(parent:match("%w+$"))
  for name in block:gmatch("@field ([%w_]+)") do
    fields[name] = true
  end
  return fields
end

-- Such as "app.json.encode" and "conn:send".
local defined = { ["app.null"] = definitions:find("\napp.null = ", 1, true) }
for name in definitions:gmatch("\nfunction ([%w_.:]+)") do
  defined[name] = true
end

local running = {}

local function note(prefix, members)
  for name, member in pairs(members) do
    if type(member) == "table" and prefix == "app." then
      note("app." .. name .. (name == "shared" and ":" or "."), member)
    elseif type(member) ~= "table" and not name:find("^_") then
      running[prefix .. name] = true
    end
  end
end

local function upvalue(fn, wanted)
  for number = 1, math.huge do
    local name, value = debug.getupvalue(fn, number)
    if assert(name, wanted) == wanted then
      return value
    end
  end
end

-- Its fields are either there, or listed in an upvalue of `__index` and made on first use.
local function note_object(name, class, object, lazy_list)
  local index = getmetatable(object).__index
  note(name .. ":", lazy_list and upvalue(index, "methods") or index)
  local fields = {}
  for _, source in ipairs({ object, lazy_list and upvalue(index, lazy_list) }) do
    for field in pairs(source) do
      fields[field] = type(field) == "string" and not field:find("^_") or nil
    end
  end
  compare(name .. ".", fields_of(class), fields)
  for field in pairs(fields) do
    defined[name .. "." .. field], running[name .. "." .. field] = true, true
  end
end

-- The refusal of an unknown option lists the known ones.
local unchecked = {}
for class in definitions:gmatch("@class lapps%.app%.(%w+Options)") do
  unchecked[class] = class ~= "SocketOptions" or nil
end

local function check_options(class, call)
  local _, refusal = pcall(call, { unknown = true })
  local options = {}
  for name in assert(tostring(refusal):match("; there %a+ (.*)"), refusal):gmatch("[%w_]+") do
    options[name] = true
    expect(reference:find("`" .. name .. "[`( ]"), "the reference lacks the option " .. name .. " of " .. class)
  end
  compare(class .. ".", fields_of(class), options)
  unchecked[class] = nil
end

check_options("HttpOptions", function(options) app.get("/", options, print) end)
check_options("StaticOptions", function(options) app.static("/", ".", options) end)
check_options("WsOptions", function(options) app.ws("/", options) end)
check_options("RpcOptions", function(options) app.rpc("/", options) end)
check_options("SseOptions", function(options) app.sse("/", options) end)
check_options("FileOptions", function(options) app.file("name", options) end)
check_options("CookieOptions", function(options) app.cookie("name", "", options) end)
check_options("TaskOptions", function(options) app.task("name", print, options) end)
check_options("TopicOptions", function(options) app.topic("name", options) end)
check_options("PublishOptions", function(options) app.publish("name", "", options) end)
check_options("HistoryOptions", function(options) app.history("name", options) end)
check_options("JwtOptions", function(options) app.jwt(options) end)

-- The address is this server's own. A pool connects only when it is used.
local function check_clients(address)
  local postgres, redis = "postgres://nobody@" .. address .. "/none", "redis://" .. address
  check_options("ConnectOptions", function(options) app.connect("ws://" .. address, options) end)
  check_options("FetchOptions", function(options) app.fetch("http://" .. address, options) end)
  check_options("PostgresOptions", function(options) app.postgres(postgres, options) end)
  check_options("RedisOptions", function(options) app.redis(redis, options) end)
  note_object("db", "Database", app.postgres(postgres))
  note_object("redis", "Redis", app.redis(redis))
  note_object("socket", "Socket", assert(app.connect("ws://" .. address .. "/plain", { protocols = { "plain" } })))
end

local function check_data(address)
  local host, port = address:match("(.*):(%d+)")
  local db = app.postgres("postgres://nobody@" .. address .. "/none")
  check_options("SqliteOptions", function(options) app.sqlite(":memory:", options) end)
  check_options("ListenOptions", function(options) db:listen("name", print, options) end)
  check_options("TcpOptions", function(options) app.tcp(host, tonumber(port) or 0, options) end)
  check_options("SignOptions", function(options) app.crypto.sign_jwt({}, options) end)
  check_options("Base64Options", function(options) app.base64.encode("", options) end)
  note_object("tcp", "Tcp", assert(app.tcp(host, tonumber(port) or 0)))
  note("res:", getmetatable(assert(app.fetch("http://" .. address, { stream = true }))))
end

check_options("RoomOptions", function(options) app.room("name", options) end)

-- It may run on another worker, so it hands back what it has found.
local Kind = app.room("agreement", {
  join = function(room, member)
    check_options("BroadcastOptions", function(options) room:broadcast("", options) end)
    check_options("ListOptions", function(options) room.store:list("", options) end)
    note("room.store:", getmetatable(room.store))
    local index = getmetatable(member).__index
    note("member:", upvalue(index, "methods"))
    note("room:", upvalue(getmetatable(room).__index, "methods"))
    for class, object in pairs({ Room = room, Member = member }) do
      local fields = { state = object.state }
      for field in pairs(object) do
        fields[field] = not field:find("^_") or nil
      end
      compare(class .. ".", fields_of(class), fields)
    end
    return { running = running, problems = problems, unchecked = unchecked }
  end,
})

local function check_rooms(conn)
  local found = conn:join(Kind, "any")
  problems = found.problems[1] and found.problems or problems
  for name in pairs(found.running) do
    running[name] = true
  end
  for class in pairs(unchecked) do
    unchecked[class] = found.unchecked[class]
  end
  check_options("HandleOptions", function(options) Kind:get("any", options) end)
  note("Kind:", getmetatable(Kind))
  note("handle:", getmetatable(Kind:get("any")))
end

local function conclude()
  note("app.", app)
  compare("", defined, running)
  for class in pairs(unchecked) do
    expect(false, "agreement.lua does not check " .. class)
  end
  for name in pairs(defined) do
    expect(reference:find("`" .. name:gsub("%p", "%%%0") .. "[`(]"), "the reference lacks " .. name)
  end
  for _, object in ipairs({ "app", "req", "conn", "timer" }) do
    for name in reference:gmatch("`(" .. object .. "[.:][%w_.:]+)") do
      local is_other = name == "app.lua" or type(app[name:match("^app%.(%w+)$")]) == "table"
        or name:find("^%a+%.user%.") or name == "app.tenant" -- Fields of a user, and a setting of Postgres.
      expect(is_other or running[name], "the reference has " .. name .. ", which does not exist")
    end
  end
  table.sort(problems)
  return #problems == 0 and "they agree" or table.concat(problems, "\n")
end

app.ws("/plain", { protocols = { "plain" } })

app.ws("/agreement/:when", {
  receive = "view",
  addressable = true,
  auth = function(req)
    req.user = { id = "anybody" }
    req.state.id = req.id
    note_object("req", "Request", req, "PARTS")
    req.headers["content-type"] = "multipart/form-data; boundary=b"
    req.body = '--b\r\nContent-Disposition: form-data; name="a"; filename="a"\r\nContent-Type: a/b\r\n\r\n\r\n--b--'
    note_object("part", "Part", req:parts()())
    return req.user
  end,
  message = function(conn, data)
    local address = tostring(data)
    note("view:", { byte = data.byte, sub = data.sub, pointer = data.pointer })
    check_options("HistoryOptions", function(options) conn:subscribe("name", options) end)
    check_options("HistoryOptions", function(options) app.subscribe("name", options) end)
    check_options("CallOptions", function(options) conn:call("name", nil, options) end)
    note("user:", getmetatable(app.user("anybody")))
    conn.state.is_used = true
    note_object("conn", "Conn", conn, "DESCRIBED")
    check_clients(address)
    check_data(address)
    check_rooms(conn)
    note("job:", { wait = app.spawn(os.time).wait, cancel = app.spawn(os.time).cancel })
    running["timer:cancel"] = app.after(0, os.time).cancel and true
    conn:send(conclude())
  end,
})
