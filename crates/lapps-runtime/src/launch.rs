//! The one place that knows both faces: it runs a service or an application on the calling thread.

use std::sync::Arc;

use lapps_lua::{Detour, Program};

use crate::app::Application;
use crate::error::Error;
use crate::process::{Link, Platform, Process, Route};
use crate::service::{Modules, Service};
use crate::settings::{Endpoint, Settings};

/// It lasts for as long as the process.
#[derive(Clone, Copy)]
pub struct Runtime {
    pub process: &'static Process,
    modules: &'static Modules,
}

/// What the workers of one service or application start from.
pub struct Launch {
    runtime: Runtime,
    code: Code,
}

enum Code {
    Service(Service),
    Application(Arc<Application>),
}

impl Runtime {
    pub fn leak(settings: Settings, platform: impl Platform) -> Self {
        let process = Process::leak(settings, Box::new(platform));
        Self { process, modules: Box::leak(Box::new(Modules::new(process))) }
    }

    pub fn service(self, program: Program) -> Launch {
        Launch { runtime: self, code: Code::Service(Service::new(program)) }
    }

    pub fn application(self, application: Application) -> Launch {
        Launch { runtime: self, code: Code::Application(application.into()) }
    }
}

impl Launch {
    pub fn application(&self) -> Option<&Arc<Application>> {
        if let Code::Application(application) = &self.code { Some(application) } else { None }
    }

    pub fn detour(&self) -> &Detour {
        match &self.code {
            Code::Service(service) => service.detour(),
            Code::Application(application) => application.detour(),
        }
    }

    /// The way to the workers that run it.
    pub fn route(&self, endpoint: &Endpoint, workers: Vec<&'static Link>) -> Route {
        let application = self.application().map(|application| application.id());
        Route::new(endpoint, application, workers, &self.runtime.process.settings)
    }

    /// Once every worker has loaded, and any earlier deployment has stopped. Only the first call counts.
    pub fn proceed(&self) {
        match &self.code {
            Code::Service(service) => service.proceed(),
            Code::Application(application) => application.proceed(self.runtime.process),
        }
    }

    /// For workers that have been told to stop.
    pub fn cancel(&self) {
        match &self.code {
            Code::Service(service) => service.cancel(),
            Code::Application(application) => application.cancel(),
        }
    }

    /// Runs only the top level of the main file.
    pub fn check(&self, link: &'static Link) -> Result<(), Box<Error>> {
        let Runtime { process, modules } = self.runtime;
        match &self.code {
            Code::Service(service) => service.check(modules, link),
            Code::Application(application) => crate::app::run(application, process, link, None),
        }
    }

    /// The life of one worker, on its own thread. It calls `started` once the code has loaded.
    pub fn run(&self, link: &'static Link, started: &dyn Fn()) -> Result<(), Box<Error>> {
        let Runtime { process, modules } = self.runtime;
        link.stop_flag.adopt();
        match &self.code {
            Code::Service(service) => service.run(modules, link, started),
            Code::Application(application) => crate::app::run(application, process, link, Some(started)),
        }
    }
}
