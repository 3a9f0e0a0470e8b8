//! Decides what starts when: at start-up, with the archives that were waiting, and for each archive after that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Server;
use super::trial::Trial;
use crate::config::Config;
use crate::deploy::{self, Candidate};
use crate::diagnostic::Diagnostic;

type Trials = BTreeMap<String, Trial>;

impl Server {
    /// A waiting archive's service starts in its usual turn. If it fails there, the version before it starts instead.
    /// Returns whether any service has failed.
    pub(super) fn start_services(&mut self) -> bool {
        if self.config.sole_application.is_some() {
            self.config.services.keys().for_each(|name| self.services.start(&self.config, name, None));
            return self.services.names().is_empty();
        }
        deploy::recover(&self.config.applications_dir);
        let (mut trials, mut tried) = (self.unpack_waiting_archives(), BTreeSet::new());
        let mut reported = Vec::new();
        let order = 'plan: loop {
            let planned = self.planned(&trials);
            let (order, diagnostics) = planned.start_order();
            diagnostics.iter().filter(|it| !reported.contains(*it)).for_each(Diagnostic::log);
            reported = diagnostics;
            for name in &order {
                if self.services.threads.is_signalled() {
                    return false;
                }
                if let Some(trial) = trials.remove(name) {
                    if !trial.run(&planned, &mut self.config, &mut self.services) {
                        continue 'plan;
                    }
                } else if !tried.contains(name) {
                    self.services.start(&planned, name, None);
                }
                tried.insert(name.clone());
            }
            break order;
        };
        // Those that only a failed archive depended on.
        self.services.stop_all_but(&order);
        let planned = self.planned(&trials);
        for (name, trial) in trials {
            trial.commit(self.services.prepare(&planned, &name), &mut self.config, &mut self.services);
        }
        self.services.publish();
        self.services.names().len() < order.len() || !self.config.broken_services.is_empty()
    }

    /// On a running server, where the service starts whatever its `auto_start`.
    pub(super) fn deploy(&mut self, archive: PathBuf) {
        let Some(candidate) = self.prepare(archive, &Trials::new()) else { return };
        let (mut planned, running) = (self.config.clone(), self.services.names());
        planned.set_service(&candidate.name, candidate.service.clone());
        let (dependencies, diagnostics) = planned.dependencies_to_start(&candidate.name, &running);
        diagnostics.iter().for_each(Diagnostic::log);

        let instances = |name: &String| planned.services[name].instances;
        let needed: usize = dependencies.iter().chain([&candidate.name]).map(instances).sum();
        let spare = self.services.spare_threads();
        if needed > spare {
            let message = format!("{needed} threads must start beside those that run, and {spare} can");
            let help = "lower `instances`, or restart the server, which then deploys it";
            return candidate.reject(&[Diagnostic::error(message).help(help)]);
        }
        let Some(trial) = Trial::begin(candidate, &self.services) else { return };
        for name in &dependencies {
            self.services.start(&planned, name, Some(planned.server.deploy_timeout));
        }
        if !trial.run(&planned, &mut self.config, &mut self.services) {
            self.services.stop_all_but(&running);
        }
    }

    /// All of them are in place before any service starts, as services use each other's files.
    fn unpack_waiting_archives(&mut self) -> Trials {
        let mut trials = Trials::new();
        for archive in deploy::list(&self.config.deployment.folder) {
            let Some(candidate) = self.prepare(archive.clone(), &trials) else { continue };
            if trials.contains_key(&candidate.name) {
                // A second one for a service has its turn once the server runs.
                self.inbox.forget(&archive);
            } else if let Some(trial) = Trial::begin(candidate, &self.services) {
                trials.insert(trial.0.name.clone(), trial);
            }
        }
        trials
    }

    fn prepare(&mut self, archive: PathBuf, trials: &Trials) -> Option<Candidate> {
        let claim = self.inbox.claim(archive)?;
        Candidate::prepare(claim, &self.planned(trials), &|| self.services.threads.is_signalled())
    }

    /// The configuration if all of them succeed.
    fn planned(&self, trials: &Trials) -> Config {
        let mut planned = self.config.clone();
        trials.iter().for_each(|(name, trial)| planned.set_service(name, trial.0.service.clone()));
        planned
    }
}
