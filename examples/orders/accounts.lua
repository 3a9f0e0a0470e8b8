-- Sign-up, login and logout. It returns the `auth` for the routes that need a customer.
local app, db = require "lapps", require "database"

local SESSION_SECONDS, TRIES = 30 * 86400, { limit = { 20, 60 } }

---The database keeps only this, so a copy of it logs nobody in.
---@param token string?
---@return string
local function hash_of(token)
  return app.hex.encode(app.crypto.hash("sha256", token or ""))
end

---@param req lapps.app.Request
---@return string name
---@return string password
local function credentials(req)
  local body = req:json()
  if type(body) ~= "table" or type(body.name) ~= "string" or #body.name > 40 or not body.name:find("^%C+$") then
    app.fail(422, "give a name of up to 40 bytes")
  elseif type(body.password) ~= "string" or #body.password < 8 then
    app.fail(422, "give a password of 8 characters or more")
  end
  return body.name, body.password
end

---@param name string
---@return table, integer, table
local function log_in(name)
  local token = app.hex.encode(app.crypto.random(32))
  db:execute("insert into sessions values ($1, $2, $3)", hash_of(token), name, app.now() + SESSION_SECONDS)
  return { name = name }, 200, { ["Set-Cookie"] = app.cookie("session", token, { max_age = SESSION_SECONDS }) }
end

app.post("/signup", TRIES, function(req)
  local name, password = credentials(req)
  local hash = app.password.hash(password)
  if db:execute("insert into customers values ($1, $2) on conflict do nothing", name, hash) == 0 then
    app.fail(409, "that name is taken")
  end
  return log_in(name)
end)

app.post("/login", TRIES, function(req)
  local name, password = credentials(req)
  local customer = db:query("select password_hash from customers where name = $1", name)[1]
  if not app.password.verify(password, customer and customer.password_hash) then
    app.fail(401, "the name or the password is wrong")
  end
  return log_in(name)
end)

app.post("/logout", function(req)
  db:execute("delete from sessions where token_hash = $1", hash_of(req.cookies.session))
  return "", 204, { ["Set-Cookie"] = app.cookie("session", nil) }
end)

app.task("forget old sessions", function()
  db:execute("delete from sessions where ends_at < $1", app.now())
end, { cron = "0 3 * * *" })

return function(req)
  local sql = "select customer as id, ends_at as exp from sessions where token_hash = $1"
  return db:query(sql, hash_of(req.cookies.session))[1]
end
