//! What a script keeps open across calls, such as a socket.

use std::sync::Arc;

use lapps_doc::Value;
use tokio::sync::watch;

pub const CLOSED: &str = "closed";

/// Dropping it ends the calls that are under way, and so closes what it holds.
#[derive(Default)]
pub struct Handle<T> {
    value: Arc<T>,
    life: watch::Sender<()>,
}

impl<T> Handle<T> {
    pub fn call<F: Future<Output = Result<Value, String>>, S: FnOnce(Arc<T>) -> F>(
        &self,
        start: S,
    ) -> impl Future<Output = Result<Value, String>> + use<T, F, S> {
        let (mut life, work) = (self.life.subscribe(), start(self.value.clone()));
        async move {
            tokio::select! {
                biased;
                _ = life.changed() => Err(CLOSED.into()),
                result = work => result,
            }
        }
    }
}
