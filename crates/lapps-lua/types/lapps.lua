---@meta lapps

-- `require "lapps"`, the interface of applications. Durations are seconds, and sizes are bytes.

---@class lapps.app
local app = {}

---@alias lapps.app.Kind "text"|"binary"

---Who has logged in. It may have any other fields.
---@class lapps.app.User
---@field id string
---@field exp? number when the login ends, as `app.now` counts
---@field info? any what `app.presence` shows
---@field [string] any

---Returns the user, or nil or false for 401.
---@alias lapps.app.Auth fun(req: lapps.app.Request): any, any

--#region HTTP

---@class lapps.app.Request
---@field method string
---@field path string decoded, without the query
---@field params table<string, string> the values of `:name` and `*name`
---@field query table<string, any> strings; a name that ends in `[]` has a list of them
---@field query_string string as it was sent
---@field headers table<string, string> by names in lower case
---@field cookies table<string, string>
---@field body string
---@field ip string
---@field user lapps.app.User what the route's `auth` has returned
---@field id string the log repeats it if the handler fails
---@field state table the application's own
local req = {}

---Fails with 400 if the body is not JSON.
---@return any
function req:json() end

---Decodes a body in application/x-www-form-urlencoded, as `query` is.
---@return table<string, any>
function req:form() end

---@param name string
---@return string[] values those in the query, and then in a URL-encoded body
function req:values(name) end

---@return string? piece the next of the body, or nil at its end
function req:read() end

---@class lapps.app.Part
---@field name string
---@field filename? string the client's own text, which must not become a path
---@field type? string
local part = {}

---@return string? piece the next of the part, or nil at its end; a part of up to 64 KiB comes whole
function part:read() end

---The file appears only once it is whole.
---@param path string relative to the application
---@return integer bytes
function part:save(path) end

---Reads a body in multipart/form-data.
---@return fun(): lapps.app.Part?
function req:parts() end

---Returns the body, the status and the headers. The body is a string, a table for JSON, nil for 404, or a stream.
---@alias lapps.app.Handler fun(req: lapps.app.Request): body: lapps.app.Body, status: any, headers: table?

---`write` waits for a slow reader, and returns false once the client has gone.
---@alias lapps.app.Stream fun(write: fun(data: string): boolean): any
---@alias lapps.app.Body string|table|lightuserdata|lapps.app.Stream|nil

---The requests that each client address may make in so many seconds, as in `{ 5, 60 }`.
---@alias lapps.app.Limit [integer, number]|{ count: integer, seconds: number }

---@class lapps.app.HttpOptions
---@field auth? lapps.app.Auth sets `req.user`
---@field origins? string|string[] for CORS: exact origins, or "*"
---@field max_body? integer 16 MiB by default, or 1 GiB with `stream`
---@field stream? boolean the handler starts at the head, and takes the body by `req:read` or `req:parts`
---@field limit? lapps.app.Limit
---@field compress? boolean gzip for text
---@field inflate? boolean with `false` the body is as it was sent, whatever its Content-Encoding

---Answers GET and HEAD. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.get(path, handler) end

---Answers POST. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.post(path, handler) end

---Answers PUT. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.put(path, handler) end

---Answers PATCH. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.patch(path, handler) end

---Answers DELETE. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.delete(path, handler) end

---Answers every method that has no route of its own. The path takes `:name` and a final `*name`.
---@param path string
---@param handler lapps.app.Handler
---@overload fun(path: string, options: lapps.app.HttpOptions, handler: lapps.app.Handler)
function app.any(path, handler) end

---@class lapps.app.StaticOptions
---@field cache_control? string "no-cache" by default
---@field compress? boolean true by default
---@field types? table<string, string> content types by extension
---@field origins? string|string[] for CORS: exact origins, or "*"

---Serves the files of a folder, but no dotfile.
---@param prefix string
---@param dir string relative to the application
---@param options? lapps.app.StaticOptions
function app.static(prefix, dir, options) end

---Raises an error that the client may see.
---@param status integer 400 to 599
---@param message? string the status's phrase by default
---@param data? any
---@param headers? table for a response in HTTP
function app.fail(status, message, data, headers) end

