//! Gives the runtime its settings, from the configuration.

use std::fs;
use std::path::Path;

use lapps_lua::app::Script;
use lapps_lua::{Detour, Failure, Program, Style};
use lapps_net::Backend;
use lapps_runtime::{Application, ApplicationSettings, ClientSettings, Endpoint, Launch, Runtime, Settings};
use tracing::warn;

use crate::certificate::Certificate;
use crate::config::{self, Config, Io, Kind, Protocol, Reactive, TlsVersion};
use crate::diagnostic::{Diagnostic, cannot};
use crate::platform::System;
use crate::process::SingleThread;
use crate::{explain, memory};

/// Sets what services read with `os.getenv`.
pub fn export_variables(config: &Config, alone: &SingleThread) {
    alone.set_variable("LAPPS_APPS_DIR", config.applications_dir.join("").as_os_str());
}

/// Checks the syntax of a service's main file, in a folder that messages call `shown`.
pub fn compile(name: &str, folder: &Path, shown: &Path) -> Result<(), Box<Diagnostic>> {
    let file = format!("{name}.lua");
    let shown = shown.join(&file);
    let source = fs::read(folder.join(file)).map_err(cannot("read it", &shown))?;
    lapps_lua::compile(&source)
        .map_err(|failure| explain::not_compiled(Failure { file: Some(shown), ..failure }))
}

pub fn start_runtime(
    server: &config::Server,
    backend: Backend,
    certificate: Option<&Certificate>,
    show_warning: impl Fn(Diagnostic) + Send + Sync + 'static,
) -> Runtime {
    let config::Client { ca, own_cert, min_version, is_insecure, send_timeout } = server.client.clone();
    let allows_tls12 = min_version == TlsVersion::V1_2;
    let settings = Settings {
        tls: certificate.map(Certificate::current),
        client: ClientSettings { ca, own_cert, allows_tls12, is_insecure, send_timeout },
        acl: server.acl.clone(),
        proxies: server.operating.proxies.clone(),
        max_connections: server.max_connections,
        max_connections_per_address: server.operating.max_connections_per_address,
        connection_weight: server.connection_weight,
        auto_fragment: server.auto_fragment,
        buffer_budget: server.buffer_budget.unwrap_or_else(memory::default_buffer_budget),
        max_history: server.max_history,
        handshake_timeout: server.handshake_timeout,
        close_timeout: server.close_timeout,
        shutdown_timeout: server.shutdown_timeout,
        reload_timeout: server.reload_timeout,
        ping_interval: server.ping_interval,
        broker: server.broker.clone(),
        broker_bcast: server.broker_bcast,
        is_metered: server.operating.admin.is_some(),
        logs_access: server.operating.logs_access,
        slow_handler: server.operating.slow_handler,
    };
    server.broker.iter().filter_map(|broker| broker.warning()).for_each(|warning| warn!("{warning}"));
    memory::document_weight_max().into_iter().for_each(lapps_doc::limit_weight);
    let (may_fall_back, show_warning) = (server.io == Io::Auto, Box::new(show_warning));
    Runtime::leak(
        settings,
        System { backend, may_fall_back, show_warning, shown_warnings: Default::default() },
    )
}

pub fn launch(runtime: Runtime, config: &Config, name: &str) -> Launch {
    let (service, server) = (&config.services[name], &config.server);
    let style = match &service.kind {
        Kind::Standalone => Style::Standalone,
        Kind::Reactive(Reactive { protocol: Protocol::Raw, .. }) => Style::Raw,
        Kind::Reactive(Reactive { protocol: Protocol::Lapps, .. }) => Style::Lapps,
        Kind::Reactive(reactive) => {
            if server.broker.is_some() && server.name.is_none() && config.sole_application.is_some() {
                warn!(
                    "this node has a broker but no name, so it is called `{name}` after its folder or file, \
                     and hears only nodes that are called so too\n\
                     help: give every node the same --name, or LAPPS_NAME"
                );
            }
            let script = Script {
                file: config.main_file(name),
                detour: Detour::default(),
                handler_timeout: server.handler_timeout,
                memory_limit: server
                    .memory_limit
                    .unwrap_or_else(|| memory::default_memory_limit(service.instances)),
            };
            return runtime.application(Application::new(ApplicationSettings {
                name: name.into(),
                script,
                endpoint: endpoint(reactive),
                is_alone: config.sole_application.is_some(),
                watches: server.watch,
                data: Some(config.data_folder(name)),
            }));
        }
    };
    let folder = |name: &str| config.applications_dir.join(name);
    let others = config.services.keys().filter(|other| *other != name);
    runtime.service(Program {
        name: name.into(),
        style,
        folder: folder(name),
        other_folders: others.map(|other| folder(other)).collect(),
        preload: service.preload.clone(),
        pam_folder: config.home.join("etc/pam.d"),
        detour: Detour::default(),
    })
}

pub fn endpoint(reactive: &Reactive) -> Endpoint {
    let Reactive { path, max_message, max_buffered, idle_timeout, acl, extra_headers, proto_alias, .. } =
        reactive.clone();
    Endpoint { path, max_message, max_buffered, idle_timeout, acl, extra_headers, proto_alias }
}
