-- Turns the addresses that src/native.rs exports into functions. No C name is declared, so none can clash with a
-- service's own.
local ffi = require("ffi")

---What the files of the prelude share. Services never see it.
---@class lapps.Prelude
---@field name string the service's
---@field folder string
---@field other_folders string[]
---@field preload string[]
---@field instance_id string
---@field exports {types: table<string, string>, addresses: table, host: lightuserdata, event_type: string}
---@field speaks_lapps boolean
---@field documents table<string, function?>
---@field rpc {next_event: (fun(): integer, integer, lapps.Document), send: fun(handler: any, doc: any): integer|string}
---@field channels table<string, fun(channel: any, argument: any): integer|string>
---@field queues table<string, function>
---@field hashes table<string, fun(value: any): string|number|nil>
---@field run_shell fun(command: string): integer
---@field locate fun(path: any): string?
---@field check_encoding fun(path: any)
---@field check_spelling fun(name: string, callback: string, file: string, line: integer?)
---@field report fun(callback: string, failure: lapps.Failure)
---@field native lapps.Native
---@field codes table<string, table<string, integer>> those of src/codes.rs
---@field refusals string[] by the codes of `Refused`
---@field failure lapps.Failures
---@field loader lapps.Loader
---@field nljson table
local prelude = ...
local exports = prelude.exports

---@class lapps.Event
---@field handler integer
---@field bytes ffi.cdata*
---@field length integer

---@class lapps.Native
---@field host ffi.cdata*
---@field event lapps.Event
---@field next_event fun(host: ffi.cdata*, event: lapps.Event): integer
---@field send fun(host: ffi.cdata*, handler: number, opcode: number, data: string, length: integer): integer
---@field close fun(host: ffi.cdata*, handler: number, code: number, reason: string, length: integer): integer
---@field cws_open fun(host: ffi.cdata*, uri: string, length: integer, room: ffi.cdata*, room_bytes: integer): integer
---@field cws_send fun(host: ffi.cdata*, handler: number, opcode: number, data: string, length: integer): boolean
---@field cws_close fun(host: ffi.cdata*, handler: integer)
---@field cws_begin_pass fun(host: ffi.cdata*): boolean
---@field cws_next_event fun(host: ffi.cdata*, event: lapps.Event): integer
---@field cws_take_back fun(host: ffi.cdata*)
---@field must_stop fun(host: ffi.cdata*): boolean
---@field sleep fun(host: ffi.cdata*, seconds: number)
---@field now_ms fun(): integer
local native = {
  host = ffi.cast("void *", exports.host),
  event = ffi.new(exports.event_type) --[[@as lapps.Event]],
}

for name, c_type in pairs(exports.types) do
  native[name] = ffi.cast(c_type, exports.addresses[name])
end

return native