---@alias lapps.app.Next fun(req: lapps.app.Request): body: lapps.app.Body, status: integer, headers: table
---@alias lapps.app.Middleware fun(req: lapps.app.Request, next: lapps.app.Next): lapps.app.Body, any, table?

---Runs a function around every request under the prefix, before `auth`.
---@param prefix string
---@param fn lapps.app.Middleware
---@overload fun(fn: lapps.app.Middleware)
function app.use(prefix, fn) end

---Adds headers to every response.
---@param headers table
function app.headers(headers) end

---@alias lapps.app.Error { code: integer, message: string, data: any }

---Gives the response for each status from 400 on that has no body from a handler.
---@param fn fun(req: lapps.app.Request, error: lapps.app.Error): lapps.app.Body, any, table?
function app.on_error(fn) end

---@class lapps.app.FileOptions
---@field root? string a folder that the path is relative to, and cannot leave
---@field download? string the name under which a browser saves it
---@field type? string by default it follows the extension

---A body that is sent as a static file is.
---@param path string relative to the application
---@param options? lapps.app.FileOptions
---@return table body
function app.file(path, options) end

---The absolute path of a file or a folder in the data folder, where the application may write.
---@param name string a relative path
---@return string
function app.data_path(name) end

---@class lapps.app.CookieOptions
---@field max_age? number
---@field expires? number as `app.now` counts
---@field path? string "/" by default
---@field domain? string
---@field secure? boolean
---@field http_only? boolean true by default
---@field same_site? "Strict"|"Lax"|"None" "Lax" by default

---@param name string
---@param value string? nil deletes the cookie
---@param options? lapps.app.CookieOptions
---@return string value for a Set-Cookie header
function app.cookie(name, value, options) end

app.html = {}

---For text between tags, or inside a quoted attribute.
---@param text string|number
---@return string
function app.html.escape(text) end

--#endregion
--#region WebSocket and RPC

---The data of a route with `receive = "view"`. It is valid until its handler returns; `tostring` makes a copy.
---@class lapps.app.View
---@operator len: integer
---@operator concat(any): string
local view = {}

---@param index? integer from 1, or from the end if it is negative
---@param last? integer
---@return integer? ...
function view:byte(index, last) end

---@param first integer
---@param last? integer
---@return string
function view:sub(first, last) end

---@return ffi.cdata* bytes a `const uint8_t *`, which is valid for as long as the view
function view:pointer() end

---@class lapps.app.Conn
---@field id string unique across nodes and restarts
---@field user lapps.app.User what the route's `auth` has returned
---@field params table<string, string> the values of `:name` and `*name`
---@field ip string
---@field protocol? string the subprotocol that was agreed
---@field state table the application's own; its plain data survives a reload
local conn = {}

---Never waits and never drops: past `max_buffered` the connection closes.
---@param data string|table|lapps.app.View a table goes as JSON
---@param kind? lapps.app.Kind "text" by default
---@return boolean is_open
function conn:send(data, kind) end

---@param code? integer 1000 (the default) to 1003, 1007 to 1014, or 3000 to 4999
---@param reason? string cut to 123 bytes
---@return boolean was_open
function conn:close(code, reason) end

---@return integer bytes that wait to be sent
function conn:buffered() end

---Sends a notification to a client of `app.rpc`.
---@param cid integer the channel, above 0
---@param ... any
---@return boolean is_open
function conn:notify(cid, ...) end

---@class lapps.app.CallOptions
---@field timeout? number 10 by default

---Asks a client of `app.rpc`, and waits for its answer.
---@param method string
---@param params? any[]
---@param options? lapps.app.CallOptions
---@return any value
---@return string? reason "timeout", "closed", or the message of the client's error
function conn:call(method, params, options) end

---All the connections that one user has to addressable routes, on any node.
---@class lapps.app.Addressee
local user = {}

---@param data string|table|lapps.app.View a table goes as JSON
---@param kind? lapps.app.Kind "text" by default
function user:send(data, kind) end

---@param code? integer 1000 by default
---@param reason? string
function user:close(code, reason) end

---@param id string as the route's `auth` has given it
---@return lapps.app.Addressee
function app.user(id) end

