//! A session of its own that waits for the notifications of one channel.
//!
//! It is read only as fast as they are taken. The rest wait at the server.

use std::sync::Arc;
use std::time::Duration;

use lapps_doc::Value;
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::database::Database;
use super::wire::Wire;
use crate::sql::error::{Error, NOT_SUPPORTED};

/// The server would cut a longer one short.
const CHANNEL_BYTES_MAX: usize = 63;

/// After this much silence the server is asked whether it is there.
const QUIET_TIME: Duration = Duration::from_secs(15);

pub struct Listener {
    database: Arc<Database>,
    command: String,
    wire: Mutex<Option<Wire>>,
}

impl Listener {
    pub fn new(database: Arc<Database>, channel: &[u8]) -> Result<Arc<Self>, String> {
        let fits = |it: &&str| (1..=CHANNEL_BYTES_MAX).contains(&it.len()) && !it.contains('\0');
        let channel = str::from_utf8(channel).ok().filter(fits);
        let channel = channel.ok_or(format!("the channel must be 1 to {CHANNEL_BYTES_MAX} bytes of text"))?;
        let command = format!("LISTEN {}", escape_identifier(channel));
        Ok(Arc::new(Self { database, command, wire: Mutex::default() }))
    }

    /// Gives true when it has connected, which it does first and after each failure. Otherwise it gives a payload.
    pub async fn next(self: Arc<Self>) -> Result<Value, Error> {
        let mut held = self.wire.lock().await;
        let (wire, news) = match held.take() {
            Some(mut wire) => {
                let payload = self.receive(&mut wire).await?;
                (wire, payload)
            }
            None => (self.connect().await?, Value::Bool(true)),
        };
        *held = Some(wire);
        Ok(news)
    }

    async fn connect(&self) -> Result<Wire, Error> {
        let deadline = Instant::now() + self.database.settings.timeout;
        let connection = self.database.connect(deadline).await?;
        if connection.is_behind_pooler() {
            let message =
                "a pooler would lose notifications; listen with a URL that leads straight to the database";
            return Err(Error::new(NOT_SUPPORTED, message));
        }
        let mut wire = connection.into_wire();
        let listen = async move {
            frontend::query(&self.command, &mut wire.output)?;
            wire.flush().await?;
            while !matches!(next_message(&mut wire).await?, Message::ReadyForQuery(_)) {}
            wire.passes_notifications = true;
            Ok(wire)
        };
        self.database.until(deadline, listen).await
    }

    async fn receive(&self, wire: &mut Wire) -> Result<Value, Error> {
        loop {
            let message = match timeout(QUIET_TIME, next_message(wire)).await {
                Ok(message) => message?,
                Err(_) => {
                    frontend::sync(&mut wire.output);
                    let ask = async {
                        wire.flush().await?;
                        next_message(wire).await
                    };
                    self.database.until(Instant::now() + self.database.settings.timeout, ask).await?
                }
            };
            if let Message::NotificationResponse(body) = message {
                return Ok(body.message()?.into());
            }
        }
    }
}

async fn next_message(wire: &mut Wire) -> Result<Message, Error> {
    match wire.receive(0).await? {
        Message::ErrorResponse(body) => Err(body.into()),
        message => Ok(message),
    }
}
