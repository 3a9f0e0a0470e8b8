//! The thread for what a worker should not do itself: fetches, logins, the broker, and the clocks of timeouts.

use std::sync::{Arc, LazyLock};
use std::thread;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::poller::Poller;

/// It starts at its first use, which is after the process has detached.
static SIDE: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().thread_name("lookup").build();
    let runtime = runtime.expect("descriptors for the side thread");
    let poller = Poller::new().expect("a descriptor for the side thread");
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name("side".into());
    thread.spawn(move || runtime.block_on(serve_poller(poller))).expect("the side thread");
    handle
});

/// Dropping it drops its future.
#[must_use]
pub struct Task(AbortHandle);

/// The server calls it as it starts, while descriptors and threads are sure to be had.
pub fn handle() -> &'static Handle {
    &SIDE
}

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task(SIDE.spawn(work).abort_handle())
}

/// Awaits work on the side thread from any other. `None` if it has panicked.
pub(crate) async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let (sender, result) = oneshot::channel();
    let _task = spawn(async move { _ = sender.send(work.await) });
    result.await.ok()
}

async fn serve_poller(poller: Arc<Poller>) {
    poller.make_current();
    #[expect(
        deprecated,
        reason = "it is unsound only for a descriptor that may close first, and this owns its own"
    )]
    let descriptor = AsyncFd::with_interest(poller.clone(), Interest::READABLE);
    let descriptor = descriptor.expect("the side thread can watch a descriptor");
    while let Ok(mut readable) = descriptor.readable().await {
        readable.clear_ready();
        poller.wake_ready();
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
