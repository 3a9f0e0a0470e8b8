//! What the workers tell the admin port: their figures, what they are doing, and their Lua errors.
//!
//! A reader never waits for a worker, so one that is blocked or stuck can still be seen.

mod figures;
mod progress;
mod recorder;
mod register;
mod routes;

pub use figures::{Figures, Histogram, Levels};
pub(crate) use progress::{Activity, RouteId};
pub(crate) use recorder::Recorder;
pub use register::{Account, LuaError, Meters, Reading, Role, WorkerReading};
pub use routes::{RouteFigures, RouteMeter, RouteName};
