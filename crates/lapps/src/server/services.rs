//! The services that run, those on their way out, and the routes that follow from them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapps_lua::Detour;
use lapps_proto::close;
use lapps_runtime::{Application, Launch, Link, Route, RouteTable, Runtime, Stop};
use tracing::{info, warn};

use super::threads::{Halt, Threads};
use crate::admin::State;
use crate::config::{Config, Kind, Protocol};
use crate::deploy::Transaction;
use crate::diagnostic::Diagnostic;
use crate::{launch, platform};

pub struct Services {
    pub threads: Threads,
    runtime: Runtime,
    /// In the order in which they started.
    running: Vec<Instances>,
    retiring: Vec<Retiring>,
    /// The path of each service that has failed or was stopped, and whether it is a mount, by its name.
    down: BTreeMap<String, (String, bool)>,
    /// Those whose last start has failed.
    failed: BTreeSet<String>,
    /// The one service is an application that runs by itself, whose author knows nothing of services.
    is_alone: bool,
}

/// The instances that were started together from one service's files.
pub struct Instances {
    name: String,
    launch: Arc<Launch>,
    links: Vec<&'static Link>,
    route: Option<Arc<Route>>,
}

struct Retiring {
    version: Instances,
    deadline: Instant,
    /// Kept for as long as it may read them.
    _files: Option<Rc<Transaction>>,
}

impl Instances {
    pub fn detour(&self) -> &Detour {
        self.launch.detour()
    }
}

impl Services {
    pub fn new(runtime: Runtime, config: &Config) -> Self {
        let broken = config.broken_services.iter();
        let down = broken.filter_map(|(name, it)| Some((name.clone(), (it.path.clone()?, false)))).collect();
        let (running, retiring, failed) = Default::default();
        let is_alone = config.sole_application.is_some();
        Self { threads: Threads::new(runtime.process), runtime, running, retiring, down, failed, is_alone }
    }

    /// None of them runs until [`Self::load`].
    pub fn prepare(&self, config: &Config, name: &str) -> Instances {
        let launch = Arc::new(launch::launch(self.runtime, config, name));
        Instances { name: name.into(), launch, links: Vec::new(), route: None }
    }

    pub fn names(&self) -> Vec<String> {
        self.running.iter().map(|version| version.name.clone()).collect()
    }

    pub fn detours(&self) -> impl Iterator<Item = &Detour> {
        self.running.iter().map(Instances::detour)
    }

    /// With the number of its instances that run.
    pub fn state(&self, name: &str) -> (State, usize) {
        let Some(version) = self.find(name) else {
            return (if self.failed.contains(name) { State::Failed } else { State::Stopped }, 0);
        };
        match version.links.iter().filter(|link| !self.threads.have_ended(&[link])).count() {
            0 if self.down.contains_key(name) => (State::Failed, 0),
            0 => (State::Finished, 0),
            instances => (State::Running, instances),
        }
    }

    pub fn application(&self, name: &str) -> Option<Arc<Application>> {
        self.find(name).filter(|it| it.route.is_some())?.launch.application().cloned()
    }

    pub fn is_retiring(&self, name: &str) -> bool {
        self.retiring.iter().any(|it| it.version.name == name)
    }

    pub fn spare_threads(&self) -> usize {
        self.runtime.process.directory.vacancies()
    }

    /// For a service that is not running. A failure is logged.
    pub fn start(&mut self, config: &Config, name: &str, patience: Option<Duration>) {
        drop(self.try_start(config, name, patience));
    }

    /// It replaces a version that runs, if it succeeds. A failure is logged.
    pub fn try_start(
        &mut self,
        config: &Config,
        name: &str,
        patience: Option<Duration>,
    ) -> Result<(), Box<Diagnostic>> {
        let mut version = self.prepare(config, name);
        let Err(halt) = self.load(&mut version, config, patience) else {
            self.admit(version, None);
            return Ok(());
        };
        if self.find(name).is_none() {
            self.failed.insert(name.into());
            if let Kind::Reactive(reactive) = &config.services[name].kind {
                self.down.insert(name.into(), (reactive.path.clone(), reactive.protocol == Protocol::App));
            }
        }
        self.retire(version, close::GOING_AWAY, None);
        let Halt::Failed(error) = halt else {
            return Err(Diagnostic::error("the server is stopping").into());
        };
        platform::report(&self.runtime.process.meters, name, &error);
        Err(error)
    }

    /// Its path answers 503 from now on.
    pub fn stop(&mut self, name: &str) {
        self.failed.remove(name);
        let Some(version) = self.remove(name) else { return };
        if let Some(route) = &version.route {
            self.down.insert(name.into(), (route.endpoint.path.clone(), route.is_mount()));
        }
        self.publish();
        self.retire(version, close::GOING_AWAY, None);
    }

    /// Instance after instance, through `onStart` but not into `init`. The version must be admitted or retired next.
    pub fn load(
        &mut self,
        version: &mut Instances,
        config: &Config,
        patience: Option<Duration>,
    ) -> Result<(), Halt> {
        let service = &config.services[&version.name];
        for _ in 0..service.instances {
            let launch = version.launch.clone();
            let body = move |link, started: &dyn Fn()| launch.run(link, started);
            self.threads.start(&version.name, &mut version.links, patience, body)?;
        }
        if let (Kind::Reactive(reactive), 1..) = (&service.kind, service.instances) {
            version.route =
                Some(version.launch.route(&launch::endpoint(reactive), version.links.clone()).into());
        }
        Ok(())
    }

