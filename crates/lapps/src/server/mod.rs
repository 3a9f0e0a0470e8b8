//! The supervisor, on the main thread: starts the services, the workers and the listeners, deploys, and stops them.

mod control;
mod deployments;
mod drain;
mod headroom;
mod listener;
mod orphans;
mod resources;
mod services;
mod signals;
mod stack;
mod threads;
mod trial;

use std::net::TcpListener;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Instant;

use lapps_proto::close;
use lapps_runtime::{Balancer, Link, Mail, Process, serve_handshakes};

use self::headroom::Headroom;
use self::listener::{Acceptor, Listener};
use self::resources::Port;
pub use self::resources::Resources;
use self::services::Services;
use self::threads::Halt;
use crate::admin::{self, Board, Order, Phase};
use crate::certificate::Certificate;
use crate::config::Config;
use crate::deploy::{self, Change, Inbox};
use crate::diagnostic::Diagnostic;
use crate::{launch, logging, process};

pub enum Outcome {
    Stopped,
    Failed,
}

pub struct Server {
    config: Config,
    process: &'static Process,
    certificate: Option<Arc<Certificate>>,
    services: Services,
    inbox: Inbox,
    workers: Vec<&'static Link>,
    listeners: Vec<Listener>,
    board: Arc<Board>,
    /// From the admin port, for as long as they are taken.
    orders: Option<Receiver<Order>>,
}

impl Server {
    /// Serves until a signal comes. With `needs_a_service`, it gives up if services fail and none starts.
    pub fn run(config: Config, resources: Resources, needs_a_service: bool) -> Outcome {
        let Resources { backend, uring_refusal, tls, ports, are_inherited, admin } = resources;
        match uring_refusal {
            None => logging::announce(format_args!("using {backend}")),
            Some(error) => {
                logging::announce(format_args!("using {backend}, as io_uring is refused: {error}"))
            }
        }
        let runtime = launch::start_runtime(&config.server, backend, tls.as_deref(), |warning| warning.log());
        let (services, inbox) = (Services::new(runtime, &config), Inbox::default());
        let (board, workers, listeners) =
            (Board::new(config.sole_application.is_some()), Vec::new(), Vec::new());
        let mut server = Self {
            config,
            process: runtime.process,
            certificate: tls,
            services,
            inbox,
            workers,
            listeners,
            board,
            orders: None,
        };
        let outcome = match server.start(ports, admin, needs_a_service).and_then(|()| server.serve()) {
            Ok(()) | Err(Halt::Signal) => Outcome::Stopped,
            Err(Halt::Failed(error)) => {
                error.log();
                Outcome::Failed
            }
        };
        if !server.stop(are_inherited) {
            logging::flush();
            process::exit_now(matches!(outcome, Outcome::Failed).into());
        }
        outcome
    }

    fn start(
        &mut self,
        ports: Vec<Port>,
        admin: Vec<TcpListener>,
        needs_a_service: bool,
    ) -> Result<(), Halt> {
        self.services.threads.watch_signals().map_err(|error| fatal("signals", &error))?;
        let (board, waker) = (self.board.clone(), self.services.threads.waker());
        let orders = (!admin.is_empty())
            .then(|| {
                admin::start(admin, self.process, &self.config.server, self.certificate.clone(), board, waker)
            })
            .transpose();
        self.orders = orders.map_err(|error| fatal("the admin port", &error))?;
        if let Some(certificate) = self.certificate.clone() {
            certificate.keep_renewed().map_err(|error| fatal("the certificate's watcher", &error))?;
        }
        let any_has_failed = self.start_services();
        self.update_board();
        if self.services.threads.is_signalled() {
            return Err(Halt::Signal);
        }
        if needs_a_service && any_has_failed && self.services.names().is_empty() {
            let is_alone = self.config.sole_application.is_some();
            let message = if is_alone { "the application has not started" } else { "no service has started" };
            return Err(Halt::Failed(Diagnostic::error(message).into()));
        }
        let addresses = Vec::from_iter(ports.iter().map(|port| port.address));
        if !ports.is_empty() {
            self.listen(ports)?;
        }
        self.board.set_phase(Phase::Serving);
        let scheme = if self.certificate.is_some() { "wss" } else { "ws" };
        addresses
            .iter()
            .for_each(|address| logging::announce(format_args!("listening on {scheme}://{address}")));
        Ok(())
    }

