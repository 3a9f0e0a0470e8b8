-- Relays a language model's answer to a page, token by token, until the user stops it.
local app = require "lapps"

local MODEL_URL = os.getenv("MODEL_URL") or "http://127.0.0.1:5083/v1/chat/completions"
local TOKENS = 1

if not os.getenv("MODEL_URL") or os.getenv("STAND_IN") then
  require "stand_in"
end

---@param conn lapps.app.Conn
---@param question string
---@return boolean
local function relay(conn, question)
  local res = app.fetch(MODEL_URL, {
    headers = { authorization = os.getenv("MODEL_KEY") and "Bearer " .. os.getenv("MODEL_KEY") },
    body = { model = os.getenv("MODEL"), stream = true, messages = { { role = "user", content = question } } },
    stream = true,
  })
  if not res or res.status ~= 200 then
    return false
  end
  for event in res:events() do
    local choice = event.data ~= "[DONE]" and app.json.decode(event.data).choices[1]
    if choice and type(choice.delta.content) == "string" then
      conn:notify(TOKENS, choice.delta.content)
    end
  end
  return true
end

-- The job of each connection that has one. It is not plain data, so it does not belong in `conn.state`.
local answering = setmetatable({}, { __mode = "k" }) ---@type table<lapps.app.Conn, lapps.app.Job>

---A cancelled job closes its connection to the model, which then stops too.
---@param conn lapps.app.Conn
local function stop(conn)
  if answering[conn] then
    answering[conn]:cancel()
  end
end

app.static("/", "public")

-- With `concurrent`, `stop` does not wait behind `ask`.
app.rpc("/chat", {
  concurrent = true,
  methods = {
    ask = function(conn, question)
      stop(conn)
      local job = conn:spawn(relay, conn, tostring(question))
      answering[conn] = job
      local is_whole, reason = job:wait()
      answering[conn] = answering[conn] ~= job and answering[conn] or nil
      return is_whole and "done" or reason == "cancelled" and "stopped" or app.fail(502, "the model has failed")
    end,
    stop = stop,
  },
})
