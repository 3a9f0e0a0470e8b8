-- `db:listen`: the notifications of Postgres, for a task.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, clients, answers = prelude.calls, prelude.checks, prelude.clients, prelude.answers
local jobs, errors, attempt, spawn = prelude.jobs, prelude.errors, prelude.background.attempt, prelude.app.spawn
local getmetatable, type, min, clock = getmetatable, type, math.min, prelude.timers.clock

---@class lapps.Database
local Database = prelude.sql.Database

-- After a failure it tries again after the first pause, doubled each time up to the last.
local FIRST_PAUSE, LAST_PAUSE = 0.1, 5

local WARNING = prelude.codes.Level.Warn

local OPTIONS = { on_connect = checks.callback }

---It makes up for what was missed, so it is called until it succeeds.
---@param on_connect function
---@param name string
local function catch_up(on_connect, name)
  local pause, problem = FIRST_PAUSE, attempt(on_connect)
  while problem do
    errors.report("`on_connect` of " .. name, problem)
    jobs.sleep(pause)
    pause, problem = min(pause * 2, LAST_PAUSE), attempt(on_connect)
  end
end

---@param held lapps.Held
---@param name string
---@param callback function
---@param on_connect function?
local function follow(held, name, callback, on_connect)
  local pause, last_failure = FIRST_PAUSE, clock()
  jobs.end_with_job(held)
  while held.number do
    local news = answers.await(checks.insist(name, calls.next_notification(held.number)))
    if type(news) == "string" then
      local problem = attempt(callback, news)
      if problem then
        errors.report("the function of " .. name, problem)
      end
    elseif news ~= true then
      local reason = news.message .. " [" .. news.sqlstate .. "]"
      calls.log(WARNING, name .. " has no connection, and tries again: " .. reason)
      pause = clock() - last_failure > 2 * LAST_PAUSE and FIRST_PAUSE or pause
      jobs.sleep(pause)
      pause, last_failure = min(pause * 2, LAST_PAUSE), clock()
    elseif on_connect then
      catch_up(on_connect, name)
    end
  end
end

---@param channel any
---@param callback any
---@param options any
function Database:listen(channel, callback, options)
  if getmetatable(self) ~= Database then
    checks.misuse("call it with a colon, as in db:listen(...)")
  end
  checks.argument("db:listen: the channel", channel, checks.string)
  checks.argument("db:listen: the second argument", callback, checks.callback)
  options = checks.options("db:listen", options, OPTIONS)
  local held = clients.hold(checks.insist("db:listen", calls.new_listener(self._pool, channel)))
  if not held.owner then
    clients.release(held)
    checks.misuse("db:listen lasts as long as its task, so call it inside app.task(name, fn)")
  end
  spawn(follow, held, "db:listen(" .. checks.show(channel) .. ")", callback, options.on_connect)
end
