//! Rooms: named state with one owner. This crate decides who owns each room, carries requests to it and its output
//! back, and keeps it in a store. It knows nothing of Lua or sockets, and time is an argument.
//!
//! Each worker has a [`Rooms`], with two halves. Its `gateway` sends the worker's requests and knows the worker's
//! members. Its `owner` has the rooms that live on the worker. The workers of a process share a [`Node`], which has the
//! links to other nodes and the [`store`].
//!
//! Every owner of a room has a higher epoch than the last. Requests carry it, and the store refuses an old one.

mod alarms;
mod cluster;
mod cycles;
mod fault;
mod gateway;
mod job;
mod key;
mod kind;
mod mail;
mod message;
mod node;
mod outbox;
mod owner;
#[cfg(test)]
mod simulation;
pub mod store;
mod view;
mod worker;

pub use cluster::node_for;
pub use fault::Fault;
pub use gateway::{Joining, Sending};
pub use job::{Image, Job, Outcome, Page, Task, TaskKind, Ticket, Why};
pub use key::RoomKey;
pub use kind::{Durability, Kind};
pub use message::{Act, Ending, Format, MESSAGE_BYTES_MAX, Post, SeatId};
pub use node::{COMMIT_SECONDS, Figures, Node, WorkerFigures};
pub use owner::{Effect, RoomNumber, STATE_BYTES_MAX};
pub use worker::Rooms;
