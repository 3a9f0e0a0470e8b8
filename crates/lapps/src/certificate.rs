//! The server's certificate, which follows its files.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lapps_net::tls::{self, ServerConfig};
use lapps_runtime::{Poll, WatchedFiles, keep_polling};
use parking_lot::RwLock;
use tracing::info;

use crate::config::{self, TlsVersion};
use crate::diagnostic::{Diagnostic, Place};

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Certificate {
    files: config::Tls,
    watched: WatchedFiles,
    current: Arc<RwLock<Arc<ServerConfig>>>,
    is_outdated: AtomicBool,
}

impl Certificate {
    /// `None` for a server that needs none.
    pub fn load(settings: &config::Server) -> Result<Option<Arc<Self>>, Box<Diagnostic>> {
        let Some(files) = settings.tls.clone().filter(|_| !settings.listen.is_empty()) else {
            return Ok(None);
        };
        let watched = WatchedFiles::default();
        [&files.cert, &files.key].into_iter().for_each(|file| watched.add(file));
        let current = Arc::new(read(&files)?.into());
        Ok(Some(Arc::new(Self { current, files, watched, is_outdated: false.into() })))
    }

    pub fn current(&self) -> Arc<RwLock<Arc<ServerConfig>>> {
        self.current.clone()
    }

    /// Whether the files have changed to something that cannot be used.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated.load(Relaxed)
    }

    pub fn keep_renewed(self: Arc<Self>) -> io::Result<()> {
        keep_polling("certificate", INTERVAL, move || {
            match self.watched.poll() {
                Poll::Changed => self.renew(true),
                // The cause of a failure may lie outside the files.
                Poll::Unchanged if self.is_outdated() => self.renew(false),
                Poll::Unchanged | Poll::Changing => {}
            }
            ControlFlow::Continue(())
        })
    }

    fn renew(&self, has_changed: bool) {
        let renewed = read(&self.files).map(|config| *self.current.write() = config);
        self.is_outdated.store(renewed.is_err(), Relaxed);
        match renewed {
            Ok(()) => info!("renewed the certificate from {}", self.files.cert.display()),
            Err(mut error) if has_changed => {
                error.message += "\nnote: the old certificate is still in use";
                error.log();
            }
            Err(_) => {}
        }
    }
}

fn read(files: &config::Tls) -> Result<Arc<ServerConfig>, Box<Diagnostic>> {
    tls::server_config(&files.cert, &files.key, files.min_version == TlsVersion::V1_2).map_err(|error| {
        Diagnostic::error(error.problem).at(Place::file(error.file)).help(error.remedy).into()
    })
}
