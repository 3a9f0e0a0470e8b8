//! HTTP exchanges: bodies in, responses out, and the next request on the same connection.
//!
//! A connection has one request with its owner at a time. Those behind it stay undecoded, so responses keep their order.

use lapps_proto::http::{self, BodyInflater, BodyReader, Content, Refusal, Response, Terms};

use super::state::Phase;
use super::{Cause, Connections, Event, Gone, Upload};
use crate::Id;

/// Reading stops while this much waits behind the request that is being answered.
const PIPELINED_BYTES_MAX: usize = 64 << 10;

impl<T> Connections<T> {
    /// For a request that has yet to be answered. [`Event::Uploaded`] follows, with the body behind `head`. Without
    /// a head it comes with each piece, and [`Self::receive_more`] asks for the next.
    pub fn receive_body(
        &mut self,
        id: Id,
        terms: &Terms,
        max_body: u64,
        head: Option<Vec<u8>>,
    ) -> Result<(), Refusal> {
        let reader = BodyReader::new(terms.framing, max_body)?;
        if self.has_request(id) {
            let (is_streamed, inflater) = (head.is_none(), BodyInflater::new(terms.coding, max_body));
            let mut upload = Upload::new(head.unwrap_or_default(), reader, inflater);
            upload.is_streamed = is_streamed;
            self.pool.lend(&mut self.slots[id.slot()].buffers).upload = Some(Box::new(upload));
            self.proceed(id.slot(), Phase::Receiving);
            if terms.expects_continue {
                self.queue_bytes(id.slot(), http::CONTINUE);
            }
            self.take_up_again(id);
        }
        Ok(())
    }

    /// Takes back an upload that is not over. Until then little more is read, so the client waits.
    pub fn receive_more(&mut self, id: Id, upload: Box<Upload>) {
        if self.has_request(id) {
            self.pool.lend(&mut self.slots[id.slot()].buffers).upload = Some(upload);
            self.proceed(id.slot(), Phase::Receiving);
            self.slots[id.slot()].held = false;
            self.update_reading(id.slot());
        }
    }

    /// Stops receiving a body, so that its request can be answered. The response must end the connection.
    pub fn abandon_body(&mut self, id: Id) {
        if let Some(connection) = self.slots.get_mut(id).filter(|it| it.phase == Phase::Receiving) {
            connection.buffers.iter_mut().for_each(|buffers| buffers.upload = None);
            self.proceed(id.slot(), Phase::Deciding);
        }
    }

    /// Unless that is all of it, returns the terms for [`Self::write_body`] and [`Self::end_response`].
    #[inline]
    pub fn respond(&mut self, id: Id, terms: Terms, response: &Response) -> Result<Option<Terms>, Gone> {
        self.has_request(id).then_some(()).ok_or(Gone)?;
        let output = &mut self.pool.lend(&mut self.slots[id.slot()].buffers).output;
        let before = output.len();
        let terms = response.write(terms, self.date.now(), |bytes| output.extend(bytes));
        self.output.batch_bytes += output.len() - before;
        self.traffic.count_response(response.status);
        self.note_response(id.slot());
        if response.has_body(&terms) && !matches!(response.content, Content::Whole(_)) {
            return Ok(Some(terms));
        }
        self.end_response(id, &terms, false);
        Ok(None)
    }

    /// Returns whether there is room for more. If not, [`Event::Writable`] or [`Event::Closed`] follows.
    pub fn write_body(&mut self, id: Id, bytes: &[u8], is_chunked: bool) -> Result<bool, Gone> {
        self.has_request(id).then_some(()).ok_or(Gone)?;
        let output = &mut self.pool.lend(&mut self.slots[id.slot()].buffers).output;
        if is_chunked {
            http::write_chunk(bytes, |bytes| output.extend(bytes))
        } else {
            output.extend(bytes)
        }
        self.output.batch_bytes += bytes.len();
        self.note_response(id.slot());
        let connection = &mut self.slots[id.slot()];
        connection.awaits_room |= connection.throttled;
        Ok(!connection.awaits_room)
    }

