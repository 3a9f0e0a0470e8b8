local journal = assert(io.open("JOURNAL", "a"))
journal:setvbuf("no")

return {
  onMessage = function(handler, opcode, data)
    assert(not data:find("^raise"))
    if data:find("^close") then
      return ws:close(handler, 4000)
    end
    return ws:send(handler, opcode, data)
  end,
  onDisconnect = function(handler) journal:write("handler-" .. handler .. " disconnect\n") end,
}
