//! One open connection to a server of the broker. Requests go out without waiting for the replies to earlier ones.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::BytesMut;
use lapps_redis::{AnyStream, Connection, Endpoint, Frame, Redirection, Target, take_frame};
use tokio::io::{AsyncReadExt, AsyncWrite};

use super::commands::{Dialect, Digests};
use super::order::{Failure, Order, Request};

/// Of the commands that are unanswered, and the replies that they allow. A node hears its own messages and joins, so
/// this also bounds what it makes wait for itself at the broker, which drops a subscriber that has too much.
const WINDOW_BYTES: usize = 1 << 20;

const READ_BYTES: usize = 64 << 10;

/// A larger buffer is not kept.
const KEPT_BYTES_MAX: usize = 1 << 20;

const CLOSED: &str = "it has closed the connection; if that repeats, its log may say why";

pub struct Wire {
    stream: AnyStream,
    digests: Digests,
    input: BytesMut,
    output: Vec<u8>,
    written: usize,
    is_blocked: bool,
    unanswered: VecDeque<Request>,
    /// For each command, how many of those requests it stands for, and its part of the window.
    commands: VecDeque<(usize, usize)>,
    window_used: usize,
    /// Some brokers send a node's own message behind the reply to its publish, but none behind the next reply.
    withheld: Vec<Arrival>,
    /// Since the broker last showed that it lives.
    pub silent_ticks: u32,
}

/// What a connection brings, in its order.
pub enum Arrival {
    /// A channel, and what it carries.
    Entry(Vec<u8>, Vec<u8>),
    /// The subscription to this channel has ended, perhaps because its slot has moved.
    Unsubscribed(Vec<u8>),
    Reply(Request, Result<Frame, Failure>),
}

impl Wire {
    pub async fn open(target: &Target, endpoint: &Endpoint, dialect: &Dialect) -> Result<Self, String> {
        let mut connection = Connection::<AnyStream>::open(target, endpoint).await?;
        match connection.hello().await? {
            Some(hello) if hello.major_version >= 7 && !hello.is_replica => {}
            Some(hello) if hello.is_replica => return Err("it is a replica, and takes no writes".into()),
            hello => {
                let version = hello.map_or("older than 6".into(), |it| it.version);
                return Err(format!(
                    "it is Redis {version}, and a broker must be Redis 7 or later, or Valkey"
                ));
            }
        }
        let mut digests = Digests::default();
        for script in dialect.scripts() {
            let digest = connection.call(&["SCRIPT", "LOAD", &script]).await?;
            digests.push(digest.text().unwrap_or_default().into());
        }
        // A Redis user has no channels unless it is given some. A full Redis 8 refuses too, but only for now.
        let trial = dialect.names.trial_channel();
        match connection.call(&["SUBSCRIBE", &trial]).await {
            Err(reason) if reason.starts_with("OOM") => {}
            outcome => _ = outcome.and(connection.call(&["UNSUBSCRIBE", &trial]).await)?,
        }
        let ((stream, input), (output, unanswered, commands, withheld)) =
            (connection.into_parts(), Default::default());
        Ok(Self {
            stream,
            digests,
            input,
            output,
            written: 0,
            is_blocked: false,
            unanswered,
            commands,
            window_used: 0,
            withheld,
            silent_ticks: 0,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.commands.is_empty()
    }

    /// A page that is larger than the window goes alone.
    pub fn has_room_for(&self, request: &Request) -> bool {
        self.is_idle() || self.window_used + request.reply_bytes() < WINDOW_BYTES
    }

    /// Takes the requests, which make one command.
    pub fn send(&mut self, dialect: &Dialect, requests: &mut Vec<Request>, now: Instant) {
        let start = self.output.len();
        dialect.write(&self.digests, requests, now, &mut self.output);
        let bytes = self.output.len() - start + requests.first().map_or(0, Request::reply_bytes);
        self.window_used += bytes;
        self.commands.push_back((requests.len(), bytes));
        self.unanswered.extend(requests.drain(..));
    }

    /// Whether the last reply will be withheld until another command has one.
    pub fn needs_closing_command(&self) -> bool {
        self.unanswered.back().is_some_and(publishes)
    }

    pub fn poll_write(&mut self, context: &mut Context) -> Result<(), String> {
        while self.written < self.output.len() {
            let Poll::Ready(count) =
                Pin::new(&mut self.stream).poll_write(context, &self.output[self.written..])
            else {
                self.is_blocked = true;
                return Ok(());
            };
            self.written += count.map_err(lost)?;
            if std::mem::take(&mut self.is_blocked) {
                self.silent_ticks = 0;
            }
        }
        self.written = 0;
        self.output.clear();
        self.output.shrink_to(KEPT_BYTES_MAX);
        if let Poll::Ready(Err(error)) = Pin::new(&mut self.stream).poll_flush(context) {
            Err(lost(error))
        } else {
            Ok(())
        }
    }

    /// Reads once. Returns whether anything has come.
    pub fn poll_read(&mut self, context: &mut Context, arrivals: &mut Vec<Arrival>) -> Result<bool, String> {
        if self.input.is_empty() && self.input.capacity() > KEPT_BYTES_MAX {
            self.input = BytesMut::new();
        }
        self.input.reserve(READ_BYTES);
        match pin!(self.stream.read_buf(&mut self.input)).poll(context) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(0)) => return Err(CLOSED.into()),
            Poll::Ready(outcome) => outcome.map_err(lost)?,
        };
        self.silent_ticks = 0;
        while let Some(frame) = take_frame(&mut self.input)? {
            self.take(frame, arrivals)?;
        }
        Ok(true)
    }

