//! A connection for a protocol that the script speaks itself. Its calls run on the side thread.
//!
//! Sending and receiving go on side by side. The socket is read only while somebody receives.

use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::BytesMut;
use lapps_doc::{Text, Value};
use rustls::pki_types::ServerName;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf, split};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::handle::CLOSED;
use crate::stream::{Address, KEEPALIVE};
use crate::{side, tls, values};

const SOCKETS_MAX: usize = 16_384;
const LINE_BYTES_MAX: usize = 1 << 20;
const READ_BYTES: usize = 16 << 10;

/// For the alert that ends TLS.
const CLOSING_TIME: Duration = Duration::from_secs(1);

const TIMEOUT: &str = "timeout";

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

type Stream = Box<dyn Duplex>;

#[derive(Default)]
pub struct Socket {
    peer: OnceLock<Peer>,
    input: Mutex<Input>,
    /// It is lost with a send that stops halfway, as the peer could make no sense of the next.
    output: Mutex<Option<WriteHalf<Stream>>>,
}

struct Peer {
    host: String,
    timeout: Duration,
    _place: SemaphorePermit<'static>,
}

#[derive(Default)]
struct Input {
    half: Option<ReadHalf<Stream>>,
    unread: BytesMut,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Bytes(usize),
    Line,
    Any,
}

impl Socket {
    /// The options are those of `app.tcp`.
    pub async fn connect(self: Arc<Self>, host: Text, port: u16, options: Value) -> Result<Value, String> {
        static PLACES: Semaphore = Semaphore::const_new(SOCKETS_MAX);
        let place = PLACES.try_acquire().map_err(|_| format!("{SOCKETS_MAX} sockets are already open"))?;
        let host = String::from_utf8_lossy(&host).trim_matches(['[', ']']).to_owned();
        let peer = self.peer.get_or_init(|| Peer { host, timeout: values::timeout(&options), _place: place });
        let dial = async {
            let stream = TcpStream::connect((peer.host.as_str(), port)).await?;
            SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
            stream.set_nodelay(true)?;
            let stream: Stream = Box::new(stream);
            if options.get("tls") == Some(&Value::Bool(true)) {
                secure(stream, &peer.host).await
            } else {
                Ok(stream)
            }
        };
        let dialled = timeout(peer.timeout, dial).await.map_err(|_| values::late(peer.timeout));
        let stream = dialled.and_then(|it| it.map_err(explain)).map_err(|reason| {
            format!("cannot connect to {:.300}: {reason}", Address::Tcp(peer.host.clone(), port).to_string())
        })?;
        let (input, output) = split(stream);
        self.input.lock().await.half = Some(input);
        *self.output.lock().await = Some(output);
        Ok(Value::Bool(true))
    }

    /// It ends once the kernel has all of it.
    pub async fn send(self: Arc<Self>, bytes: Text) -> Result<Value, String> {
        self.in_time(async {
            let mut output = self.output.lock().await;
            let mut half = output.take().ok_or(CLOSED)?;
            half.write_all(&bytes).await.map_err(explain)?;
            half.flush().await.map_err(explain)?;
            *output = Some(half);
            Ok(Value::Bool(true))
        })
        .await
    }

    /// After a failure, what has come so far is still there.
    pub async fn receive(self: Arc<Self>, amount: Amount) -> Result<Value, String> {
        self.in_time(async {
            let Input { half, unread } = &mut *self.input.lock().await;
            let mut searched = 0;
            loop {
                if let Some(bytes) = cut(unread, amount, searched)? {
                    if unread.is_empty() {
                        *unread = BytesMut::new();
                    }
                    return Ok(Value::String(bytes));
                }
                searched = unread.len();
                unread.reserve(READ_BYTES);
                if half.as_mut().ok_or(CLOSED)?.read_buf(unread).await.map_err(explain)? == 0 {
                    return Err(CLOSED.into());
                }
            }
        })
        .await
    }

    /// The caller closes the socket if this fails.
    pub async fn start_tls(self: Arc<Self>) -> Result<Value, String> {
        self.in_time(async {
            let (mut output, mut input) = (self.output.lock().await, self.input.lock().await);
            // They would pass for a part of the encrypted session.
            if !input.unread.is_empty() {
                return Err("the peer has sent more in the clear than was received".into());
            }
            let (reading, writing) = input.half.take().zip(output.take()).ok_or(CLOSED)?;
            let host = &self.peer.get().ok_or(CLOSED)?.host;
            let (reading, writing) = split(secure(reading.unsplit(writing), host).await.map_err(explain)?);
            (input.half, *output) = (Some(reading), Some(writing));
            Ok(Value::Bool(true))
        })
        .await
    }

    async fn in_time(&self, work: impl Future<Output = Result<Value, String>>) -> Result<Value, String> {
        timeout(self.peer.get().ok_or(CLOSED)?.timeout, work).await.or(Err(TIMEOUT))?
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(mut half) = self.output.get_mut().take() {
            side::handle().spawn(async move { timeout(CLOSING_TIME, half.shutdown()).await });
        }
    }
}

/// The first `searched` bytes have no line end.
fn cut(unread: &mut BytesMut, amount: Amount, searched: usize) -> Result<Option<Text>, String> {
    let length = match amount {
        Amount::Bytes(count) => Some(count).filter(|it| *it <= unread.len()),
        Amount::Any => Some(unread.len()).filter(|it| *it > 0),
        Amount::Line => {
            let end = memchr::memchr(b'\n', &unread[searched..]).map(|it| searched + it);
            if end.unwrap_or(unread.len()) > LINE_BYTES_MAX {
                return Err(format!("a line is over {LINE_BYTES_MAX} bytes"));
            }
            let Some(end) = end else { return Ok(None) };
            let line = &unread.split_to(end + 1)[..end];
            return Ok(Some(Text::new(line.strip_suffix(b"\r").unwrap_or(line))));
        }
    };
    Ok(length.map(|length| Text::new(&unread.split_to(length))))
}

async fn secure(stream: Stream, host: &str) -> io::Result<Stream> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    match TlsConnector::from(tls::system()).connect(name, stream).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => {
            let words =
                error.get_ref().and_then(|it| it.downcast_ref()).and_then(lapps_tls::distrust_in_words);
            Err(io::Error::other(format!("TLS has failed: {}", words.unwrap_or(&error.to_string()))))
        }
    }
}

fn explain(error: io::Error) -> String {
    // Many servers end TLS without its alert.
    let is_end = matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe);
    if is_end { CLOSED.into() } else { error.to_string() }
}
