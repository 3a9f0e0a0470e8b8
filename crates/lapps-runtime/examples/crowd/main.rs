//! Runs a real worker and its Lua with any number of simulated idle connections, and reports what they cost it.
//!
//! `cargo run --release --example crowd 1000000`
//!
//! The clock passes over the time in which the worker would sleep. The kernel's share of the cost is not in the figures.

mod clients;
mod phases;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, io};

use lapps_lua::Detour;
use lapps_lua::app::Script;
use lapps_net::{Backend, Reactor, Waker};
use lapps_runtime::meters::Meters;
use lapps_runtime::{
    Application, ApplicationSettings, ClientSettings, Endpoint, Error, Platform, Runtime, Settings,
};

use self::clients::Clients;
use self::phases::{Phases, Server};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Simulated {
    connections: usize,
    server: Arc<OnceLock<Server>>,
}

fn main() {
    let connections =
        env::args().nth(1).and_then(|it| it.parse().ok()).expect("give a number of connections");
    let server = Arc::<OnceLock<Server>>::default();
    let runtime = Runtime::leak(settings(connections), Simulated { connections, server: server.clone() });
    let launch = runtime.application(Application::new(application()));
    let (link, application) =
        (runtime.process.directory.open().unwrap(), launch.application().unwrap().clone());
    server.get_or_init(|| Server { process: runtime.process, link, application });
    launch.run(link, &|| launch.proceed()).unwrap();
}

impl Platform for Simulated {
    fn backend(&self) -> Backend {
        Backend::Epoll
    }

    fn reactor(&self, waker: &Waker, _: &str) -> io::Result<Box<dyn Reactor>> {
        Ok(Box::new(Clients::new(
            Phases::new(self.server.get().unwrap().clone(), self.connections),
            waker.clone(),
        )))
    }

    fn report(&self, _: &Meters, error: &Error) {
        panic!("{error:?}");
    }

    fn warn(&self, warning: lapps_lua::Warning) {
        panic!("{warning:?}");
    }

    fn release_memory(&self) {}
}

/// The server's defaults.
fn settings(max_connections: usize) -> Settings {
    let (ca, own_cert) = Default::default();
    Settings {
        tls: None,
        client: ClientSettings { ca, own_cert, allows_tls12: false, is_insecure: false, send_timeout: None },
        acl: Default::default(),
        proxies: Default::default(),
        max_connections,
        connection_weight: 0.7,
        auto_fragment: false,
        buffer_budget: 1 << 30,
        max_history: 128 << 20,
        handshake_timeout: Duration::from_secs(10),
        close_timeout: Duration::from_secs(5),
        shutdown_timeout: Duration::from_secs(5),
        reload_timeout: Duration::from_secs(30),
        ping_interval: Some(Duration::from_secs(25)),
        broker: None,
        broker_bcast: false,
        is_metered: false,
        logs_access: false,
        slow_handler: None,
        max_connections_per_address: None,
    }
}

fn application() -> ApplicationSettings {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/crowd/app.lua");
    let handler_timeout = Some(Duration::from_secs(1));
    ApplicationSettings {
        name: "crowd".into(),
        script: Script { file, detour: Detour::default(), handler_timeout, memory_limit: 1 << 30 },
        endpoint: Endpoint {
            path: "/".into(),
            max_message: 16 << 20,
            max_buffered: 64 << 20,
            idle_timeout: Some(Duration::from_secs(120)),
            acl: Default::default(),
            extra_headers: Vec::new(),
            proto_alias: None,
        },
        is_alone: true,
        watches: false,
        data: None,
    }
}
