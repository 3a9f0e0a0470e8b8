-- `app.cookie` and `app.html`: a user's text stays text in a header and in a page.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks = prelude.app, prelude.calls, prelude.checks
local tostring, type, floor = tostring, type, math.floor
local byte, find, format, gsub = string.byte, string.find, string.format, string.gsub

-- Browsers drop a longer cookie in silence.
local COOKIE_BYTES_MAX = 4096

local NAME = checks.rule("a name without spaces or separators", function(value)
  return type(value) == "string" and find(value, "^[%w!#$%%&'*+.^_`|~-]+$") ~= nil
end)

local ATTRIBUTE = checks.rule("a string without ; or control characters", function(value)
  return type(value) == "string" and not find(value, "[%c;]")
end)

local SECONDS = checks.rule("a number of seconds, 0 or more", function(value)
  return checks.seconds.holds(value) and value < 2 ^ 37
end)

local COOKIE_OPTIONS = {
  max_age = SECONDS,
  expires = SECONDS,
  path = ATTRIBUTE,
  domain = ATTRIBUTE,
  secure = checks.boolean,
  http_only = checks.boolean,
  same_site = checks.rule('"Strict", "Lax" or "None"', function(value)
    return value == "Strict" or value == "Lax" or value == "None"
  end),
}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---@param character string
---@return string
local function percent(character)
  return format("%%%02X", byte(character))
end

---@param name any
---@param value any
---@param options any
---@return string
function app.cookie(name, value, options)
  checks.argument("app.cookie: the name", name, NAME)
  checks.argument("app.cookie: the value", value == nil and "" or value, checks.string)
  options = checks.options("app.cookie", options, COOKIE_OPTIONS)
  local pair = name .. "=" .. gsub(value or "", "[^%w!#$&'()*+./:<=>?@^_`{|}~-]", percent)
  if #pair > COOKIE_BYTES_MAX then
    checks.misuse("app.cookie: browsers keep 4096 bytes of a name and its value, and these have " .. #pair)
  end
  if find(name, "^__Host%-") and (options.domain or (options.path or "/") ~= "/") then
    checks.misuse("app.cookie: browsers drop a cookie whose name starts with __Host- if it has a domain or a path")
  end
  -- Browsers drop these cookies unless they are secure.
  local needs_secure = options.same_site == "None" or find(name, "^__Secure%-") or find(name, "^__Host%-")
  local max_age = value == nil and 0 or options.max_age
  return pair
    .. "; Path=" .. (options.path or "/")
    .. (options.domain and "; Domain=" .. options.domain or "")
    .. (max_age and format("; Max-Age=%.0f", floor(max_age)) or "")
    .. (value and options.expires and "; Expires=" .. calls.http_date(options.expires) or "")
    .. ((options.secure or needs_secure) and "; Secure" or "")
    .. (options.http_only ~= false and "; HttpOnly" or "")
    .. "; SameSite=" .. (options.same_site or "Lax")
end

app.html = {
  ---@param text any
  ---@return string
  escape = function(text)
    checks.argument("app.html.escape: the argument", type(text) == "number" and "" or text, checks.string)
    return (gsub(tostring(text), "[&<>\"']", ENTITIES))
  end,
}