---@alias lapps.app.OnMessage fun(conn: lapps.app.Conn, data: string|any, kind: lapps.app.Kind): any, any

---@class lapps.app.SseOptions
---@field auth? lapps.app.Auth runs before the upgrade, and sets `conn.user`
---@field addressable? boolean `app.user` reaches its connections
---@field open? fun(conn: lapps.app.Conn): any, any
---@field close? fun(conn: lapps.app.Conn, code: integer, reason: string): any, any
---@field origins? string|string[] exact origins, or "*"; by default a browser's Origin must match Host
---@field limit? lapps.app.Limit
---@field max_buffered? integer 64 MiB by default

---@class lapps.app.SocketOptions: lapps.app.SseOptions
---@field protocols? string[] subprotocols, the most wanted first
---@field compress? boolean permessage-deflate; it leaks a secret that shares a message with a stranger's text
---@field max_message? integer 16 MiB by default
---@field rate? number messages a second
---@field idle_timeout? number 120 by default; 0 is never

---@class lapps.app.WsOptions: lapps.app.SocketOptions
---@field receive? "string"|"json"|"cbor"|"view" what `message` gets as its data; "string" by default
---@field message? lapps.app.OnMessage

---@class lapps.app.RpcOptions: lapps.app.SocketOptions
---@field concurrent? boolean requests with an id run side by side
---@field methods? table<string, fun(conn: lapps.app.Conn, ...: any): any, any>

---Takes WebSocket connections. A connection's handlers run one at a time, in order.
---@param path string
---@param options lapps.app.WsOptions|lapps.app.OnMessage
function app.ws(path, options) end

---Takes connections that speak the LAppS protocol, in CBOR or, with the subprotocol `lapps.json`, in JSON.
---@param path string
---@param options lapps.app.RpcOptions
function app.rpc(path, options) end

---Serves server-sent events. A subscription inside `open` resumes from the client's last event by itself.
---@param path string
---@param options lapps.app.SseOptions
function app.sse(path, options) end

--#endregion
--#region Topics

---Which kept messages are meant.
---@class lapps.app.HistoryOptions
---@field last? integer the newest, this many at most
---@field since? string those after this position

---Delivers the kept messages that the options ask for, and then live ones.
---@param topic string
---@param options? lapps.app.HistoryOptions
---@return boolean is_subscribed
---@return string position or "gap" if `since` is too old, or "closed"
function conn:subscribe(topic, options) end

---@param topic string
---@return boolean
function conn:unsubscribe(topic) end

---Replaces what others see as this user's `info` in a topic with presence.
---@param topic string
---@param info any
---@return boolean is_present
function conn:set_presence(topic, info) end

---Gives an iterator over a topic's messages, which waits for each. A gap raises.
---@param topic string
---@param options? lapps.app.HistoryOptions
---@return fun(): any, string, lapps.app.Kind
function app.subscribe(topic, options) end

---@class lapps.app.PublishOptions
---@field kind? lapps.app.Kind
---@field except? string a `conn.id`
---@field wait? boolean with `false` it does not wait for the broker, and a failure is only logged

---Sends to the subscribers on every worker, and with a broker on every node. It may wait.
---@param topic string
---@param data string|table|lapps.app.View
---@param options? lapps.app.PublishOptions
function app.publish(topic, data, options) end

---Closes the subscribers of a topic, everywhere.
---@param topic string
---@param code? integer 1000 by default
---@param reason? string
function app.disconnect(topic, code, reason) end

---@class lapps.app.TopicOptions
---@field allow? fun(conn: lapps.app.Conn, topic: string): any lets RPC clients subscribe by themselves
---@field history? integer how many messages are kept
---@field expire? number how long an idle history is kept; 3600 by default
---@field presence? boolean
---@field delivery? "reliable"|"latest"

---Sets the rules for topics, at load time. The longest pattern wins.
---@param pattern string a name, or a prefix and `*`
---@param options lapps.app.TopicOptions
function app.topic(pattern, options) end

---@param topic string
---@param options? lapps.app.HistoryOptions
---@return { data: any, position: string, kind: "binary"? }[] entries oldest first; false if `since` is too old
---@return "gap"? reason
function app.history(topic, options) end

