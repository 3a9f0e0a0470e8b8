-- Makes the functions that take a path follow a folder that a deployment has moved. See src/detour.rs.
local prelude = ... --[[@as lapps.Prelude]]
local locate, package, gsub, select = prelude.locate, package, string.gsub, select
local searchpath, load_module, rename = package.searchpath, prelude.failure.load_module, os.rename

---@param library table
---@param ... string its functions whose first argument is a path
local function redirect(library, ...)
  for i = 1, select("#", ...) do
    local name = select(i, ...)
    local original = library[name]
    -- Tail calls, so that errors name the script's line.
    library[name] = function(...)
      local moved = locate((...))
      if moved then
        return original(moved, select(2, ...))
      end
      return original(...)
    end
  end
end

redirect(_G, "dofile", "loadfile")
redirect(io, "input", "lines", "open", "output")
redirect(os, "remove")
if prelude.nljson then
  redirect(prelude.nljson, "decode_file")
end

rawset(os, "rename", function(from, to)
  return rename(locate(from) or from, locate(to) or to)
end)

rawset(package.loaders, 2, function(name)
  local file, tried = searchpath(name, (gsub(package.path, "[^;]+", locate)))
  return file and load_module(name, file) or tried
end)
