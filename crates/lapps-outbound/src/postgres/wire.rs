//! Messages to and from the server.

use bytes::BytesMut;
use postgres_protocol::message::backend::{Header, Message};
use tokio::io::AsyncReadExt;

use crate::sql::error::{CONNECTION_FAILURE, Error};
use crate::stream::{self, Stream};

const READ_BYTES: usize = 8 << 10;

/// A larger buffer is not kept for the next statement.
const KEPT_BYTES_MAX: usize = 64 << 10;

/// Any message but a row may be this large, however low the limit on results is.
const MESSAGE_BYTES_MAX: usize = 1 << 20;

/// A server reports about 15 settings.
const REPORTED_MAX: usize = 100;

pub struct Wire {
    pub stream: Stream,
    pub output: BytesMut,
    pub is_broken: bool,
    /// While it is there, it gathers the names and values of the settings that the server reports.
    pub reported: Option<Vec<(String, String)>>,
    pub passes_notifications: bool,
    input: BytesMut,
    has_grown: bool,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            output: BytesMut::new(),
            is_broken: false,
            reported: None,
            passes_notifications: false,
            input: BytesMut::new(),
            has_grown: false,
        }
    }

    pub async fn flush(&mut self) -> Result<(), Error> {
        if self.output.is_empty() {
            return Ok(());
        }
        let sent = stream::send(&mut self.stream, &self.output).await;
        self.output.clear();
        if self.output.capacity() > KEPT_BYTES_MAX {
            self.output = BytesMut::new();
        }
        sent.map_err(|error| self.lost(&error.to_string()))
    }

    /// Skips what the server may say at any time. A message past the limit is refused before it is read.
    pub async fn receive(&mut self, bytes_max: usize) -> Result<Message, Error> {
        loop {
            if Header::parse(&self.input)?
                .is_some_and(|it| it.len() as usize > bytes_max.max(MESSAGE_BYTES_MAX))
            {
                return Err(Error::too_large(bytes_max));
            }
            match Message::parse(&mut self.input)? {
                Some(Message::ParameterStatus(body)) => {
                    if let (Some(reported), Ok(name), Ok(value)) =
                        (&mut self.reported, body.name(), body.value())
                        && reported.len() < REPORTED_MAX
                    {
                        reported.push((name.into(), value.into()));
                    }
                }
                Some(Message::NoticeResponse(_)) => {}
                Some(Message::NotificationResponse(_)) if !self.passes_notifications => {}
                Some(message) => return Ok(message),
                None => {
                    self.input.reserve(READ_BYTES);
                    self.has_grown |= self.input.capacity() > KEPT_BYTES_MAX;
                    match self.stream.read_buf(&mut self.input).await {
                        Ok(0) => return Err(self.lost("the server closed it")),
                        Ok(_) => {}
                        Err(error) => return Err(self.lost(&error.to_string())),
                    }
                }
            }
        }
    }

    /// Lets go of a buffer that a large row has left.
    pub fn rest(&mut self) {
        if std::mem::take(&mut self.has_grown) {
            self.input = BytesMut::from(&self.input[..]);
        }
    }

    fn lost(&mut self, cause: &str) -> Error {
        self.is_broken = true;
        Error::new(CONNECTION_FAILURE, format!("the connection was lost: {cause}"))
    }
}
