-- `app.json`, `app.cbor` and `app.null`.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, views, type = prelude.app, prelude.calls, prelude.checks, prelude.views, type

---@class lapps.Codecs
local codecs = {}

for _, format in ipairs({ "json", "cbor" }) do
  local encode, decode = calls["encode_" .. format], calls["decode_" .. format]
  local encoder_name, input_name = "app." .. format .. ".encode", "app." .. format .. ".decode: the argument"
  app[format] = {
    encode = function(value)
      local bytes, reason = encode(value)
      return (checks.insist(encoder_name, bytes, reason)) -- Not a tail call, which would lose a frame.
    end,
    decode = function(bytes)
      if views.is_view(bytes) then
        bytes = views.argument(bytes)
      elseif type(bytes) ~= "string" then
        checks.argument(input_name, bytes, checks.string)
      end
      local value, reason = decode(bytes)
      if value == nil then
        return nil, reason
      end
      return value
    end,
  }
end

-- The same value as `cjson.null`.
app.null = calls.decode_json("null")
codecs.null = app.null

return codecs
