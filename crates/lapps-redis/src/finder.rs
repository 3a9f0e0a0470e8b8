//! Asks which servers are the primaries now.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{sleep, timeout};

use crate::connection::Connection;
use crate::dial::AnyStream;
use crate::endpoint::Endpoint;
use crate::layout::Layout;
use crate::resp::Frame;
use crate::target::Target;

/// A server that has not answered by then is not the only one that is asked.
const HEAD_START: Duration = Duration::from_millis(250);

/// For the connection that was kept.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Finder {
    target: Target,
    /// The URL's servers, and the primaries of the last layout.
    known: Vec<Endpoint>,
    informant: Option<Informant>,
}

struct Informant {
    endpoint: Endpoint,
    connection: Connection<AnyStream>,
}

impl Finder {
    pub fn new(target: &Target) -> Self {
        Self { target: target.clone(), known: target.seeds.clone(), informant: None }
    }

    /// Whether the last answer was that of a sentinel or a cluster, and so may change.
    pub fn is_following(&self) -> bool {
        self.informant.is_some()
    }

    /// For a last answer that may be stale, as that of a server which is cut off from the others is.
    pub fn ask_another(&mut self) {
        self.informant = None;
        self.known.rotate_left(1);
    }

    pub async fn find(&mut self) -> Result<Layout, String> {
        let (layout, informant) = match self.ask_again().await {
            Some(found) => found,
            None => self.ask_all().await?,
        };
        if layout.is_cluster() {
            self.known.retain(|it| self.target.seeds.contains(it) || layout.primaries().contains(it));
            let new =
                Vec::from_iter(layout.primaries().iter().filter(|it| !self.known.contains(it)).cloned());
            self.known.extend(new);
        }
        self.informant = (layout.is_cluster() || self.target.primary_name.is_some()).then_some(informant);
        Ok(layout)
    }

    async fn ask_again(&mut self) -> Option<(Layout, Informant)> {
        let mut informant = self.informant.take()?;
        let layout = timeout(PATIENCE, informant.ask(&self.target)).await.ok()?.ok()?;
        Some((layout, informant))
    }

    async fn ask_all(&self) -> Result<(Layout, Informant), String> {
        let (mut waiting, mut attempts, mut reasons) =
            (self.known.iter(), FuturesUnordered::new(), Vec::new());
        loop {
            attempts
                .extend(waiting.next().map(|endpoint| async move { (endpoint, self.ask(endpoint).await) }));
            let ended = tokio::select! {
                ended = attempts.next() => ended,
                () = sleep(HEAD_START), if waiting.len() > 0 => continue,
            };
            match ended {
                Some((_, Ok(found))) => return Ok(found),
                Some((_, Err(reason))) if self.known.len() == 1 => return Err(reason),
                Some((endpoint, Err(reason))) => reasons.push(format!("{endpoint}: {reason}")),
                None => break,
            }
        }
        reasons.sort();
        Err(reasons.join("; "))
    }

    async fn ask(&self, endpoint: &Endpoint) -> Result<(Layout, Informant), String> {
        let target = &self.target;
        let (connection, is_alone) = match target.primary_name {
            Some(_) => (open_sentinel(target, endpoint).await?, false),
            None => open_server(target, endpoint).await?,
        };
        let mut informant = Informant { endpoint: endpoint.clone(), connection };
        Ok((
            if is_alone { Layout::single(endpoint.clone()) } else { informant.ask(target).await? },
            informant,
        ))
    }
}

/// Also says whether the server is no cluster.
async fn open_server(target: &Target, endpoint: &Endpoint) -> Result<(Connection<AnyStream>, bool), String> {
    let mut connection = Connection::open(target, endpoint).await?;
    match connection.hello().await?.map(|hello| hello.mode).as_deref() {
        Some("sentinel") => {
            Err("it is a sentinel, so the URL must be like redis+sentinel://HOST:PORT/NAME".into())
        }
        Some("cluster") => Ok((connection, false)),
        _ if target.seeds.len() > 1 => Err("it is no cluster, so the URL must name only one server".into()),
        _ => Ok((connection, true)),
    }
}

/// Sentinels may have no password, that of the primary, or their own.
async fn open_sentinel(target: &Target, endpoint: &Endpoint) -> Result<Connection<AnyStream>, String> {
    let mut connection = Connection::dial(target, endpoint).await?;
    connection.log_in(&target.sentinel_login).await?;
    if matches!(connection.exchange(&["PING"]).await?, Frame::Error(error) if error.starts_with("NOAUTH")) {
        let outcome = connection.log_in(&target.login).await.ok().filter(|()| target.login.is_given());
        outcome.ok_or("the sentinel wants a password of its own; add ?sentinel_password=PASSWORD")?;
    }
    Ok(connection)
}

impl Informant {
    async fn ask(&mut self, target: &Target) -> Result<Layout, String> {
        let Some(name) = &target.primary_name else {
            let reply = self.connection.call(&["CLUSTER", "SLOTS"]).await?;
            let layout = Layout::of_cluster(&reply, &self.endpoint).filter(|it| !it.primaries().is_empty());
            return layout.ok_or("its cluster has no slots yet".into());
        };
        let reply = self.connection.call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name]).await;
        let reply = reply
            .map_err(|it| if it.contains("unknown command") { "it is no sentinel".into() } else { it })?;
        let primary = match reply.items() {
            [host, port] => host.text().zip(port.number()),
            _ => None,
        };
        let (host, port) = primary.ok_or(format!("the sentinel knows no primary named `{name}`"))?;
        Ok(Layout::single(self.endpoint.neighbour(host, port)))
    }
}