---@param topic string
---@return { id: string, info: any }[] users each once
function app.presence(topic) end

--#endregion
--#region Rooms

---@class lapps.app.Member
---@field id string the `conn.id` with which it first joined
---@field user lapps.app.User a copy of `conn.user`
---@field state table lasts as long as the member
---@field connected boolean false during its grace
---@field resumed boolean whether its last `join` found it a member already
local member = {}

---@param data string|table|lapps.app.View a table is sent as JSON
---@param kind? lapps.app.Kind
---@return boolean is_connected
function member:send(data, kind) end

---Closes its connection. It leaves without grace.
---@param code? integer 1000 by default
---@param reason? string
function member:close(code, reason) end

---@class lapps.app.Room
---@field id string
---@field state table plain values
---@field members table<integer|string, lapps.app.Member> a list, which also finds a member by its id
---@field epoch integer rises with each new owner
---@field store lapps.app.RoomStore for what is too large for `state`
local room = {}

---@class lapps.app.BroadcastOptions
---@field kind? lapps.app.Kind
---@field except? lapps.app.Member|string a member or its id

---@param data string|table|lapps.app.View a table is sent as JSON
---@param options? lapps.app.BroadcastOptions
function room:broadcast(data, options) end

---Sets the alarm of this name, in place of the one before. It runs at least once.
---@param name string that of a function in `alarms`
---@param at? number as `app.now` counts; nil cancels it
---@param data? any
function room:alarm(name, at, data) end

---Deletes the room, its store and its alarms once the handler has returned.
function room:destroy() end

---@class lapps.app.RoomStore
room.store = {}

---It may wait.
---@param key string
---@return any
function room.store:get(key) end

---@param key string
---@param value any
function room.store:put(key, value) end

---@param key string
function room.store:delete(key) end

---@class lapps.app.ListOptions
---@field limit? integer 1000 by default
---@field reverse? boolean
---@field after? string the key behind which to go on

---It may wait.
---@param prefix? string
---@param options? lapps.app.ListOptions
---@return { key: string, value: any }[] entries in the order of their keys
function room.store:list(prefix, options) end

---@class lapps.app.RoomHandle
local handle = {}

---Runs one of the room's `calls`, starting the room if need be. An `app.fail` there is raised here.
---@param name string
---@param ... any
---@return any ...
function handle:call(name, ...) end

---As `call`, without waiting for the results.
---@param name string
---@param ... any
function handle:send(name, ...) end

---@class lapps.app.HandleOptions
---@field timeout? number 10 by default
---@field key? string a repeated call with this key gets the first one's answer

---@class lapps.app.RoomKind
local Kind = {}

---@param id string
---@param options? lapps.app.HandleOptions
---@return lapps.app.RoomHandle
function Kind:get(id, options) end

---@class lapps.app.RoomOptions
---@field durable? boolean|number true makes each handler a transaction; a number saves that often
---@field start? fun(room: lapps.app.Room): any each time that the room is loaded
---@field stop? fun(room: lapps.app.Room, why: "idle"|"reload"|"stop"|"destroy"): any
---@field allow? fun(conn: lapps.app.Conn, id: string): any lets RPC clients join by themselves
---@field join? fun(room: lapps.app.Room, member: lapps.app.Member, data: any): any
---@field leave? fun(room: lapps.app.Room, member: lapps.app.Member, why: "left"|"closed"|"kicked"): any
---@field grace? number how long a member outlives its connection
---@field methods? table<string, fun(room: lapps.app.Room, member: lapps.app.Member, ...: any): any> for members
---@field calls? table<string, fun(room: lapps.app.Room, ...: any): ...> for the server's own code
---@field message? fun(room: lapps.app.Room, member: lapps.app.Member, data: any, kind: lapps.app.Kind): any
---@field tick? fun(room: lapps.app.Room, dt: number): any while the room has members
---@field tick_rate? number 20 a second by default
---@field alarms? table<string, fun(room: lapps.app.Room, data: any): any>
---@field idle? number 60 by default

---Declares a kind of room, at load time. A room is named state with one owner.
---@param name string
---@param options lapps.app.RoomOptions
---@return lapps.app.RoomKind
function app.room(name, options) end