    /// For a body that is incomplete, and has neither a length nor chunks to show that (RFC 9112, section 8).
    pub fn reset_response(&mut self, id: Id) {
        self.flush();
        if self.has_request(id) {
            self.slots[id.slot()].reset_at_close();
            self.abort(id);
        }
    }

    /// To show that a body is incomplete, give terms that close, and no `last_chunk`.
    #[inline]
    pub fn end_response(&mut self, id: Id, terms: &Terms, last_chunk: bool) {
        if !self.has_request(id) {
            return;
        }
        if last_chunk {
            self.queue_bytes(id.slot(), http::LAST_CHUNK);
        }
        self.slots[id.slot()].awaits_room = false;
        if terms.keeps_alive {
            self.proceed(id.slot(), Phase::Resting);
            self.take_up_again(id);
        } else {
            self.end(id.slot(), Cause::Served);
        }
    }

    /// Whether the owner has a request of this connection to answer.
    #[inline]
    pub fn has_request(&self, id: Id) -> bool {
        self.slots.get(id).is_some_and(|connection| connection.phase == Phase::Deciding)
    }

    /// Closes a connection that is between requests. Any other that is not yet open stays.
    pub fn dismiss(&mut self, id: Id) {
        if self.slots.get(id).is_some_and(|connection| connection.phase <= Phase::Handshake) {
            // Nothing is unread, so the peer need not be waited for.
            self.slots[id.slot()].at_end = true;
            self.end(id.slot(), Cause::Served);
        }
    }

    pub(super) fn decode_body(&mut self, id: Id) -> Option<Event> {
        let connection = &mut self.slots[id.slot()];
        let place = &mut connection.buffers.as_mut()?.upload;
        if let Some(consumed) = place.as_mut()?.read(self.input.rest()) {
            self.input.lend(consumed);
            // Each byte buys a millisecond, so a trickle cannot keep the connection.
            connection.since_ms = self.clock.now_ms().min(connection.since_ms + consumed as u64);
        }
        if let Some(upload) =
            place.take_if(|upload| upload.is_over() || upload.is_streamed && !upload.bytes.is_empty())
        {
            self.proceed(id.slot(), Phase::Deciding);
            return Some(Event::Uploaded(id, upload));
        }
        // A body is inflated by one step a turn, and the owner gets a word in after each.
        if place.as_ref()?.can_go_on() && !std::mem::replace(&mut connection.postponed, true) {
            self.output.end_batch();
            self.update_reading(id.slot());
        }
        None
    }

    /// For input that comes while the owner has a request. It goes on reading for a while, to notice a reset.
    pub(super) fn wait_for_response(&mut self, id: Id) -> Option<Event> {
        let connection = &mut self.slots[id.slot()];
        if self.input.rest().len() > PIPELINED_BYTES_MAX && !std::mem::replace(&mut connection.held, true) {
            self.update_reading(id.slot());
        }
        let connection = &mut self.slots[id.slot()];
        (!connection.throttled && std::mem::take(&mut connection.awaits_room)).then_some(Event::Writable(id))
    }

    /// Goes on with what came behind a request.
    #[inline]
    pub(super) fn take_up_again(&mut self, id: Id) {
        let connection = &mut self.slots[id.slot()];
        let has_input =
            connection.at_end || connection.buffers.as_ref().is_some_and(|it| !it.unread.is_empty());
        if std::mem::take(&mut connection.held) || (has_input && !self.input.is_of(id)) {
            self.update_reading(id.slot());
        }
    }

    /// Between the phases of HTTP. Their timer never sleeps past the shortest of their timeouts, so it can stay.
    #[inline]
    pub(super) fn proceed(&mut self, slot: u32, phase: Phase) {
        let connection = &mut self.slots[slot];
        (connection.phase, connection.since_ms) = (phase, self.clock.now_ms());
    }

    #[inline]
    fn note_response(&mut self, slot: u32) {
        self.mark_dirty(slot);
        let connection = &mut self.slots[slot];
        if !connection.blocked {
            connection.since_ms = self.clock.now_ms();
        }
        if connection.queued_bytes() > connection.rules.pause_above_bytes() && !connection.throttled {
            connection.throttled = true;
            self.update_reading(slot);
        }
    }
}
