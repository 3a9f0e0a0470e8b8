//! Searches a URL's hosts, and each address of a host, for a session of the kind that the URL asks for.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::settings::Settings;
use super::target::SessionKind;
use crate::sql::error::{CANNOT_CONNECT, CONNECTION_FAILURE, Error};

/// The error has a reason for each host that was tried, and the SQLSTATE of the last.
pub async fn connect(settings: Arc<Settings>, deadline: Instant) -> Result<Connection, Error> {
    let target = &settings.target;
    let mut hosts: Vec<_> = (0..target.hosts.len()).collect();
    if target.shuffles_hosts {
        fastrand::shuffle(&mut hosts);
    }
    let (mut reasons, mut sqlstate) = (Vec::new(), CANNOT_CONNECT.to_owned());
    'search: for &kind in &target.kinds {
        reasons.clear();
        for &host in &hosts {
            let error = match connect_to_host(&settings, host, kind, deadline).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            reasons.push(format!("to {}: {}", target.hosts[host].name, error.message));
            let is_last = error.is_of_the_login() || Instant::now() >= deadline;
            sqlstate = error.sqlstate.replace(CONNECTION_FAILURE, CANNOT_CONNECT);
            if is_last {
                break 'search;
            }
        }
    }
    Err(Error::new(&sqlstate, format!("cannot connect {}", reasons.join("; nor "))))
}

async fn connect_to_host(
    settings: &Arc<Settings>,
    host: usize,
    kind: SessionKind,
    deadline: Instant,
) -> Result<Connection, Error> {
    let target = &settings.target;
    let soon = || deadline.min(Instant::now() + target.connect_timeout);
    let late = |_| Error::new(CONNECTION_FAILURE, "timed out");
    let mut addresses = timeout_at(soon(), target.hosts[host].address.resolve()).await.map_err(late)??;
    if target.shuffles_hosts {
        fastrand::shuffle(&mut addresses);
    }
    let mut failure = Error::new(CONNECTION_FAILURE, "the name has no address");
    for address in addresses {
        let attempt = async {
            let mut connection = Connection::open(settings.clone(), host, address).await?;
            match kind.condition {
                Some(condition) if !connection.holds(condition).await? => Err(Error::new(
                    CANNOT_CONNECT,
                    format!("it is not {} (`target_session_attrs`)", kind.name),
                )),
                _ => Ok(connection),
            }
        };
        match timeout_at(soon(), attempt).await.map_err(late).flatten() {
            Ok(connection) => return Ok(connection),
            Err(error) if error.is_of_the_login() => return Err(error),
            // What a server has said tells more than an address at which there is none.
            Err(error) if failure.sqlstate == CONNECTION_FAILURE => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}
