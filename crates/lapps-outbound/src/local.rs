//! Runs the calls to databases on the worker that makes them, in steps that the worker schedules.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};

use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::runtime::EnterGuard;

use crate::poller::Poller;
use crate::side;

thread_local! {
    /// What the running call has started beside itself.
    static HELPERS: RefCell<Vec<LocalBoxFuture<'static, ()>>> = const { RefCell::new(Vec::new()) };
}

/// At most one for each thread. Its descriptor becomes readable when [`Self::note_events`] is due.
pub struct Executor<T> {
    calls: FuturesUnordered<LocalBoxFuture<'static, Option<T>>>,
    poller: Arc<Poller>,
    has_events: bool,
    signal: Arc<Signal>,
    waker: Waker,
    /// The side thread keeps the time for the calls' timeouts.
    _timers: EnterGuard<'static>,
}

/// Dropping it ends its call.
#[must_use]
pub struct Call(AbortHandle);

struct Signal {
    is_raised: AtomicBool,
    is_from_elsewhere: AtomicBool,
    thread: ThreadId,
    wake_thread: Box<dyn Fn() + Send + Sync>,
}

impl<T: 'static> Executor<T> {
    /// Other threads use `wake_thread` when they have given it work.
    pub fn new(wake_thread: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let (poller, thread) = (Poller::new()?, thread::current().id());
        poller.make_current();
        let signal = Arc::new(Signal {
            is_raised: false.into(),
            is_from_elsewhere: false.into(),
            thread,
            wake_thread: Box::new(wake_thread),
        });
        let (calls, waker) = (FuturesUnordered::new(), signal.clone().into());
        Ok(Self { calls, poller, has_events: false, signal, waker, _timers: side::handle().enter() })
    }

    pub fn start(&mut self, call: impl Future<Output = T> + 'static) -> Call {
        let (call, handle) = abortable(call);
        self.calls.push(call.map(Result::ok).boxed_local());
        self.signal.is_raised.store(true, SeqCst);
        Call(handle)
    }

    pub fn note_events(&mut self) {
        self.has_events = true;
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.has_events || self.signal.is_raised.load(SeqCst)
    }

    /// Goes on with the calls that can, until one has ended.
    pub fn step(&mut self) -> Option<T> {
        // A timeout that has passed while this thread was busy must not beat the reply that has come meanwhile.
        if std::mem::take(&mut self.has_events) | self.signal.is_from_elsewhere.swap(false, SeqCst) {
            self.poller.wake_ready();
        }
        self.signal.is_raised.store(false, SeqCst);
        let ended = self.calls.poll_next_unpin(&mut Context::from_waker(&self.waker));
        let helpers = HELPERS.take();
        if !helpers.is_empty() || matches!(ended, Poll::Ready(Some(_))) {
            self.signal.is_raised.store(true, SeqCst);
        }
        self.calls.extend(helpers.into_iter().map(|helper| helper.map(|()| None).boxed_local()));
        if let Poll::Ready(Some(result)) = ended { result } else { None }
    }
}

impl<T> AsFd for Executor<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}

/// From inside a call. The helper outlives it, and begins once the calls that are ready have had their turn.
pub(crate) fn start_helper(helper: impl Future<Output = ()> + 'static) {
    HELPERS.with_borrow_mut(|helpers| helpers.push(helper.boxed_local()));
}

/// From inside a call. Lets the worker do something else first.
pub(crate) async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    /// The executor's own thread looks at the flag before it waits.
    fn wake_by_ref(self: &Arc<Self>) {
        let is_from_elsewhere = thread::current().id() != self.thread;
        self.is_from_elsewhere.fetch_or(is_from_elsewhere, SeqCst);
        if !self.is_raised.swap(true, SeqCst) && is_from_elsewhere {
            (self.wake_thread)();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.abort();
    }
}
