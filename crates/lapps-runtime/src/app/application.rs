//! What the workers of one application share.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lapps_lua::Detour;
use lapps_lua::app::Script;
use lapps_proto::http::Fields;
use tokio::sync::oneshot;
use tracing::error;

use super::reload::{Outcome, Reloads};
use super::tasks::Tasks;
use crate::poller::{Poll, WatchedFiles, keep_polling};
use crate::process::{ApplicationId, Process};
use crate::settings::Endpoint;
use crate::site::Limiters;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub struct ApplicationSettings {
    pub name: String,
    pub script: Script,
    pub endpoint: Endpoint,
    /// The process has no other service, so no connection ever moves.
    pub is_alone: bool,
    /// It reloads when a file that the code has loaded changes.
    pub watches: bool,
    /// The folder for its files, and for its durable rooms if there is no broker. Without one they are only in memory.
    pub data: Option<PathBuf>,
}

/// One start of an application. A deployment makes another, and a reload does not.
pub struct Application {
    id: ApplicationId,
    settings: ApplicationSettings,
    /// The endpoint's `extra_headers`.
    fields: Fields,
    reloads: Arc<Reloads>,
    limiters: Limiters,
    tasks: Tasks,
    watched: Option<Arc<WatchedFiles>>,
}

impl Application {
    pub fn new(settings: ApplicationSettings) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let headers = settings.endpoint.extra_headers.iter();
        Self {
            id: ApplicationId(COUNT.fetch_add(1, Relaxed)),
            fields: Fields::of(headers.map(|(name, value)| (name.as_str(), value))),
            reloads: Reloads::new(&settings.name),
            limiters: Limiters::default(),
            tasks: Tasks::default(),
            watched: settings.watches.then(Arc::default),
            settings,
        }
    }

    /// It returns at once, and the outcome is logged. While one reload is under way, another follows it.
    pub fn reload(&self) {
        self.reloads.reload(None);
    }

    /// Like [`Self::reload`]. No outcome comes if the application stops first.
    pub fn reload_and_tell(&self) -> oneshot::Receiver<Outcome> {
        let (asker, outcome) = oneshot::channel();
        self.reloads.reload(Some(asker));
        outcome
    }

    pub(crate) fn id(&self) -> ApplicationId {
        self.id
    }

    pub(super) fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub(crate) fn detour(&self) -> &Detour {
        &self.settings.script.detour
    }

    pub(crate) fn proceed(&self, process: &Process) {
        process.namespace(&self.settings.name).rooms.set_host(self.id.0);
        if self.reloads.begin_serving()
            && let Some(watched) = self.watched.clone()
        {
            let reloads = self.reloads.clone();
            let poll = move || {
                if watched.poll() == Poll::Changed {
                    reloads.reload(None);
                }
                if reloads.is_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            keep_polling("watch", WATCH_INTERVAL, poll)
                .unwrap_or_else(|it| error!("cannot watch for changes: {it}"));
        }
    }

    pub(crate) fn cancel(&self) {
        self.reloads.stop();
    }

    #[inline]
    pub(super) fn settings(&self) -> &ApplicationSettings {
        &self.settings
    }

    /// For every response.
    #[inline]
    pub(super) fn fields(&self) -> &Fields {
        &self.fields
    }

    pub(super) fn reloads(&self) -> &Arc<Reloads> {
        &self.reloads
    }

    pub(super) fn limiters(&self) -> &Limiters {
        &self.limiters
    }

    pub(super) fn watch(&self, file: &Path) {
        self.watched.iter().for_each(|watched| watched.add(file));
    }

    /// The part of a path below that of the endpoint.
    #[inline]
    pub(super) fn local_path<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(self.settings.endpoint.path.trim_end_matches('/')) {
            Some("") => "/",
            local => local.unwrap_or(path),
        }
    }
}
