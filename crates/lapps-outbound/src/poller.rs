//! Sockets that any thread can wait for by itself, so that a pool can lend one to whichever worker asks.
//!
//! Each thread that runs calls has a poller. A socket moves to that of the thread which uses it.

use std::cell::RefCell;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::net::SendFlags;
use slab::Slab;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const EVENTS_AT_ONCE: usize = 128;

/// A long result lets others run after each stretch of this many bytes.
const UNINTERRUPTED_BYTES_MAX: usize = 256 << 10;

/// A read must initialize its room first, so it takes no more than this.
const READ_BYTES_MAX: usize = 64 << 10;

const READING: EventFlags = EventFlags::IN.union(EventFlags::RDHUP).union(EventFlags::ET);
const ENDED: EventFlags = EventFlags::RDHUP.union(EventFlags::HUP).union(EventFlags::ERR);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Poller>>> = const { RefCell::new(None) };
}

/// Its descriptor becomes readable when [`Self::wake_ready`] has work.
pub struct Poller {
    epoll: OwnedFd,
    sockets: Mutex<Slab<Readiness>>,
}

#[derive(Default)]
struct Readiness {
    /// A read has emptied the socket, and no event has come since.
    is_empty: bool,
    /// The end of the stream lies behind the data, and brings no event of its own.
    has_ended: bool,
    waiter: Option<Waker>,
}

/// It does not block.
pub struct Socket {
    socket: socket2::Socket,
    place: Option<Place>,
    /// Since it last had to wait.
    bytes_read: usize,
}

struct Place {
    poller: Arc<Poller>,
    key: usize,
}

impl Poller {
    pub fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { epoll: epoll::create(CreateFlags::CLOEXEC)?, sockets: Mutex::default() }))
    }

    /// The calling thread must then call [`Self::wake_ready`] whenever the descriptor has become readable.
    pub fn make_current(self: &Arc<Self>) {
        CURRENT.set(Some(self.clone()));
    }

    pub fn wake_ready(&self) {
        let mut room = [MaybeUninit::uninit(); EVENTS_AT_ONCE];
        while let Ok((events, rest)) = epoll::wait(&self.epoll, &mut room, Some(&Timespec::default())) {
            for event in &*events {
                let (key, flags) = (event.data.u64() as usize, event.flags);
                let waiter = self.sockets.lock().get_mut(key).and_then(|socket| {
                    (socket.is_empty, socket.has_ended) =
                        (false, socket.has_ended || flags.intersects(ENDED));
                    socket.waiter.take()
                });
                waiter.into_iter().for_each(Waker::wake);
            }
            if !rest.is_empty() {
                return;
            }
        }
    }

    fn is_current(self: &Arc<Self>) -> bool {
        CURRENT.with_borrow(|current| current.as_ref().is_some_and(|it| Arc::ptr_eq(it, self)))
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl AsRawFd for Poller {
    fn as_raw_fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }
}

impl Socket {
    pub fn new(nonblocking: impl Into<socket2::Socket>) -> Self {
        Self { socket: nonblocking.into(), place: None, bytes_read: 0 }
    }

    /// Whether the calling thread can use it without moving it.
    pub fn is_local(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.poller.is_current())
    }

    /// Whether nothing has come, not even its end. It asks the kernel.
    pub fn is_quiet(&self) -> bool {
        self.socket.peek(&mut [MaybeUninit::uninit()]).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
    }

    fn move_here(&mut self) -> io::Result<(&Place, &socket2::Socket)> {
        if let Some(old) = self.place.take_if(|place| !place.poller.is_current()) {
            epoll::delete(&old.poller.epoll, &self.socket)?;
        }
        let place = match self.place.take() {
            Some(place) => place,
            None => {
                let poller = CURRENT.with_borrow(Clone::clone).ok_or(io::ErrorKind::Unsupported)?;
                let key = poller.sockets.lock().insert(Readiness::default());
                let place = Place { poller, key };
                epoll::add(&place.poller.epoll, &self.socket, EventData::new_u64(key as u64), READING)?;
                place
            }
        };
        Ok((self.place.insert(place), &self.socket))
    }
}

impl Place {
    fn change<T>(&self, change: impl FnOnce(&mut Readiness) -> T) -> T {
        change(&mut self.poller.sockets.lock()[self.key])
    }

    fn wait(&self, context: &Context) {
        let earlier = self.change(|it| it.waiter.replace(context.waker().clone()));
        drop(earlier);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let readiness = self.poller.sockets.lock().remove(self.key);
        drop(readiness);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.bytes_read > UNINTERRUPTED_BYTES_MAX {
            self.bytes_read = 0;
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let (place, mut socket) = self.move_here()?;
        let read = if place.change(|it| it.is_empty) {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            let room = into.initialize_unfilled_to(into.remaining().min(READ_BYTES_MAX));
            let read = socket.read(room);
            // A short read has emptied the socket, which saves the call that would say so.
            place.change(|it| {
                it.is_empty = !it.has_ended && !matches!(read, Ok(bytes) if bytes == room.len())
            });
            read
        };
        let bytes = ready!(wait_if_blocked(read, place, context))?;
        into.advance(bytes);
        self.bytes_read += bytes;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.bytes_read = 0;
        let (place, socket) = self.move_here()?;
        let sent = rustix::net::send(socket, bytes, SendFlags::NOSIGNAL).map_err(io::Error::from);
        if sent.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock) {
            // Only now, as a Unix socket reports room after every read of its peer.
            let data = EventData::new_u64(place.key as u64);
            epoll::modify(&place.poller.epoll, socket, data, READING | EventFlags::OUT)?;
        }
        wait_if_blocked(sent, place, context)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}

/// No event can be missed meanwhile, as this thread is the one that takes them.
fn wait_if_blocked(moved: io::Result<usize>, place: &Place, context: &Context) -> Poll<io::Result<usize>> {
    if moved.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock) {
        place.wait(context);
        return Poll::Pending;
    }
    Poll::Ready(moved)
}
