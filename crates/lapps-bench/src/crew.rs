//! Leads the client threads through the steps of a run together, and shows their progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use lapps_net::{Backend, Mailbox};

use crate::client::Client;
use crate::dialer::Dialer;
use crate::error::Error;
use crate::options::Common;
use crate::plan::{Plan, Relay, Step, Tally};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// Dropping it ends the threads, and with them every connection.
pub struct Crew {
    plan: Arc<Plan>,
    members: Vec<JoinHandle<()>>,
    reports: Receiver<Result<Tally, Error>>,
}

impl Crew {
    pub fn start(options: &Common, relay: Option<Relay>) -> Result<Self, Error> {
        let threads = options.threads.min(options.connections);
        let has_tls = options.url.is_tls || relay.as_ref().is_some_and(|relay| relay.dialer.is_tls());
        if !has_tls && (options.ca.is_some() || options.insecure || options.cipher.is_some()) {
            return Err(Error::Options("--ca, --insecure and --cipher need a wss:// URL"));
        }
        let plan = Arc::new(Plan {
            dialer: Dialer::new(options, &options.url)?,
            backend: options.backend(),
            shape: options.shape(),
            connections: options.connections,
            groups: options.groups(),
            handshakes_per_thread: (options.handshakes / threads).max(1),
            timeout: options.timeout,
            orders: (0..threads).map(|_| Mailbox::new()).collect::<Result<_, _>>()?,
            progress: AtomicU64::new(0),
            relay,
        });
        let (sender, reports) = mpsc::channel();
        let mut crew = Self { plan, members: Vec::new(), reports };
        for thread in 0..threads as usize {
            let (plan, sender) = (crew.plan.clone(), sender.clone());
            crew.members.push(thread::Builder::new().name(format!("client {thread}")).spawn(move || {
                if let Err(error) = Client::new(&plan, thread).and_then(|it| it.work(&sender)) {
                    // Nobody listens if another thread has failed first.
                    let _ = sender.send(Err(error));
                }
            })?);
        }
        crew.gather(|_| ())?;
        Ok(crew)
    }

    pub fn backend(&self) -> Backend {
        self.plan.backend
    }

    pub fn threads(&self) -> usize {
        self.members.len()
    }

    /// Adds connections until there are `total`.
    pub fn open(&self, total: u32, greet: bool) -> Result<Tally, Error> {
        self.count_connections("connecting", Step::Open { total, greet }, total)
    }

    pub fn probe(&self) -> Result<(), Error> {
        self.count_connections("probing", Step::Probe, self.plan.connections).map(drop)
    }

    /// For a step that lasts about `time`.
    pub fn run(&self, label: &'static str, step: Step, time: Duration) -> Result<Tally, Error> {
        let (bar, start) = (progress_bar(label, time.as_millis() as u64), Instant::now());
        self.perform(step, |count| {
            let rate = count as f64 / start.elapsed().as_secs_f64();
            bar.set_message(format!("{} a second", HumanCount(rate as u64)));
            bar.set_position(start.elapsed().as_millis() as u64);
        })
    }

    /// Fails if a connection ends or gets a message meanwhile.
    pub fn hold(&self, time: Duration) -> Result<(), Error> {
        let (bar, start) = (progress_bar("holding", time.as_millis() as u64), Instant::now());
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.next_report(left.min(REDRAW_INTERVAL))?;
            bar.set_position(start.elapsed().as_millis() as u64);
        }
        Ok(())
    }

    pub fn close(self) -> Result<(), Error> {
        self.perform(Step::Close, |_| ()).map(drop)
    }

    fn count_connections(&self, label: &'static str, step: Step, total: u32) -> Result<Tally, Error> {
        let bar = progress_bar(label, total.into());
        self.perform(step, |count| {
            bar.set_message(format!("{} connections", HumanCount(count)));
            bar.set_position(count);
        })
    }

    fn perform(&self, step: Step, show: impl Fn(u64)) -> Result<Tally, Error> {
        self.plan.progress.store(0, Ordering::SeqCst);
        if let Some(relay) = &self.plan.relay {
            relay.due.store(0, Ordering::SeqCst);
            relay.is_over.store(false, Ordering::SeqCst);
        }
        // The publisher's thread comes last, so that no delivery can overtake an order.
        self.plan.orders.iter().rev().for_each(|orders| orders.post([step]));
        self.gather(show)
    }

    /// Adds up one report of each thread.
    fn gather(&self, show: impl Fn(u64)) -> Result<Tally, Error> {
        let (mut total, mut missing) = (Tally::new(), self.threads());
        while missing > 0 {
            if let Some(tally) = self.next_report(REDRAW_INTERVAL)? {
                total.add(tally);
                missing -= 1;
            }
            show(self.plan.progress.load(Ordering::Relaxed));
        }
        Ok(total)
    }

    fn next_report(&self, patience: Duration) -> Result<Option<Tally>, Error> {
        // Looked at first: a thread that has failed sends its error before it ends.
        let one_has_ended = self.members.iter().any(JoinHandle::is_finished);
        match self.reports.recv_timeout(patience) {
            Ok(report) => report.map(Some),
            Err(RecvTimeoutError::Timeout) if !one_has_ended => Ok(None),
            Err(_) => panic!("a client thread has panicked"),
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.plan.orders.iter().for_each(|orders| orders.post([Step::Quit]));
        // A thread's panic has been printed already.
        self.members.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Draws nothing unless stderr is a terminal.
fn progress_bar(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:10} {bar:30} {msg}").expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear)
}
