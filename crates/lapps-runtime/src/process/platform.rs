//! What a process takes from outside the runtime. A simulation brings its own.

use std::io;

use lapps_lua::Warning;
use lapps_lua::app::Work;
use lapps_net::{Backend, Reactor, Waker};

use super::meters::Meters;
use crate::error::Error;

pub trait Platform: Send + Sync + 'static {
    /// The kernel interface that workers use, as far as they can.
    fn backend(&self) -> Backend;

    /// For the calling thread, which is one of `name`. Its clock is the only one that the worker reads.
    fn reactor(&self, waker: &Waker, name: &str) -> io::Result<Box<dyn Reactor>>;

    /// What is to run for a script's call to a database.
    fn database_call(&self, work: Work) -> Work {
        work
    }

    /// Tells the operator of an error that the process outlives.
    fn report(&self, meters: &Meters, error: &Error);

    /// Each worker that loads the code gives the same warnings.
    fn warn(&self, warning: Warning);

    /// Returns to the system what the calling thread has freed.
    fn release_memory(&self);
}
