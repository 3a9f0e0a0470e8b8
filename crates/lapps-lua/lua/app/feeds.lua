-- `app.subscribe`. Lua does not tell an iterator of a `break`, so a feed ends with the job that has read it.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, jobs, topics = prelude.calls, prelude.checks, prelude.jobs, prelude.topics
local await, getmetatable, newproxy, next = prelude.answers.await, getmetatable, newproxy, next
local clock = prelude.timers.clock

-- A loop that has had no message lasts this long at least, or code that subscribes again at each end would spin.
local SECONDS_MIN = 0.1

---@class lapps.Feeds
local feeds = {}

---@class lapps.Feed: lapps.Part
---@field number integer? until it has ended
---@field not_before number? the earliest time of its end, until it has had a message
---@field is_read boolean? while a loop waits for it

local open = {} ---@type table<lapps.Feed, true>
local is_retired = false

---@param feed lapps.Feed
local function stop(feed)
  if feed.number then
    calls.end_feed(feed.number)
    feed.number, open[feed] = nil, nil
  end
end

---@param feed lapps.Feed
---@return any data or nil at the end
---@return string? position
---@return string? kind
local function read(feed)
  if feed.is_read then
    checks.misuse("app.subscribe: another job is waiting in this loop")
  end
  prelude.clients.check_wait("app.subscribe")
  local entry, reason = false, nil ---@type any, string?
  if feed.number then
    jobs.end_with_job(feed)
    feed.is_read = true
    entry, reason = await(calls.read_feed(feed.number, jobs.handle()))
    feed.is_read = false
  end
  local rest = (feed.not_before or 0) - clock()
  feed.not_before = nil
  if entry then
    return entry.data, entry.position, entry.kind or "text"
  end
  stop(feed)
  if rest > 0 then
    jobs.sleep(rest)
  end
  checks.insist("app.subscribe", entry, reason)
  return nil
end

prelude.slow.patient[read] = true

---@param topic any
---@param options any
---@return fun(): any, string?, string?
function prelude.app.subscribe(topic, options)
  checks.argument("app.subscribe: the topic", topic, checks.string)
  local recall = topics.recall_in("app.subscribe", options)
  if prelude.background.is_loading then
    checks.misuse("app.subscribe at load time would run once on each worker; call it inside app.task(name, fn)")
  end
  local number = checks.insist("app.subscribe", topics.call("app.subscribe", calls.open_feed, topic, recall))
  local feed, guard = { number = number, stop = stop, not_before = clock() + SECONDS_MIN }, newproxy(true)
  open[feed] = true
  if is_retired then
    stop(feed)
  end
  -- For an iterator that is dropped before its job ends, or is never called.
  getmetatable(guard).__gc = function()
    stop(feed)
  end
  return function()
    local data, position, kind = read(guard and feed)
    return data, position, kind
  end
end

---Their loops end, as timers do.
function feeds.retire()
  is_retired = true
  for feed in next, open do
    stop(feed)
  end
end

return feeds
