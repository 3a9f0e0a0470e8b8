//! What is known of one connection. An idle one holds no buffer.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use lapps_proto::deflate::Agreement;
use lapps_proto::handshake::Offer;
use lapps_proto::http::HeadScanner;
use lapps_proto::{Decoder, Role};
use rustix::net::sockopt;

use super::Upload;
use crate::byte_queue::ByteQueue;
use crate::timers::Timer;
use crate::tls::Session;

/// Reading pauses while more output than this waits, or half of `max_buffered` if that is less.
const PAUSE_ABOVE_BYTES: usize = 256 * 1024;

const POOLED_BUFFERS_MAX: usize = 256;
const POOLED_BYTES_MAX: usize = 16 << 20;

/// The limits of a connection, shared by all of its kind.
#[derive(Debug, Clone)]
pub struct Rules {
    pub role: Role,
    /// Bytes of one received message, after inflating.
    pub max_message: usize,
    /// Bytes that may wait to be sent, beside the largest message among them.
    pub max_buffered: usize,
    /// Sends long messages in frames of this size.
    pub fragment_bytes: Option<usize>,
    /// Compression, as the 101 response announced it.
    pub deflate: Option<Agreement>,
    /// For the head of a request, and for each pause in its body.
    pub handshake_timeout: Duration,
    /// How long a closing connection may make no progress.
    pub close_timeout: Duration,
    /// A peer is pinged after each such stretch of silence.
    pub ping_interval: Option<Duration>,
    /// Also for the time between two requests, and for a peer that takes nothing of a response.
    pub idle_timeout: Option<Duration>,
}

impl Rules {
    /// Soon enough for a live peer to answer before it counts as idle.
    pub(super) fn ping_after(&self) -> Option<Duration> {
        let interval = self.ping_interval?;
        Some(self.idle_timeout.map_or(interval, |timeout| interval.min(timeout / 2)))
    }

    #[inline]
    pub(super) fn pause_above_bytes(&self) -> usize {
        PAUSE_ABOVE_BYTES.min(self.max_buffered / 2)
    }
}

/// In the order in which a connection goes through them. It may skip some, and each response leads back to `Resting`.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    /// Waits for the header of the PROXY protocol.
    ProxyHeader,
    /// Between two requests.
    Resting,
    /// Waits for the peer's request or response.
    Handshake,
    /// Waits for the body of a request.
    Receiving,
    /// The owner has the request.
    Deciding,
    Open,
    /// Our close frame is queued. Waits for the peer's.
    Closing,
    /// The owner is being told. What it sends now still goes out, ahead of our close frame.
    Ended,
    /// Sends what is left.
    Draining,
    /// Has sent its FIN and reads until the peer's. Closing sooner could reset what the peer has yet to read.
    Lingering,
}

pub(super) struct Connection<T> {
    pub socket: OwnedFd,
    pub tls: Option<Box<Session>>,
    pub buffers: Option<Box<Buffers>>,
    pub rules: Arc<Rules>,
    pub data: T,
    pub timer: Timer,
    /// The start of the phase, or the peer's last sign of life in it.
    pub since_ms: u64,
    pub phase: Phase,
    /// Is on the list for the next flush.
    pub dirty: bool,
    /// Waits for room in the kernel.
    pub blocked: bool,
    /// Its last write fell short.
    pub was_full: bool,
    /// Does not read, because too much output waits.
    pub throttled: bool,
    /// Does not read, at the owner's wish.
    pub held: bool,
    /// Does not read, as it has input left for the next turn.
    pub postponed: bool,
    /// Its owner has more of a response to write, once it is no longer throttled.
    pub awaits_room: bool,
    /// The peer's stream has ended, behind whatever is still unread.
    pub at_end: bool,
    /// Nothing more may be queued: the socket is broken, or our close frame is ahead.
    pub muted: bool,
    /// It has server-sent events in place of frames.
    pub is_event_stream: bool,
    /// Will be closed without a goodbye.
    pub broken: bool,
}