    /// If it replaces a version, the routes switch, and that one retires with `old_files`.
    pub fn admit(&mut self, version: Instances, old_files: Option<Rc<Transaction>>) {
        let old = self.remove(&version.name);
        self.down.remove(&version.name);
        self.failed.remove(&version.name);
        if !version.links.is_empty() {
            let (kind, threads) =
                if self.is_alone { ("application", "workers") } else { ("service", "instances") };
            info!("{kind} `{}` has started; {threads}: {}", version.name, version.links.len());
            self.running.push(version);
        }
        if let Some(old) = old {
            self.publish();
            self.retire(old, close::SERVICE_RESTART, old_files);
        }
        self.tend();
    }

    /// For services whose routes were not published.
    pub fn stop_all_but(&mut self, names: &[String]) {
        for version in Vec::from_iter(self.running.extract_if(.., |it| !names.contains(&it.name))) {
            self.retire(version, close::GOING_AWAY, None);
        }
    }

    /// Tells its instances to stop. Nothing may route new connections to them.
    pub fn retire(&mut self, version: Instances, code: u16, files: Option<Rc<Transaction>>) {
        let (order, deadline) = self.stop_order(code);
        self.retire_by(version, order, deadline, files);
    }

    /// Of two services with one path, the one that started later gets it.
    pub fn publish(&self) {
        let mut table = RouteTable::default();
        self.down.values().for_each(|(path, is_mount)| table.insert(path, *is_mount, None));
        for route in self.running.iter().filter_map(|version| version.route.as_ref()) {
            table.insert(&route.endpoint.path, route.is_mount(), Some(route.clone()));
        }
        self.runtime.process.routes.replace(table);
    }

    /// Those of every service that runs.
    pub fn links(&self) -> Vec<&'static Link> {
        self.running.iter().flat_map(|version| version.links.clone()).collect()
    }

    /// Those that may have connections.
    pub fn routed_links(&self) -> impl Iterator<Item = &'static Link> {
        self.running.iter().filter(|it| it.route.is_some()).flat_map(|it| it.links.iter().copied())
    }

    pub fn reload_applications(&self) {
        self.running
            .iter()
            .filter_map(|it| it.launch.application())
            .for_each(|application| application.reload());
    }

    /// The other running services with this one's path.
    pub fn rivals<'a>(&'a self, version: &'a Instances) -> impl Iterator<Item = (&'a str, &'a str)> {
        let path = |version: &'a Instances| version.route.as_ref().map(|route| route.endpoint.path.as_str());
        let rivals =
            self.running.iter().filter(move |it| it.name != version.name && path(it) == path(version));
        rivals.filter_map(move |rival| Some((rival.name.as_str(), path(rival)?)))
    }

    /// Parts with the versions that have stopped or are late, and lets their successors go on. Returns when to call
    /// it again, at the latest.
    pub fn tend(&mut self) -> Option<Instant> {
        self.part_with_ended_instances();
        let now = Instant::now();
        let is_over = |it: &mut Retiring| self.threads.have_ended(&it.version.links) || it.deadline <= now;
        for Retiring { version, .. } in Vec::from_iter(self.retiring.extract_if(.., is_over)) {
            if !self.threads.have_ended(&version.links) {
                warn!(
                    "`{}` did not stop in time\nhelp: look for a call that blocks, or raise `shutdown_timeout`",
                    version.name
                );
            }
            self.threads.release(&version.links);
        }
        for version in &self.running {
            if !self.is_retiring(&version.name) {
                version.launch.proceed();
            }
        }
        self.retiring.iter().map(|it| it.deadline).min()
    }

    /// Peers get half of the time to answer, and services the rest for their callbacks. An application's handlers get
    /// nearly all of it, less what its worker needs to tell their clients and to end.
    pub fn stop_order(&self, code: u16) -> (Stop, Instant) {
        let (now, timeout) = (Instant::now(), self.runtime.process.settings.shutdown_timeout);
        let [drop_peers_at, cut_work_at, cut_off_at] =
            [0.5, 0.9, 0.95].map(|share| now + timeout.mul_f64(share));
        (Stop { code, drop_peers_at, cut_work_at, cut_off_at }, now + timeout)
    }

    pub fn shut_down(&mut self, order: Stop, deadline: Instant) {
        for version in std::mem::take(&mut self.running) {
            self.retire_by(version, order, deadline, None);
        }
        while let Some(deadline) = self.tend() {
            self.threads.wait(Some(deadline));
        }
    }

    /// Takes instances whose threads have ended unbidden out of their routes, and frees what was sent to them.
    fn part_with_ended_instances(&mut self) {
        let mut ended = Vec::new();
        for Instances { name, launch, links, route } in &mut self.running {
            let has_ended = |link: &mut &Link| self.threads.have_ended(&[link]);
            let Some(old) = route.take_if(|_| links.iter_mut().any(has_ended)) else { continue };
            ended.extend(links.extract_if(.., has_ended));
            warn!("an instance of `{name}` has ended; instances left: {}", links.len());
            if links.is_empty() {
                self.down.insert(name.clone(), (old.endpoint.path.clone(), old.is_mount()));
            } else {
                *route = Some(launch.route(&old.endpoint, links.clone()).into());
            }
        }
        if !ended.is_empty() {
            self.publish();
            self.threads.release(&ended);
        }
    }

    fn find(&self, name: &str) -> Option<&Instances> {
        self.running.iter().find(|version| version.name == name)
    }

    fn remove(&mut self, name: &str) -> Option<Instances> {
        self.running.extract_if(.., |version| version.name == name).next()
    }

    fn retire_by(
        &mut self,
        version: Instances,
        order: Stop,
        deadline: Instant,
        files: Option<Rc<Transaction>>,
    ) {
        version.links.iter().for_each(|link| link.stop(order));
        version.launch.cancel();
        self.retiring.push(Retiring { version, deadline, _files: files });
    }
}
