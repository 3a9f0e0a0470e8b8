# The harness gives the socket's address and the folder of the databases.
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [(name = "rooms", worker = .rooms), (name = "data", disk = (writable = true))],
  sockets = [(name = "http", http = (), service = "rooms")],
);

const rooms :Workerd.Worker = (
  modules = [(name = "workerd-server.js", esModule = embed "workerd-server.js")],
  compatibilityDate = "2026-12-01",
  durableObjectNamespaces = [
    (className = "Plain", ephemeralLocal = void, preventEviction = true),
    (className = "Durable", uniqueKey = "durable", enableSql = true, preventEviction = true),
  ],
  durableObjectStorage = (localDisk = "data"),
  bindings = [
    (name = "plain", durableObjectNamespace = "Plain"),
    (name = "durable", durableObjectNamespace = "Durable"),
    (name = "GATHERS", fromEnvironment = "GATHERS"),
  ],
);