impl<T> Connection<T> {
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.throttled || self.held
    }

    pub fn is_reading(&self) -> bool {
        !(self.is_paused() || self.postponed || self.at_end || self.broken)
    }

    pub fn queued_bytes(&self) -> usize {
        self.buffers.as_ref().map_or(0, |buffers| buffers.output.len() + buffers.encrypted.len())
    }

    /// Whether a payload goes on the wire unchanged, behind one header.
    pub fn sends_as_is(&self) -> bool {
        self.tls.is_none()
            && matches!(*self.rules, Rules { role: Role::Server, deflate: None, fragment_bytes: None, .. })
    }

    /// The queue that the socket is written from.
    pub fn wire(&mut self) -> Option<&mut ByteQueue> {
        let buffers = self.buffers.as_mut()?;
        Some(if self.tls.is_some() { &mut buffers.encrypted } else { &mut buffers.output })
    }

    pub fn wire_bytes(&self) -> &[u8] {
        let Some(buffers) = &self.buffers else { return &[] };
        if self.tls.is_some() { buffers.encrypted.bytes() } else { buffers.output.bytes() }
    }

    /// A reset frees what the kernel holds too, and tells the peer that the stream is incomplete.
    pub fn reset_at_close(&self) {
        let _ = sockopt::set_socket_linger(&self.socket, Some(Duration::ZERO));
    }

    /// Goes on as a plain socket, whose only output is the records that are already encrypted.
    pub fn shed_tls(&mut self) {
        if let (Some(_), Some(buffers)) = (self.tls.take(), &mut self.buffers) {
            buffers.output.clear();
            std::mem::swap(&mut buffers.output, &mut buffers.encrypted);
        }
    }
}

/// Everything that a connection needs only while it is busy.
#[derive(Default)]
pub(super) struct Buffers {
    pub output: ByteQueue,
    /// The largest message since the output was last empty.
    pub largest_bytes: usize,
    pub encrypted: ByteQueue,
    /// Received, decrypted and not yet decoded.
    pub unread: ByteQueue,
    pub decoder: Decoder,
    pub scanner: HeadScanner,
    pub offer: Option<Offer>,
    pub upload: Option<Box<Upload>>,
    /// Of messages that the owner has taken, and has yet to handle.
    pub backlog_bytes: usize,
    /// What the budget knows of all this.
    pub counted_bytes: usize,
}

impl Buffers {
    fn is_idle(&self) -> bool {
        self.output.is_empty() && self.encrypted.is_empty() && !self.has_input() && self.offer.is_none()
    }

    #[inline]
    pub fn has_input(&self) -> bool {
        !(self.unread.is_empty() && self.decoder.is_idle()) || self.upload.is_some() || self.backlog_bytes > 0
    }

    /// The memory that the pool cannot have back. One byte is enough to keep a large buffer.
    pub fn held_bytes(&self) -> usize {
        let upload_bytes = self.upload.as_ref().map_or(0, |upload| upload.held_bytes());
        if self.is_idle() { 0 } else { self.capacity() + upload_bytes + self.backlog_bytes }
    }

    fn capacity(&self) -> usize {
        self.output.capacity() + self.encrypted.capacity() + self.unread.capacity() + self.decoder.capacity()
    }
}

/// Spare buffers, the most recently used on top.
#[derive(Default)]
pub(super) struct BufferPool {
    #[expect(clippy::vec_box, reason = "the boxes move between the pool and the connections")]
    spare: Vec<Box<Buffers>>,
    bytes: usize,
}

impl BufferPool {
    #[inline]
    pub fn lend<'a>(&mut self, place: &'a mut Option<Box<Buffers>>) -> &'a mut Buffers {
        place.get_or_insert_with(|| self.take())
    }

    #[inline(never)]
    fn take(&mut self) -> Box<Buffers> {
        self.spare.pop().inspect(|buffers| self.bytes -= buffers.capacity()).unwrap_or_default()
    }

    /// Takes the buffers back if they hold nothing.
    pub fn reclaim(&mut self, place: &mut Option<Box<Buffers>>) {
        let Some(mut buffers) = place.take_if(|buffers| buffers.is_idle()) else { return };
        let bytes = self.bytes + buffers.capacity();
        if self.spare.len() < POOLED_BUFFERS_MAX && bytes <= POOLED_BYTES_MAX {
            (buffers.largest_bytes, buffers.scanner, self.bytes) = (0, HeadScanner::default(), bytes);
            self.spare.push(buffers);
        }
    }
}