---Makes the connection a member, without asking `allow`. It waits.
---@param kind lapps.app.RoomKind
---@param id string
---@param data? any for the room's `join`
---@return any result that of the room's `join`
function conn:join(kind, id, data) end

---@param kind lapps.app.RoomKind
---@param id string
---@return boolean was_member
function conn:leave(kind, id) end

--#endregion
--#region Time

---@class lapps.app.Timer
local timer = {}

function timer:cancel() end

---Lets other handlers run meanwhile.
---@param seconds number
function app.sleep(seconds) end

---Not at load time: use `app.task`.
---@param seconds number
---@param fn function
---@return lapps.app.Timer
function app.after(seconds, fn) end

---Not at load time: use `app.task`. Runs never overlap, and missed ones are left out.
---@param seconds number
---@param fn function
---@return lapps.app.Timer
function app.every(seconds, fn) end

---@class lapps.app.Job
local job = {}

---Gives its function's results, or nil and "timeout", "cancelled" or the message of its error.
---@param timeout? number
---@return any ...
function job:wait(timeout) end

---Ends it where it waits.
---@return boolean was_running
function job:cancel() end

---Runs a function beside the caller. Not at load time: use `app.task`.
---@param fn function
---@param ... any its arguments
---@return lapps.app.Job
function app.spawn(fn, ...) end

---As `app.spawn`, but the job is cancelled when the connection closes.
---@param fn function
---@param ... any its arguments
---@return lapps.app.Job
function conn:spawn(fn, ...) end

---@return number seconds since 1970, with a fraction
function app.now() end

---@class lapps.app.TaskOptions
---@field scope? "cluster"|"process" once per cluster (the default), or once per node
---@field cron? string the times at which it runs, such as "0 3 * * *"
---@field zone? string that of `cron`; "UTC" by default
---@field grace? number for how long it may go on once `stopping` is set; 0 by default
---@field spread? boolean it runs on another worker than the other tasks

---@class lapps.app.Task
---@field name string
---@field stopping boolean a reload or a stop has begun
---@field epoch integer rises each time that the task comes to another node or to new code

---Declares a background job. It starts again after an error and on a reload. Its timers and sockets end with it.
---@param name string
---@param fn fun(task: lapps.app.Task): any
---@param options? lapps.app.TaskOptions
function app.task(name, fn, options) end

--#endregion
--#region Data

---Copies of plain values, for all the workers of this process. They survive a reload.
app.shared = {}

---@param key string
---@return any
function app.shared:get(key) end

---@param key string
---@param value any nil deletes
---@param lifetime? number
function app.shared:set(key, value, lifetime) end

---Adds in one step. A missing key counts as 0.
---@param key string
---@param amount? number 1 by default
---@param lifetime? number for a key that this call makes
---@return number sum
function app.shared:incr(key, amount, lifetime) end

---@param key string
---@return boolean existed
function app.shared:delete(key) end

app.json = {}

---Raises for what JSON cannot carry, such as a sparse or mixed table.
---@param value any
---@return string
function app.json.encode(value) end

---@param bytes string|lapps.app.View
---@return any value or nil
---@return string? reason
function app.json.decode(bytes) end

app.cbor = {}

---Raises for what CBOR cannot carry, such as a sparse or mixed table.
---@param value any
---@return string
function app.cbor.encode(value) end

---@param bytes string|lapps.app.View
---@return any value or nil
---@return string? reason
function app.cbor.decode(bytes) end

---The null of JSON and CBOR.
---@type lightuserdata
app.null = nil

---Marks a table as an array, so that it is `[]` when empty.
---@generic T: table
---@param items? T
---@return T
function app.array(items) end

app.log = {}

---Logs its arguments with spaces between them, tables as JSON. In a JSON log, one table gives fields.
---@param ... any
function app.log.debug(...) end

---Logs its arguments with spaces between them, tables as JSON. In a JSON log, one table gives fields.
---@param ... any
function app.log.info(...) end

---Logs its arguments with spaces between them, tables as JSON. In a JSON log, one table gives fields.
---@param ... any
function app.log.warn(...) end

---Logs its arguments with spaces between them, tables as JSON. In a JSON log, one table gives fields.
---@param ... any
function app.log.error(...) end

