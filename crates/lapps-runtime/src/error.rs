//! What can go wrong with a service or an application. The caller puts it into words.

use std::io;

use lapps_lua::{Failure, Style};
use lapps_net::Backend;

#[derive(Debug)]
pub struct Error {
    /// That of the service or the application.
    pub name: String,
    pub cause: Cause,
}

#[derive(Debug)]
pub enum Cause {
    NoReactor(Backend, io::Error),
    ServiceNotStarted(Style, Failure),
    /// With the name of the callback.
    Callback(String, Failure),
    NotLoaded(Failure),
    /// The old code is still serving.
    NotReloaded(Failure),
    /// With what the application was doing.
    Handler(String, Failure),
    /// Likewise, after the id of the request.
    Request(String, String, Failure),
}

impl Error {
    pub(crate) fn new(name: &str, cause: Cause) -> Box<Self> {
        Box::new(Self { name: name.into(), cause })
    }
}
