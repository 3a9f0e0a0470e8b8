//! The life of an application's thread: it makes, runs and drops Lua states as the worker says.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use lapps_lua::app::State;
use tracing::error;

use super::application::Application;
use super::step::Step;
use super::worker::Worker;
use crate::error::{Cause, Error};
use crate::process::{Link, Process};

/// Calls `started` once the code has loaded, and goes on until the worker is stopped. Without it, this only checks the
/// code, and opens no store of rooms.
pub fn run(
    application: &Arc<Application>,
    process: &'static Process,
    link: &'static Link,
    started: Option<&dyn Fn()>,
) -> Result<(), Box<Error>> {
    let settings = application.settings();
    let data = settings.data.clone().filter(|_| started.is_some());
    let worker = Rc::new(RefCell::new(Worker::new(application.clone(), process, link, data)?));
    let mut states = BTreeMap::new();
    loop {
        let step = worker.borrow_mut().next_for_driver();
        let outcome = match step {
            Step::Event(version, ..) => match states.get(&version) {
                Some(state) => State::run(state),
                None => {
                    worker.borrow_mut().drop_event();
                    Ok(())
                }
            },
            Step::Create(version) => State::new(
                &settings.script,
                settings.data.as_deref(),
                worker.clone(),
                stuck_notice(&settings.name),
            )
            .map(|state| drop(states.insert(version, state))),
            Step::Drop(version) => {
                states.remove(&version);
                worker.borrow_mut().forget_version(version);
                Ok(())
            }
            Step::Collect(version) => {
                let began = worker.borrow().now();
                let ends_cycle = states.get(&version).map_or(Ok(true), State::collect_some);
                worker.borrow_mut().count_collection(began, *ends_cycle.as_ref().unwrap_or(&true));
                ends_cycle.map(drop)
            }
            Step::Started(Some(failure)) => {
                return Err(Error::new(&settings.name, Cause::NotLoaded(*failure)));
            }
            Step::Started(None) => {
                let Some(started) = started else { return Ok(()) };
                worker.borrow_mut().begin_serving();
                started();
                Ok(())
            }
            Step::Stop => return Ok(()),
        };
        if let Err(failure) = outcome {
            worker.borrow_mut().abandon_running(failure);
        }
    }
}

fn stuck_notice(name: &str) -> impl Fn() + Send + Sync + 'static {
    let name = name.to_owned();
    move || {
        error!(
            "a worker of `{name}` is past `handler_timeout` and cannot be stopped\n\
             help: look for a slow pattern or C call, or a loop in a finalizer or in the handler of an xpcall"
        );
    }
}