--#endregion
--#region Clients

---@class lapps.app.FetchOptions
---@field method? string GET by default, or POST with a body
---@field headers? table<string, any> a list repeats its name
---@field query? table<string, any> added to the URL
---@field body? string|table a table goes as JSON
---@field form? table<string, any> sent as application/x-www-form-urlencoded
---@field timeout? number for the whole call; 30 by default
---@field max_body? integer of the response; 16 MiB by default
---@field follow_redirects? boolean true by default
---@field stream? boolean gives the response at its head, to be read piece by piece

---@class lapps.app.Response
---@field status integer
---@field headers table<string, any> strings, by names in lower case; `set-cookie` is a list
---@field body string unless it is streamed
local res = {}

---Waits for the next piece of a streamed body.
---@return string? bytes nil at the end
---@return string? reason if it has broken off
function res:read() end

---@class lapps.app.ServerEvent
---@field data string
---@field event string "message" by default
---@field id? string

---Iterates over the server-sent events of a streamed body. It raises if that breaks off.
---@return fun(): lapps.app.ServerEvent?
function res:events() end

---Closes a streamed body.
---@return boolean was_open
function res:close() end

---Gives the response, whatever its status, or nil if no whole answer came.
---@param url string
---@param options? lapps.app.FetchOptions
---@return lapps.app.Response? response
---@return string? reason
function app.fetch(url, options) end

---@class lapps.app.RedisOptions
---@field pool_size? integer 16 by default
---@field timeout? number for one call; 30 by default
---@field max_result? integer 64 MiB by default

---@class lapps.app.PostgresOptions: lapps.app.RedisOptions
---@field max_rows? integer 100,000 by default

---A failure raises a table with `sqlstate` and `message`.
---@class lapps.app.Database
local db = {}

---@param sql string
---@param ... any the values of $1, $2 and so on
---@return table[] rows each by column name
function db:query(sql, ...) end

---@param sql string
---@param ... any the values of $1, $2 and so on
---@return integer count of the rows affected
function db:execute(sql, ...) end

---Commits and returns what `fn` returns. If that raises or returns `nil, reason`, it rolls back and passes that on.
---@param fn fun(tx: lapps.app.Database): ...: any
---@return any ...
function db:transaction(fn) end

---Applies the folder's numbered .sql files, each once.
---@param folder string relative to the application
---@return string[] names of those that this call has applied
function db:migrate(folder) end

---@class lapps.app.ListenOptions
---@field on_connect? fun() after each connection, as notifications may have been missed

---For Postgres, inside a task. It returns at once, and listens until the task ends.
---@param channel string
---@param fn fun(payload: string)
---@param options? lapps.app.ListenOptions
function db:listen(channel, fn, options) end

---A pool that the whole process shares. It connects at its first use.
---@param url string? nil raises, so a variable may be given as it is
---@param options? lapps.app.PostgresOptions
---@return lapps.app.Database
function app.postgres(url, options) end

---@class lapps.app.SqliteOptions
---@field timeout? number for one call; 30 by default
---@field max_result? integer 64 MiB by default
---@field max_rows? integer 100,000 by default

---A database that the whole process shares. Its first use opens or creates the file.
---@param path string relative to the application, or ":memory:"
---@param options? lapps.app.SqliteOptions
---@return lapps.app.Database
function app.sqlite(path, options) end

---@class lapps.app.Redis
local redis = {}

---An error reply raises.
---@param command string
---@param ... string|number
---@return any reply a string, an integer, a list or nil
function redis:call(command, ...) end

---A pool that the whole process shares. It connects at its first use.
---@param url string? nil raises, so a variable may be given as it is
---@param options? lapps.app.RedisOptions
---@return lapps.app.Redis
function app.redis(url, options) end

---@class lapps.app.JwtOptions
---@field secret? string for HS256, HS384 and HS512
---@field jwks? string or the URL of the issuer's public keys
---@field algorithms? string|string[] to allow fewer
---@field audience? string|string[] `aud` must have one of them
---@field issuer? string|string[] `iss` must be one of them

---Makes an `auth` that checks a bearer token, and gives its claims with `sub` as `id`.
---@param options lapps.app.JwtOptions
---@return lapps.app.Auth
function app.jwt(options) end

