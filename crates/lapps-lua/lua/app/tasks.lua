-- `app.task`: jobs that run once in a cluster, or in a process. Only the first worker starts them.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, jobs, timers = prelude.app, prelude.calls, prelude.checks, prelude.jobs, prelude.timers
local background, errors, clock, min = prelude.background, prelude.errors, timers.clock, math.min
local answers, next = prelude.answers, next

-- A task that has failed starts again after the first pause, doubled each time up to the last. One that had run for
-- a while begins anew.
local FIRST_BACK_OFF, LAST_BACK_OFF, HEALTHY_SECONDS = 0.1, 30, 5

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
---@field keeper lapps.Keeper? for one that runs once in a cluster
---@field term integer? while this node has its lease

---The job that follows a task's lease.
---@class lapps.Keeper: lapps.Deadline
---@field task lapps.Task
---@field parts lapps.Owner

---@class lapps.Tasks
local tasks = {}

local all, names = {}, {} ---@type lapps.Task[], table<string, true>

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
  if jobs.has_lost_lease(task.parts) then
    return
  end
  local started = clock()
  jobs.owner = task.parts
  local problem = background.attempt(task.body)
  jobs.owner = nil
  if problem then
    report(task, problem)
    background.stop_all(task.parts)
    local pause = clock() - started > HEALTHY_SECONDS and FIRST_BACK_OFF or task.back_off
    task.back_off = min(pause * 2, LAST_BACK_OFF)
    timers.set(task, clock() + pause)
  end
end

---@param task lapps.Task
local function stop(task)
  task.term = nil
  timers.unset(task)
  background.stop_all(task.parts)
end

---@param task lapps.Task
---@return boolean has_lost_lease
local function check_lease(task)
  if task.term and calls.task_term(task.name) ~= task.term then
    calls.log(WARNING, "the task `" .. task.name .. "` stops on this node, which has lost its lease")
    stop(task)
  end
  return not task.term
end

---@param keeper lapps.Keeper
local function keep(keeper)
  local task = keeper.task
  jobs.owner = keeper.parts
  while true do
    answers.await(calls.next_task_term(task.name, task.term))
    local term = check_lease(task) and calls.task_term(task.name)
    if term then
      calls.log(INFO, "the task `" .. task.name .. "` runs on this node")
      task.term = term
      timers.set(task, clock())
    end
  end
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
  if options.scope ~= "process" and calls.has_broker() then
    task.keeper = { task = task, parts = {}, fire = keep }
    jobs.lease_checks[task.parts] = function()
      return check_lease(task)
    end
  end
  names[name], all[#all + 1] = true, task
end

---@return boolean
function tasks.are_declared()
  return #all > 0
end

function tasks.start()
  for i = 1, #all do
    timers.set(all[i].keeper or all[i], clock())
  end
end

function tasks.retire()
  background.retire()
  for i = 1, #all do
    local keeper = all[i].keeper
    if keeper then
      timers.unset(keeper)
      background.stop_all(keeper.parts)
    end
    stop(all[i])
  end
  prelude.feeds.retire()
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
