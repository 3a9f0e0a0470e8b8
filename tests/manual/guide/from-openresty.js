import assert from "node:assert/strict";
import { once } from "node:events";
import { WebSocket } from "ws";

const PROBE = `
app.get("/probe", function()
  local found = { ngx = ngx, empty = {}, list = app.json.decode("[]") }
  found.lua52 = table.unpack ~= nil or table.pack ~= nil or #setmetatable({}, { __len = function() return 1 end }) == 1
  for _, name in ipairs({ "ffi", "table.nkeys", "table.clone" }) do
    found[name] = pcall(require, name)
  end
  return found
end)`;

export default async function (t, reader) {
  await reader.follow();
  const { server } = reader;
  const socket = new WebSocket(server.url("/echo"));
  t.after(() => socket.terminate());
  await once(socket, "open");

  await server.reload((code) => code.replace("conn:send(data,", "conn:send(data:upper(),") + PROBE);
  socket.send("still open");
  assert.equal(String((await once(socket, "message"))[0]), "STILL OPEN");

  const found = await (await fetch(server.url("/probe"))).json();
  assert.deepEqual(found, { empty: {}, list: [], lua52: false, ffi: true, "table.nkeys": false, "table.clone": false });
}
