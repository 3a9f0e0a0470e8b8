//! Server-sent events. Such a connection is open as a WebSocket is, so sends, broadcasts, pings and limits are the same.
//! Its body ends with the connection, and so needs no chunks.

use std::sync::Arc;

use lapps_proto::http::{Content, Fields, Response, Terms};

use super::state::Phase;
use super::{Connections, Gone, Rules};
use crate::Id;

impl<T> Connections<T> {
    /// Answers a request with the head of the stream, and keeps the connection for good.
    pub fn open_event_stream(
        &mut self,
        id: Id,
        terms: Terms,
        fields: &[&Fields],
        rules: Arc<Rules>,
    ) -> Result<(), Gone> {
        let (content_type, mut head) = (Some("text/event-stream"), Vec::new());
        let response = Response { status: 200, content_type, fields, content: Content::Stream };
        response
            .write(Terms { is_old: true, ..terms }, self.date.now(), |bytes| head.extend_from_slice(bytes));
        self.upgrade(id, &head, rules)?;
        self.traffic.count_response(200);
        self.slots[id.slot()].is_event_stream = true;
        Ok(())
    }

    /// For an open event stream. `write` appends whole events.
    pub fn send_events(&mut self, id: Id, write: impl FnOnce(&mut Vec<u8>)) {
        self.spread();
        if self.slots.get(id).is_some_and(|connection| connection.phase == Phase::Open) {
            self.queue_events(id.slot(), write);
        }
    }

    pub(super) fn queue_events(&mut self, slot: u32, write: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = Vec::new();
        write(&mut bytes);
        let buffers = self.pool.lend(&mut self.slots[slot].buffers);
        buffers.output.extend(&bytes);
        buffers.largest_bytes = buffers.largest_bytes.max(bytes.len());
        self.output.batch_bytes += bytes.len();
        self.note_output(slot);
    }
}
