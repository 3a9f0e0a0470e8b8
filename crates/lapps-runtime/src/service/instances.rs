//! The life of a service's instances, each on its own thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::OnceLock;

use lapps_lua::{Detour, Failure, Host, Instance, Program, Style};

use super::modules::Modules;
use super::standalone::Standalone;
use super::worker::Worker;
use crate::error::{Cause, Error};
use crate::process::Link;

pub struct Service {
    program: Program,
    /// Whether standalone instances, once loaded, go on to `init`. They wait for it.
    verdict: OnceLock<bool>,
}

impl Service {
    pub fn new(program: Program) -> Self {
        Self { program, verdict: OnceLock::new() }
    }

    pub fn detour(&self) -> &Detour {
        &self.program.detour
    }

    pub fn proceed(&self) {
        self.verdict.get_or_init(|| true);
    }

    pub fn cancel(&self) {
        self.verdict.get_or_init(|| false);
    }

    pub fn check(&self, modules: &'static Modules, link: &'static Link) -> Result<(), Box<Error>> {
        self.load(Standalone::new(modules, link, &self.program.name)).map(drop)
    }

    pub fn run(
        &self,
        modules: &'static Modules,
        link: &'static Link,
        started: &dyn Fn(),
    ) -> Result<(), Box<Error>> {
        let name = &self.program.name;
        match self.program.style {
            Style::Standalone => self.run_on(Standalone::new(modules, link, name), started),
            Style::Raw | Style::Lapps => self.run_on(Worker::new(modules, link, name)?, started),
        }
    }

    fn run_on(&self, host: impl Host, started: &dyn Fn()) -> Result<(), Box<Error>> {
        let instance = self.load(host)?;
        instance.start().map_err(|failure| self.not_started(failure))?;
        started();
        if self.program.style == Style::Standalone && !self.verdict.wait() {
            return Ok(());
        }
        let served = instance.serve();
        served.map_err(|it| Error::new(&self.program.name, Cause::Callback("the dispatcher".into(), it)))
    }

    fn load(&self, host: impl Host) -> Result<Instance, Box<Error>> {
        Instance::load(&self.program, Rc::new(RefCell::new(host))).map_err(|it| self.not_started(it))
    }

    fn not_started(&self, failure: Failure) -> Box<Error> {
        Error::new(&self.program.name, Cause::ServiceNotStarted(self.program.style, failure))
    }
}
