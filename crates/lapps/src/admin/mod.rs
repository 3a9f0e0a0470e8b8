//! The admin port, on the side thread: health, metrics, the dashboard, and control.

mod access;
mod board;
mod control;
mod health;
mod metrics;
mod port;
mod reply;
mod routes;
mod status;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant, SystemTime};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lapps_outbound::side;
use lapps_runtime::Process;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tracing::{debug, warn};

use self::access::Access;
pub use self::board::{Action, Board, Entry, Order, Phase, Refused, State};
use self::port::Port;
pub use self::reply::SERVER;
use crate::certificate::Certificate;
use crate::{config, logging};

const CONNECTIONS_MAX: usize = 256;
const ORDERS_MAX: usize = 16;
const HEAD_BYTES_MAX: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection has one request. An order that takes longer is still carried out.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// Out of descriptors and spares, clients wait in the kernel's backlog, and are tried again this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

struct Admin {
    process: &'static Process,
    certificate: Option<Arc<Certificate>>,
    handler_timeout: Option<Duration>,
    board: Arc<Board>,
    access: Access,
    orders: SyncSender<Order>,
    wake_supervisor: Box<dyn Fn() + Send + Sync>,
    started: (Instant, SystemTime),
}

/// Serves for the life of the process, on sockets that listen and do not block. All or none are on loopback.
pub fn start(
    listeners: Vec<std::net::TcpListener>,
    process: &'static Process,
    settings: &config::Server,
    certificate: Option<Arc<Certificate>>,
    board: Arc<Board>,
    wake_supervisor: impl Fn() + Send + Sync + 'static,
) -> io::Result<Receiver<Order>> {
    let (address, (orders, receiver)) = (listeners[0].local_addr()?, mpsc::sync_channel(ORDERS_MAX));
    let admin: &'static Admin = Box::leak(Box::new(Admin {
        process,
        certificate,
        handler_timeout: settings.handler_timeout,
        board,
        access: Access::new(address, settings.operating.admin_token.clone()),
        orders,
        wake_supervisor: Box::new(wake_supervisor),
        started: (Instant::now(), SystemTime::now()),
    }));
    let _context = side::handle().enter();
    tokio::spawn(admin.patrol());
    for listener in listeners {
        let address = listener.local_addr()?;
        tokio::spawn(admin.accept(Box::leak(Box::new(Port::new(TcpListener::from_std(listener)?)))));
        logging::announce(format_args!("admin on http://{address}"));
    }
    Ok(receiver)
}

impl Admin {
    async fn accept(&'static self, port: &'static Port) {
        static PLACES: Semaphore = Semaphore::const_new(CONNECTIONS_MAX);
        let mut refusals = 0u64;
        loop {
            let Ok(stream) = port.accept().await else {
                tokio::time::sleep(RETRY_INTERVAL).await;
                continue;
            };
            let Ok(place) = PLACES.try_acquire() else {
                refusals += 1;
                if refusals.is_power_of_two() {
                    warn!(
                        "the admin port closed a connection over its limit of {CONNECTIONS_MAX} ({refusals} so far)"
                    );
                }
                continue;
            };
            tokio::spawn(async move {
                let _ = tokio::time::timeout(REQUEST_TIMEOUT, self.serve(stream)).await;
                port.refill();
                drop(place);
            });
        }
    }

    async fn serve(&'static self, stream: TcpStream) {
        let answer = |request: Request<Incoming>| async move {
            Ok::<_, Infallible>(self.answer(request.into_parts().0).await)
        };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(HEAD_BYTES_MAX)
            .keep_alive(false)
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service_fn(answer));
        if let Err(error) = connection.await {
            debug!("a connection to the admin port has failed: {error}");
        }
    }
}
