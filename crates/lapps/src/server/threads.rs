//! The workers' threads, as the supervisor sees them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use lapps_runtime::{Error, Link, Process};

use super::{signals, stack};
use crate::diagnostic::Diagnostic;
use crate::explain;

enum Notice {
    /// There is a signal, or a file in the deploy folder.
    Wake,
    Started(usize),
    Failed(usize, Box<Diagnostic>),
    Ended(usize),
}

/// Why the supervisor stops waiting for a thread.
pub enum Halt {
    Signal,
    Failed(Box<Diagnostic>),
}

pub struct Threads {
    process: &'static Process,
    sender: Sender<Notice>,
    notices: Receiver<Notice>,
    /// By the number of the link.
    running: BTreeMap<usize, Thread>,
    is_signalled: Arc<AtomicBool>,
    /// The signal was SIGTERM, and not one from a terminal.
    is_terminated: Arc<AtomicBool>,
    is_reload_due: Arc<AtomicBool>,
}

struct Thread {
    link: &'static Link,
    /// Nobody waits for it, and its link is free once it ends.
    is_released: bool,
}

impl Threads {
    pub fn new(process: &'static Process) -> Self {
        let (sender, notices) = mpsc::channel();
        Self {
            process,
            sender,
            notices,
            running: BTreeMap::new(),
            is_signalled: Arc::default(),
            is_terminated: Arc::default(),
            is_reload_due: Arc::default(),
        }
    }

    pub fn watch_signals(&self) -> io::Result<()> {
        let raise = |flag: &Arc<AtomicBool>| {
            let (flag, wake) = (flag.clone(), self.waker());
            move || {
                flag.store(true, Ordering::SeqCst);
                wake();
            }
        };
        let (is_terminated, stop) = (self.is_terminated.clone(), raise(&self.is_signalled));
        signals::watch(raise(&self.is_reload_due), move |is_sigterm| {
            is_terminated.store(is_sigterm, Ordering::SeqCst);
            stop();
        })
    }

    pub fn is_terminated(&self) -> bool {
        self.is_terminated.load(Ordering::SeqCst)
    }

    /// Whether SIGHUP has come since the last call.
    pub fn take_reload_request(&self) -> bool {
        self.is_reload_due.swap(false, Ordering::SeqCst)
    }

    pub fn is_signalled(&self) -> bool {
        self.is_signalled.load(Ordering::SeqCst)
    }

    /// Ends a [`Self::wait`] from another thread.
    pub fn waker(&self) -> impl Fn() + Send + Sync + 'static {
        let sender = self.sender.clone();
        move || drop(sender.send(Notice::Wake))
    }

    /// Runs `body` on a new thread, and waits until it has called the function that it is given, or has failed.
    /// Either way its link joins `links`, and names that thread until [`Self::release`].
    pub fn start(
        &mut self,
        name: &str,
        links: &mut Vec<&'static Link>,
        patience: Option<Duration>,
        body: impl FnOnce(&'static Link, &dyn Fn()) -> Result<(), Box<Error>> + Send + 'static,
    ) -> Result<(), Halt> {
        let link = self.spawn(name, body).map_err(|error| {
            let help =
                "lower `instances` or `workers.workers`, or raise the limits on threads and open files";
            Halt::Failed(Diagnostic::error(format!("cannot start `{name}`: {error}")).help(help).into())
        })?;
        links.push(link);
        let deadline = patience.map(|patience| Instant::now() + patience);
        while !self.is_signalled() {
            match self.next_notice(deadline) {
                Some(Notice::Started(number)) if number == link.number() => return Ok(()),
                Some(Notice::Failed(number, error)) if number == link.number() => {
                    return Err(Halt::Failed(error));
                }
                Some(Notice::Failed(_, error)) => error.log(),
                Some(_) => {}
                None => {
                    let help = "look for a call that blocks, or raise `deploy_timeout`";
                    let error = Diagnostic::error(format!("`{name}` did not start in time")).help(help);
                    return Err(Halt::Failed(error.into()));
                }
            }
        }
        Err(Halt::Signal)
    }

    /// Takes note of what has happened, without waiting.
    pub fn catch_up(&mut self) {
        while let Some(notice) = self.next_notice(Some(Instant::now())) {
            if let Notice::Failed(_, error) = notice {
                error.log();
            }
        }
    }

    /// Until something happens, or the deadline.
    pub fn wait(&mut self, deadline: Option<Instant>) {
        if let Some(Notice::Failed(_, error)) = self.next_notice(deadline) {
            error.log();
        }
    }

    pub fn have_ended(&self, links: &[&Link]) -> bool {
        links.iter().all(|link| !self.running.contains_key(&link.number()))
    }

    pub fn have_all_ended(&self) -> bool {
        self.running.is_empty()
    }

    /// Lets each link pass to another thread, once its own has ended.
    pub fn release(&mut self, links: &[&Link]) {
        for link in links {
            match self.running.get_mut(&link.number()) {
                Some(thread) => thread.is_released = true,
                None => self.process.directory.close(link),
            }
        }
    }

    fn spawn(
        &mut self,
        name: &str,
        body: impl FnOnce(&'static Link, &dyn Fn()) -> Result<(), Box<Error>> + Send + 'static,
    ) -> io::Result<&'static Link> {
        let link = self.process.directory.open()?;
        let (number, sender) = (link.number(), self.sender.clone());
        let spawned = thread::Builder::new().name(name.into()).stack_size(stack::bytes()).spawn(move || {
            // The supervisor outlives these threads, unless the process is ending.
            let tell = |notice| drop(sender.send(notice));
            if let Err(error) = body(link, &|| tell(Notice::Started(number))) {
                tell(Notice::Failed(number, explain::error(&error).into()));
            }
            tell(Notice::Ended(number));
        });
        spawned.inspect_err(|_| self.process.directory.close(link))?;
        self.running.insert(number, Thread { link, is_released: false });
        Ok(link)
    }

    fn next_notice(&mut self, deadline: Option<Instant>) -> Option<Notice> {
        let notice = match deadline {
            None => self.notices.recv().ok()?,
            Some(deadline) => {
                self.notices.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()?
            }
        };
        if let Notice::Ended(number) = notice
            && let Some(Thread { link, is_released: true }) = self.running.remove(&number)
        {
            self.process.directory.close(link);
        }
        Some(notice)
    }
}
