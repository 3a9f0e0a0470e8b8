-- For wrk: each request posts the document in its first argument, with a new number in place of every `@@@@@@@@`.
-- luacheck: globals wrk init request
---@diagnostic disable: lowercase-global, undefined-global
local template, count = "", 0

---@param arguments string[]
function init(arguments)
  template = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, arguments[1])
  template = template:gsub("@@@@@@@@", "%%08d")
end

---@return string
function request()
  count = (count + 3) % 1e8
  return template:format(count, count + 1, count + 2)
end
