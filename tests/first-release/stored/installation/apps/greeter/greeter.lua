local greeting = require "words.greeting"

return { onMessage = function(handler, opcode, name) return ws:send(handler, opcode, greeting .. name) end }
