//! The face of applications: a worker with HTTP and WebSocket connections, and a Lua state for each version of the code.
//!
//! `worker` joins the parts, and `scheduler` alone decides which of them runs next. No part reaches into another.

mod access;
mod answers;
mod application;
mod backlog;
mod code;
mod collector;
mod compressing;
mod delivery;
mod departed;
mod disk;
mod driver;
mod exchanges;
mod feeds;
mod latest;
mod listener;
mod news_queue;
mod questions;
mod reload;
mod replay;
mod requests;
mod rooms;
mod scheduler;
mod shutdown;
mod socket;
mod sockets;
mod step;
mod tasks;
mod topics;
mod transfers;
mod upstreams;
mod versions;
mod worker;

pub use application::{Application, ApplicationSettings};
pub use driver::run;
