-- `app.task`: jobs that run once in a cluster, or in a process. Only the first worker starts them.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, jobs, timers = prelude.app, prelude.calls, prelude.checks, prelude.jobs, prelude.timers
local background, errors, clock, min = prelude.background, prelude.errors, timers.clock, math.min
local answers, next, null = prelude.answers, next, prelude.codecs.null

-- A task that has failed starts again after the first, doubled each time up to the last. One that had run for that
-- long begins anew.
local FIRST_BACK_OFF, LAST_BACK_OFF = 0.1, 30

local LEASE_SECONDS, CLAIM_SECONDS = calls.lease_seconds(), 1
local INFO, WARNING = prelude.codes.Level.Info, prelude.codes.Level.Warn

local OPTIONS = {
  scope = checks.rule('"cluster" or "process"', function(value)
    return value == "cluster" or value == "process"
  end),
}

---@class lapps.Task: lapps.Deadline
---@field name string
---@field body function
---@field parts lapps.Owner
---@field back_off number
---@field traceback string? that of its last failure
---@field is_running boolean? or has finished, or waits to start again
---@field claim lapps.Lease? when to ask the broker next
---@field lapse lapps.Lease when another node may take over

---@class lapps.Lease: lapps.Deadline
---@field task lapps.Task

---@class lapps.Tasks
local tasks = {}

local all, names, is_retired = {}, {}, false ---@type lapps.Task[], table<string, true>, boolean

---A task whose server is down fails at one place again and again, and the way there is worth showing once.
---@param task lapps.Task
---@param problem any
local function report(task, problem)
  local failure = errors.as_failure(problem)
  if failure.traceback == task.traceback then
    failure.traceback = nil
  else
    task.traceback = failure.traceback
  end
  errors.report("the task `" .. task.name .. "`", failure)
end

---@param task lapps.Task
local function run(task)
  local started = clock()
  jobs.owner = task.parts
  local problem = background.attempt(task.body)
  jobs.owner = nil
  if problem then
    report(task, problem)
    background.stop_all(task.parts)
    local pause = clock() - started > LAST_BACK_OFF and FIRST_BACK_OFF or task.back_off
    task.back_off = min(pause * 2, LAST_BACK_OFF)
    timers.set(task, clock() + pause)
  end
end

---@param task lapps.Task
local function start(task)
  task.is_running = true
  timers.set(task, clock())
end

---@param task lapps.Task
local function stop(task)
  task.is_running = false
  timers.unset(task)
  timers.unset(task.lapse)
  background.stop_all(task.parts)
end

---@param lease lapps.Lease
local function give_up(lease)
  calls.log(WARNING, "the task `" .. lease.task.name .. "` stops on this node, which has lost its lease")
  stop(lease.task)
end

---@param lease lapps.Lease
local function claim(lease)
  local task, asked = lease.task, clock()
  -- It is nil if the broker has not answered. The task then runs on for the rest of its lease.
  local is_ours = answers.resolve("app.task", calls.claim(task.name))
  if is_retired then
    return
  elseif is_ours == null then
    start(task)
    return
  elseif is_ours then
    timers.unset(task.lapse)
    timers.set(task.lapse, asked + LEASE_SECONDS)
    if not task.is_running then
      calls.log(INFO, "the task `" .. task.name .. "` runs on this node")
      start(task)
    end
  elseif is_ours == false and task.is_running then
    give_up(lease)
  end
  timers.set(lease, clock() + CLAIM_SECONDS)
end

---@param name any
---@param body any
---@param options any
function app.task(name, body, options)
  checks.argument("app.task: the name", name, checks.string)
  checks.argument("app.task: the second argument", body, checks.callback)
  options = checks.options("app.task", options, OPTIONS)
  if not background.is_loading then
    checks.misuse("app.task works only while the application loads; in a handler, use app.spawn")
  elseif names[name] then
    checks.misuse("app.task: there is already a task " .. checks.show(name))
  end
  local task = { name = name, body = body, parts = {}, back_off = FIRST_BACK_OFF, fire = run }
  task.lapse = { task = task, fire = give_up }
  task.claim = options.scope ~= "process" and { task = task, fire = claim } or nil
  names[name], all[#all + 1] = true, task
end

---@return boolean
function tasks.are_declared()
  return #all > 0
end

function tasks.start()
  for i = 1, #all do
    if all[i].claim then
      timers.set(all[i].claim, clock())
    else
      start(all[i])
    end
  end
end

function tasks.retire()
  is_retired = true
  background.retire()
  for i = 1, #all do
    timers.unset(all[i].claim or all[i])
    stop(all[i])
  end
end

function tasks.stop()
  background.log_pending()
  jobs.stop_expendable()
  for i = 1, #all do
    if next(all[i].parts) then
      calls.log(INFO, "the stop ends the task `" .. all[i].name .. "`")
    end
  end
  tasks.retire()
end

return tasks
