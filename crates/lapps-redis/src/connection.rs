//! A new connection, up to where it has logged in and learnt what the server is.

use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::dial::{Stream, dial};
use crate::endpoint::Endpoint;
use crate::resp::{Frame, pack, take_frame};
use crate::target::{Login, Target};

/// For connecting, and for each command.
const TIMEOUT: Duration = Duration::from_secs(5);

const CLOSED: &str = "it has closed the connection; check that the port is that of Redis or Valkey, \
                      and whether the URL needs rediss://";

/// It sends one command at a time.
pub struct Connection<S> {
    stream: S,
    input: BytesMut,
}

/// What a server says of itself.
pub struct Hello {
    pub major_version: u32,
    pub version: String,
    /// `standalone`, `cluster` or `sentinel`.
    pub mode: String,
    pub is_replica: bool,
}

impl<S: Stream> Connection<S> {
    /// To a server with data.
    pub async fn open(target: &Target, endpoint: &Endpoint) -> Result<Self, String> {
        let mut connection = Self::dial(target, endpoint).await?;
        connection.log_in(&target.login).await?;
        if target.database() != 0 {
            connection.call(&["SELECT", &target.database().to_string()]).await?;
        }
        Ok(connection)
    }

    pub(crate) async fn dial(target: &Target, endpoint: &Endpoint) -> Result<Self, String> {
        Ok(Self { stream: in_time(dial(target, endpoint)).await?, input: BytesMut::new() })
    }

    pub(crate) async fn log_in(&mut self, login: &Login) -> Result<(), String> {
        let (user, password) = (login.user.as_deref(), login.password.as_deref());
        // As a password first, since the server logs the name of a user that it refuses.
        if let Some(word) = user.filter(|_| login.user_may_be_password)
            && self.exchange(&[b"AUTH", word]).await?.into_result().is_ok()
        {
            return Ok(());
        }
        // A user without a password must log in too, or it would have the rights of `default`.
        if login.is_given() {
            let words = [Some(&b"AUTH"[..]), user, Some(password.unwrap_or_default())];
            let reply = self.call(&Vec::from_iter(words.into_iter().flatten())).await;
            // A server that does not know AUTH quotes its arguments.
            reply.map_err(|reason| reason.split(", with args").take(1).collect::<String>())?;
        }
        Ok(())
    }

    /// Switches to RESP3, in which one connection may both subscribe and give commands. `None` before Redis 6.
    pub async fn hello(&mut self) -> Result<Option<Hello>, String> {
        let reply = match self.exchange(&["HELLO", "3"]).await? {
            Frame::Error(error) if error.starts_with("NOAUTH") => {
                return Err("it wants a password, as in redis://:PASSWORD@HOST".into());
            }
            Frame::Error(error) if error.contains("unknown command") || error.starts_with("NOPROTO") => {
                return Ok(None);
            }
            reply => reply.into_result()?,
        };
        let field = |key| reply.field(key).and_then(Frame::text).unwrap_or_default().to_owned();
        let version = field("version");
        Ok(Some(Hello {
            major_version: version.split('.').next().and_then(|it| it.parse().ok()).unwrap_or(u32::MAX),
            version,
            mode: field("mode"),
            is_replica: field("role") == "replica",
        }))
    }

    /// The server's refusal is an error too.
    pub async fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Frame, String> {
        self.exchange(words).await?.into_result()
    }

    /// After an error, the connection is of no more use.
    pub async fn exchange(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Frame, String> {
        let (command, lost) = (pack(words), |error| format!("the connection was lost: {error}"));
        in_time(async {
            self.stream.write_all(&command).await.map_err(lost)?;
            self.stream.flush().await.map_err(lost)?;
            loop {
                if let Some(frame) = take_frame(&mut self.input)? {
                    return Ok(frame);
                } else if self.stream.read_buf(&mut self.input).await.map_err(lost)? == 0 {
                    return Err(CLOSED.into());
                }
            }
        })
        .await
    }

    /// With what has been read beyond the last reply.
    pub fn into_parts(self) -> (S, BytesMut) {
        (self.stream, self.input)
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("it did not answer within {} s", TIMEOUT.as_secs());
    tokio::time::timeout(TIMEOUT, work).await.map_err(late)?
}
