-- A chat with rooms, presence, history and direct messages. Run it with `lapps run examples/chat`.
local app = require "lapps"

local ROOMS = { "lobby", "help", "random" }
local NAME_BYTES, TEXT_BYTES, ID_BYTES = 72, 6000, 40
local KEPT_SECONDS = 30 * 24 * 3600

-- Longer than the page goes on sending a message that has had no answer.
local REPEAT_SECONDS = 120

-- Like the histories, this outlasts a reload but not a restart.
app.shared:set("started", app.shared:get("started") or app.now())

local is_room = {}
for _, room in ipairs(ROOMS) do
  is_room["room:" .. room] = true
end

local function is_known_room(_, topic) return is_room[topic] end
local function is_own_inbox(conn, topic) return topic == "inbox:" .. conn.user.id end

app.topic("room:*", { history = 100, expire = KEPT_SECONDS, presence = true, allow = is_known_room })
app.topic("inbox:*", { history = 100, expire = KEPT_SECONDS, allow = is_own_inbox })

---@param value any
---@param bytes_max integer
---@return boolean
local function is_text(value, bytes_max)
  return type(value) == "string" and #value <= bytes_max and value:find("%S") ~= nil
end

---A page that loses its connection sends its message again, with the same id. Only the first counts, on each node.
---@param conn table
---@param id any
---@param text any
---@return table? message nil for a repeat
local function compose(conn, id, text)
  if not (is_text(id, ID_BYTES) and is_text(text, TEXT_BYTES)) then
    app.fail(400, "the message is empty or too long")
  end
  if app.shared:incr(id .. "\0" .. conn.user.id, 1, REPEAT_SECONDS) == 1 then
    return { from = conn.user.id, text = text, at = app.now() }
  end
end

app.rpc("/chat", {
  -- Anyone may take any name, and read its inbox. For real logins, put `app.jwt { ... }` here.
  auth = function(req) return is_text(req.query.name, NAME_BYTES) and { id = req.query.name } end,
  max_message = 8192,
  rate = 50,

  methods = {
    started = function() return app.shared:get("started") end,

    say = function(conn, room, text, id)
      if not (type(room) == "string" and is_room["room:" .. room]) then
        app.fail(404, "there is no such room")
      end
      local message = compose(conn, id, text)
      if message then
        app.publish("room:" .. room, message)
      end
    end,

    whisper = function(conn, to, text, id)
      if not is_text(to, NAME_BYTES) or to == conn.user.id then
        app.fail(400, "name someone else")
      end
      local message = compose(conn, id, text)
      if message then
        message.to = to
        app.publish("inbox:" .. to, message)
        app.publish("inbox:" .. conn.user.id, message)
      end
    end,
  },
})

app.get("/rooms", function() return ROOMS end)
app.static("/", "public")