    pub fn close(mut self, arrivals: &mut Vec<Arrival>) {
        arrivals.append(&mut self.withheld);
        arrivals.extend(self.unanswered.into_iter().map(|it| Arrival::Reply(it, Err(Failure::Unanswered))));
    }

    fn take(&mut self, frame: Frame, arrivals: &mut Vec<Arrival>) -> Result<(), String> {
        let is_unsubscribing =
            matches!(self.unanswered.front(), Some(Request { order: Order::Unsubscribe, .. }));
        let outcome = match frame {
            Frame::Push(mut parts) => match &mut parts[..] {
                [Frame::String(kind), ..] if matches!(&kind[..], b"subscribe" | b"ssubscribe") => {
                    Ok(Frame::Null)
                }
                [Frame::String(kind), Frame::String(channel), rest] => {
                    let channel = std::mem::take(channel);
                    arrivals.extend(match (&kind[..], rest) {
                        (b"message" | b"smessage", Frame::String(it)) => {
                            Some(Arrival::Entry(channel, std::mem::take(it)))
                        }
                        (b"sunsubscribe", _) => Some(Arrival::Unsubscribed(channel)),
                        _ => None,
                    });
                    return Ok(());
                }
                _ => return Ok(()),
            },
            // The PING behind it is answered next, and never in these words.
            Frame::Error(text) if is_unsubscribing => {
                return if Redirection::is_one(&text) || text.starts_with("CLUSTERDOWN") {
                    Ok(())
                } else {
                    Err(text)
                };
            }
            Frame::Error(text) => Err(Failure::Refused(text)),
            frame => Ok(frame),
        };
        let (count, bytes) = self.commands.pop_front().ok_or("it has answered what nobody asked")?;
        self.window_used -= bytes;
        arrivals.append(&mut self.withheld);
        // The broker has dropped its scripts, or a failover has made it a replica.
        let is_fatal = |text: &&String| text.starts_with("NOSCRIPT") || text.starts_with("READONLY");
        let fatal = if let Err(Failure::Refused(text)) = &outcome {
            Some(text).filter(is_fatal).cloned()
        } else {
            None
        };
        let queue =
            if self.unanswered.front().is_some_and(publishes) { &mut self.withheld } else { arrivals };
        for request in self.unanswered.drain(..count - 1) {
            queue
                .push(Arrival::Reply(request, outcome.as_ref().map(|_| Frame::Null).map_err(Failure::clone)));
        }
        queue.extend(self.unanswered.pop_front().map(|request| Arrival::Reply(request, outcome)));
        fatal.map_or(Ok(()), Err)
    }
}

fn publishes(request: &Request) -> bool {
    matches!(request.order, Order::Publish(..) | Order::Close(..))
}

fn lost(error: std::io::Error) -> String {
    format!("the connection was lost: {error}; if that repeats, the broker's log may say why")
}
