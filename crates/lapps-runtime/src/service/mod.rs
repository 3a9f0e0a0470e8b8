//! The face of LAppS: reactive and standalone services, their channels and queues, and `cws`.

mod channels;
mod client;
mod instances;
mod modules;
mod outboxes;
mod sender;
mod standalone;
mod worker;

pub use instances::Service;
pub use modules::Modules;