    /// Deploys one archive after another, until a signal comes.
    fn serve(&mut self) -> Result<(), Halt> {
        let (folder, waker) = (self.config.deployment.folder.clone(), self.services.threads.waker());
        let changes =
            self.config.sole_application.is_none().then(|| deploy::watch(folder, waker)).transpose();
        let changes = changes.map_err(|error| fatal("the deploy folder's watcher", &error))?;
        loop {
            // Any wait may have taken the wake-up, so the signal and the changes are looked at after each.
            self.services.threads.catch_up();
            let deadline = self.services.tend().into_iter().chain(orphans::reap()).min();
            if self.services.threads.is_signalled() {
                return Ok(());
            }
            if self.services.threads.take_reload_request() {
                self.services.reload_applications();
            }
            self.update_board();
            if self.take_order() {
                continue;
            }
            match changes.as_ref().and_then(|changes| changes.try_recv().ok()) {
                Some(Change::Written(path)) => self.deploy(path),
                Some(Change::Gone(path)) => self.inbox.forget(&path),
                None => self.services.threads.wait(deadline),
            }
        }
    }

    fn listen(&mut self, ports: Vec<Port>) -> Result<(), Halt> {
        let (process, settings) = (self.process, &self.config.server);
        // An application that is alone takes its connections from the listeners.
        let is_alone = self.config.sole_application.is_some();
        for _ in 0..if is_alone { 0 } else { settings.workers } {
            self.services.threads.start("worker", &mut self.workers, None, move |link, started| {
                serve_handshakes(process, link, started)
            })?;
        }
        ports.iter().try_for_each(Port::listen).map_err(Halt::Failed)?;
        let ports: Arc<[Port]> = ports.into();
        let workers = if is_alone { self.services.links() } else { self.workers.clone() };
        let (balancer, headroom) =
            (Balancer::new(workers.clone(), settings.connection_weight), Headroom::new());
        let (balancer, headroom) = (Arc::new(balancer), Arc::new(headroom));
        let acceptor = || Acceptor::new(ports.clone(), balancer.clone(), headroom.clone(), process);
        let fault = |error| fatal("a listener", &error);
        // Each is woken for every connection, so more of them than CPUs could only slow each other.
        let count = settings.listeners.min(thread::available_parallelism().map_or(1, NonZero::get));
        // With more workers than that, all that accept could be busy while others are free.
        if is_alone && workers.len() <= count {
            return workers
                .iter()
                .try_for_each(|it| acceptor().map(|new| it.post(Mail::Listen(Box::new(new)))))
                .map_err(fault);
        }
        for _ in 0..count {
            self.listeners.push(acceptor().and_then(Listener::spawn).map_err(fault)?);
        }
        Ok(())
    }

    /// In the order in which a connection travels, so that none arrives at a thread that has ended. Returns whether
    /// every thread has.
    fn stop(&mut self, has_inherited_ports: bool) -> bool {
        let span = self.config.server.operating.drain;
        let drains =
            !span.is_zero() && self.board.phase() == Phase::Serving && self.services.threads.is_terminated();
        let was_serving = self.board.phase() == Phase::Serving;
        self.board.set_phase(if drains { Phase::Draining } else { Phase::Stopping });
        self.orders = None;
        // With a shared port the next process is there already. With systemd's, it starts only after this one.
        if was_serving && self.config.server.operating.reuses_port && !has_inherited_ports {
            self.leave_ports();
        }
        if drains {
            self.drain(span);
            self.board.set_phase(Phase::Stopping);
        }
        if was_serving && has_inherited_ports {
            self.leave_ports();
        }
        let (order, deadline) =
            self.services.stop_order(if drains { close::SERVICE_RESTART } else { close::GOING_AWAY });
        self.listeners.drain(..).for_each(Listener::stop);
        self.workers.iter().for_each(|worker| worker.stop(order));
        while !self.services.threads.have_ended(&self.workers) && Instant::now() < deadline {
            self.services.threads.wait(Some(deadline));
        }
        self.services.shut_down(order, deadline);
        self.process.leave_cluster();
        self.services.threads.have_all_ended()
    }
}

fn fatal(what: &str, error: &std::io::Error) -> Halt {
    Halt::Failed(Diagnostic::error(format!("cannot set up {what}: {error}")).into())
}
