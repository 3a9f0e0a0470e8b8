-- `app.postgres` and `app.sqlite`: statements, transactions and migrations, over what the whole process shares.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, clients, answers = prelude.calls, prelude.checks, prelude.clients, prelude.answers
local error, getmetatable, pcall, select, setmetatable = error, getmetatable, pcall, select, setmetatable
local jobs, tostring, type = prelude.jobs, tostring, type
local running, find = coroutine.running, string.find

local POSTGRES_OPTIONS = {
  pool_size = clients.POOL_SIZE,
  timeout = checks.positive,
  max_rows = clients.COUNT,
  max_result = clients.COUNT,
}

local SQLITE_OPTIONS = { timeout = checks.positive, max_rows = clients.COUNT, max_result = clients.COUNT }

local PATH = checks.rule("a path", function(value)
  return type(value) == "string" and value ~= "" and not find(value, "\0", 1, true)
end)

---@class lapps.SqlError
---@field sqlstate string
---@field message string
local SqlError = {}

-- What each error prints as. It leaves out `detail`, which quotes rows.
local texts = setmetatable({}, { __mode = "k" }) ---@type table<lapps.SqlError, string>

---@return string
function SqlError:__tostring()
  return texts[self]
end

---@param left any
---@param right any
---@return string
function SqlError.__concat(left, right)
  return tostring(left) .. tostring(right)
end

---A pool, or with `_transaction` the `tx` of one.
---@class lapps.Database
---@field _pool integer
---@field _transaction integer?
---@field _open table<thread, lapps.Database> the `tx` that each handler is in
local Database = {}
Database.__index = Database

-- By the number of the pool.
local databases = {} ---@type table<integer, lapps.Database>

---@param name string the script's call
---@param ticket integer?
---@param reason string?
---@return any
local function await(name, ticket, reason)
  local answer = checks.insist(name, answers.await(checks.insist(name, ticket, reason)))
  if type(answer) == "table" and answer.sqlstate then
    -- This puts the script's line in front.
    texts[answer] = select(2, pcall(checks.misuse, name .. ": " .. answer.message .. " [" .. answer.sqlstate .. "]"))
    error(setmetatable(answer, SqlError))
  end
  return answer
end

---Inside a transaction, the pool stands for it. Or a slip would run outside, and could wait for its own locks.
---@param name string
---@param self any
---@return lapps.Database
local function resolve(name, self)
  if getmetatable(self) ~= Database then
    checks.misuse("call it with a colon, as in " .. name .. "(...)")
  end
  clients.check_wait(name)
  return not self._transaction and self._open[jobs.current] or self
end

---@param name string
---@param self any
---@param wants_rows boolean
---@param sql any
---@param ... any
---@return any
local function run(name, self, wants_rows, sql, ...)
  local target = resolve(name, self)
  checks.argument(name .. ": the SQL", sql, checks.string)
  return await(name, calls.query(target._pool, target._transaction, sql, clients.pack(...), wants_rows))
end

---@param sql any
---@param ... any
---@return table[]
function Database:query(sql, ...)
  return run("db:query", self, true, sql, ...)
end

---@param sql any
---@param ... any
---@return integer
function Database:execute(sql, ...)
  return run("db:execute", self, false, sql, ...)
end

---Takes the results of a protected function. As for a handler, `nil, reason` is a failure.
---@param ok boolean
---@param result any
---@param reason any
---@return boolean
local function has_succeeded(ok, result, reason)
  return ok and (result ~= nil or reason == nil)
end

---@param ok boolean
---@param ... any
---@return any ...
local function pass_on(ok, ...)
  if not ok then
    error(..., 0)
  end
  return ...
end

---@param tx lapps.Database
---@param ... any
---@return any ...
local function end_savepoint(tx, ...)
  if has_succeeded(...) then
    local ok, problem = pcall(run, "db:transaction", tx, false, "RELEASE lapps")
    if not ok then
      return end_savepoint(tx, false, problem)
    end
  else
    -- If this fails so does the commit, and the first error says more.
    pcall(run, "db:transaction", tx, false, "ROLLBACK TO lapps; RELEASE lapps")
  end
  return pass_on(...)
end

---@param number integer
---@param ... any
---@return any ...
local function end_transaction(number, ...)
  await("db:transaction", (has_succeeded(...) and calls.commit or calls.roll_back)(number))
  return pass_on(...)
end

---@param tx lapps.Database
---@param body function
---@return any ...
local function transact(tx, body)
  await("db:transaction", calls.begin(tx._transaction))
  return end_transaction(tx._transaction, pcall(body, tx))
end

---A task or a job that is stopped never resumes, so the transaction is one of its parts.
---@class lapps.OpenTransaction: lapps.Part
---@field tx lapps.Database
---@field thread thread
---@field owner lapps.Owner

---@param open lapps.OpenTransaction
---@param ... any
---@return any ...
local function close(open, ...)
  open.tx._open[open.thread], open.owner[open] = nil, nil
  calls.release(open.tx._transaction)
  return ...
end

---@param body any
---@return any ...
function Database:transaction(body)
  local outer = resolve("db:transaction", self)
  checks.argument("db:transaction: the argument", body, checks.callback)
  if outer._transaction then
    run("db:transaction", outer, false, "SAVEPOINT lapps")
    return end_savepoint(outer, pcall(body, outer))
  end
  local number = checks.insist("db:transaction", calls.new_transaction(self._pool))
  local tx = setmetatable({ _pool = self._pool, _open = self._open, _transaction = number }, Database)
  local open = { tx = tx, thread = jobs.current, owner = jobs.owner or {}, stop = close }
  self._open[open.thread], open.owner[open] = tx, true
  -- A script's own coroutine may go on in another job.
  if running() == open.thread then
    jobs.end_with_job(open)
  end
  return pass_on(close(open, pcall(transact, tx, body)))
end

---@param path string
---@return string
local function beside_application(path)
  path = prelude.files.absolute(path)
  return prelude.locate(path) or path
end

---@param folder any
---@return string[] names
function Database:migrate(folder)
  local target = resolve("db:migrate", self)
  checks.argument("db:migrate: the folder", folder, PATH)
  if target._transaction then
    checks.misuse("db:migrate makes its own transactions, so call it outside db:transaction")
  end
  return (await("db:migrate", calls.migrate(self._pool, beside_application(folder))))
end

---@param pool integer
---@return lapps.Database
local function database(pool)
  if not databases[pool] then
    databases[pool] = setmetatable({ _pool = pool, _open = setmetatable({}, { __mode = "k" }) }, Database)
  end
  return databases[pool]
end

---@param url any
---@param options any
---@return lapps.Database
function prelude.app.postgres(url, options)
  clients.check_secret("app.postgres: the URL", url)
  options = checks.options("app.postgres", options, POSTGRES_OPTIONS)
  return database(checks.insist("app.postgres", calls.open_database(false, url, options)))
end

---@param path any
---@param options any
---@return lapps.Database
function prelude.app.sqlite(path, options)
  if type(path) == "string" and (find(path, "^%a+://") or find(path, "^file:")) then
    checks.misuse('app.sqlite takes the path of a file, such as "shop.db", and no URL')
  end
  checks.argument("app.sqlite: the first argument", path, PATH)
  options = checks.options("app.sqlite", options, SQLITE_OPTIONS)
  return database(checks.insist("app.sqlite", calls.open_database(true, beside_application(path), options)))
end

---@class lapps.Sql
local sql = { Database = Database }

return sql