---@class lapps.app.ConnectOptions
---@field headers? table<string, string>
---@field protocols? string[] subprotocols to offer
---@field timeout? number to connect and upgrade; 10 by default
---@field max_message? integer 16 MiB by default
---@field max_buffered? integer 64 MiB by default
---@field idle_timeout? number 60 by default; 0 is never

---@class lapps.app.Socket
---@field protocol? string the subprotocol that was agreed
local socket = {}

---Never waits.
---@param data string|table|lapps.app.View a table goes as JSON
---@param kind? lapps.app.Kind "text" by default
---@return boolean is_open
function socket:send(data, kind) end

---Waits for the next message.
---@param timeout? number
---@return string? data
---@return string kind or why there is none: "timeout", or the reason of the close
---@return integer? code that of the close
function socket:receive(timeout) end

---@param code? integer 1000 by default
---@param reason? string
---@return boolean was_open
function socket:close(code, reason) end

---@return integer bytes that wait to be sent
function socket:buffered() end

---Opens a WebSocket connection to another server.
---@param url string
---@param options? lapps.app.ConnectOptions
---@return lapps.app.Socket? socket
---@return string? reason
function app.connect(url, options) end

---@class lapps.app.TcpOptions
---@field timeout? number to connect, and for each call; 30 by default
---@field tls? boolean begins with TLS

---@class lapps.app.Tcp
local tcp = {}

---Waits until the kernel has all of it.
---@param data string
---@return true? is_sent
---@return string? reason
function tcp:send(data) end

---@param amount? integer|"line" without it, whatever has come
---@return string? data
---@return string? reason such as "timeout" or "closed"
function tcp:receive(amount) end

---Goes on with TLS. A failure closes the connection.
---@return true? is_secure
---@return string? reason
function tcp:starttls() end

---@return boolean was_open
function tcp:close() end

---@param host string
---@param port integer
---@param options? lapps.app.TcpOptions
---@return lapps.app.Tcp? connection
---@return string? reason
function app.tcp(host, port, options) end

--#endregion

--#region Secrets

app.password = {}

---Waits for an Argon2id hash. It fails with 503 if the server is too busy.
---@param password string
---@return string
function app.password.hash(password) end

---Waits, and reads Argon2 and bcrypt. It fails with 503 if the server is too busy.
---@param password string
---@param hash string? nil gives false, after the usual time
---@return boolean matches
---@return string? reason if the hash cannot be used
function app.password.verify(password, hash) end

app.crypto = {}

---@param n integer up to 1 MiB
---@return string bytes that are fit for secrets
function app.crypto.random(n) end

---@return string uuid of version 4, as text
function app.crypto.uuid() end

---@param name "sha256"|"sha384"|"sha512"|"sha1"|string
---@param data string
---@return string bytes
function app.crypto.hash(name, data) end

---@param name "sha256"|"sha384"|"sha512"|"sha1"|string
---@param key string
---@param data string
---@return string bytes
function app.crypto.hmac(name, key, data) end

---Compares in constant time.
---@param a string
---@param b string
---@return boolean
function app.crypto.equal(a, b) end

---@class lapps.app.SignOptions
---@field secret? string for HS256, HS384 and HS512
---@field key? string or a private key in PEM form
---@field algorithm? string by default the first that fits
---@field key_id? string the `kid` of the header
---@field lifetime? number sets `iat` and `exp`

---@param claims table<string, any> `app.jwt` needs `sub`
---@param options lapps.app.SignOptions
---@return string token
function app.crypto.sign_jwt(claims, options) end

---@class lapps.app.Base64Options
---@field url? boolean with - and _, and no padding

app.base64 = {}

---@param bytes string
---@param options? lapps.app.Base64Options
---@return string
function app.base64.encode(bytes, options) end

---@param text string
---@param options? lapps.app.Base64Options
---@return string? bytes
---@return string? reason
function app.base64.decode(text, options) end

app.hex = {}

---@param bytes string
---@return string
function app.hex.encode(bytes) end

---@param text string
---@return string? bytes
---@return string? reason
function app.hex.decode(text) end

--#endregion

return app
