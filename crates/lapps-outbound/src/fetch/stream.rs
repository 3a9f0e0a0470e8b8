//! A response that is read piece by piece. The socket is read only as fast as the pieces are taken.

use std::io::Write;
use std::mem::take;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use lapps_doc::{Text, Value};
use lapps_proto::event_stream::{Event, Parser};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::{GATE, Request, TOO_MANY_HEADERS, cause, gzip, headers_value};
use crate::handle::CLOSED;
use crate::side::{self, Task};
use crate::{local, values};

/// They last long, so they do not count among the running requests.
const STREAMS_MAX: usize = 16_384;

/// Inflating stops once it has made a piece of this size. One step of input can make a thousand times its length.
const PIECE_BYTES: usize = 64 << 10;
const PACKED_STEP_BYTES: usize = 256;

/// With the body, or why there is none.
pub struct Stream(Mutex<Result<Body, String>>);

struct Body {
    response: reqwest::Response,
    timeout: Duration,
    inflater: Option<MultiGzDecoder<Vec<u8>>>,
    has_input: bool,
    packed: Bytes,
    unread: Bytes,
    bytes: usize,
    bytes_max: usize,
    parser: Parser,
    /// Until the first read.
    neglect: Option<Task>,
    _place: SemaphorePermit<'static>,
}

impl Default for Stream {
    fn default() -> Self {
        Self(Mutex::new(Err(CLOSED.into())))
    }
}

impl Stream {
    /// Gives `status` and `headers`.
    pub async fn open(self: Arc<Self>, mut request: Request) -> Result<Value, String> {
        static PLACES: Semaphore = Semaphore::const_new(STREAMS_MAX);
        let place = PLACES.try_acquire().map_err(|_| format!("{STREAMS_MAX} streams are already open"))?;
        let (timeout, bytes_max) = (request.timeout, request.body_bytes_max);
        let deadline = Instant::now() + timeout;
        // A server that compresses tends to hold its output back.
        let accepted = request.headers.try_entry(ACCEPT_ENCODING).or(Err(TOO_MANY_HEADERS))?;
        accepted.or_insert(HeaderValue::from_static("identity"));
        let _turn = GATE.enter(deadline).await.map_err(|refusal| refusal.to_string())?;
        let mut response = request.send_and(deadline, |response| async { Ok(response) }).await?;
        let (status, mut headers) = (response.status().as_u16(), take(response.headers_mut()));
        let inflater = gzip::is_used(&headers).then(|| MultiGzDecoder::new(Vec::new()));
        if inflater.is_some() {
            headers.remove(CONTENT_ENCODING);
            headers.remove(CONTENT_LENGTH);
        }
        *self.0.lock().await = Ok(Body {
            response,
            timeout,
            inflater,
            has_input: false,
            packed: Bytes::new(),
            unread: Bytes::new(),
            bytes: 0,
            bytes_max,
            parser: Parser::default(),
            neglect: Some(side::spawn(Self::close_if_unread(Arc::downgrade(&self), timeout))),
            _place: place,
        });
        values::record([("status", Value::Unsigned(status.into())), ("headers", headers_value(&headers)?)])
    }

    /// Gives the next piece or the next event, and false at the end.
    pub async fn read(self: Arc<Self>, wants_event: bool) -> Result<Value, String> {
        let mut held = self.0.lock().await;
        let body = held.as_mut().map_err(|reason| reason.clone())?;
        body.neglect = None;
        let result = if wants_event { body.next_event().await } else { body.next_piece().await };
        result.map_err(|reason| format!("{}: {reason}", body.response.url().origin().ascii_serialization()))
    }

    /// No job has it yet, and the collector may not come by for long.
    async fn close_if_unread(stream: Weak<Self>, patience: Duration) {
        sleep(patience).await;
        let Some(stream) = stream.upgrade() else { return };
        let mut held = stream.0.lock().await;
        if held.as_ref().is_ok_and(|body| body.neglect.is_some()) {
            *held = Err("the response was closed, as nothing had read it within `timeout`".into());
        }
    }
}

impl Body {
    async fn next_piece(&mut self) -> Result<Value, String> {
        if !self.fill().await? {
            return Ok(Value::Bool(false));
        }
        Ok(Value::String(Text::new(&take(&mut self.unread))))
    }

    async fn next_event(&mut self) -> Result<Value, String> {
        while self.fill().await? {
            if let Some(Event { name, data, id }) = self.parser.next(&mut self.unread)? {
                let fields = [("event", name), ("data", data)].into_iter().chain(id.map(|id| ("id", id)));
                return values::record(fields.map(|(field, text)| (field, text.as_str().into())));
            }
            // Comments could keep this thread for ever.
            local::yield_now().await;
        }
        Ok(Value::Bool(false))
    }

    /// Returns whether anything is unread, which it is unless the body has ended.
    async fn fill(&mut self) -> Result<bool, String> {
        let damaged = |error| format!("the gzip body is damaged or cut short: {error}");
        while self.unread.is_empty() {
            if self.packed.is_empty() {
                let chunk = timeout(self.timeout, self.response.chunk()).await;
                let Some(chunk) = chunk.map_err(|_| values::late(self.timeout))?.map_err(cause)? else {
                    if let Some(mut inflater) = self.inflater.take().filter(|_| self.has_input) {
                        inflater.try_finish().map_err(damaged)?;
                    }
                    return Ok(false);
                };
                (self.packed, self.has_input) = (chunk, true);
            }
            self.unread = match &mut self.inflater {
                Some(inflater) => inflate_some(inflater, &mut self.packed).map_err(damaged)?,
                None => take(&mut self.packed),
            };
            self.bytes = self.bytes.saturating_add(self.unread.len());
            if self.bytes > self.bytes_max {
                return Err(format!("the body is over {} bytes (`max_body`)", self.bytes_max));
            }
        }
        Ok(true)
    }
}

fn inflate_some(inflater: &mut MultiGzDecoder<Vec<u8>>, packed: &mut Bytes) -> std::io::Result<Bytes> {
    while !packed.is_empty() && inflater.get_ref().len() < PIECE_BYTES {
        inflater.write_all(&packed.split_to(packed.len().min(PACKED_STEP_BYTES)))?;
    }
    inflater.flush()?;
    Ok(take(inflater.get_mut()).into())
}
