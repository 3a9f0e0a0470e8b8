//! From an accepted socket to the worker that will have it for life.

use lapps_net::{Event, Id};
use lapps_proto::handshake::Upgrade;
use lapps_proto::http::{Refusal, Request};

use super::event_loop::EventLoop;
use crate::error::Error;
use crate::process::meters::Role;
use crate::process::{Arrival, Link, Mail, Process};

/// The life of a shared worker, which takes connections through TLS and their first request.
pub fn serve_handshakes(
    process: &'static Process,
    link: &'static Link,
    started: &dyn Fn(),
) -> Result<(), Box<Error>> {
    let mut io = EventLoop::new(process, link, "worker", Role::Handshakes)?;
    started();
    loop {
        match io.connections.next_event() {
            Some(Event::Request(id)) => hand_over(&mut io, id),
            Some(Event::Proxied(id, client)) => io.take_proxied(id, client.map(|it| *it)),
            Some(Event::Closed(id, cause)) => io.log_end(id, &cause),
            Some(Event::Woken) => link.read_mail(|mail| match mail {
                Mail::Arrival(arrival) => io.take_in(arrival),
                Mail::Stop(order) => io.begin_stop(order.drop_peers_at),
                // The rest is for open connections, of which a shared worker has none.
                _ => {}
            }),
            Some(_) => {}
            None if io.is_done() => return Ok(()),
            None => io.wait(None),
        }
    }
}

/// Right after a request: sends its connection to the service at its path, or refuses it.
pub fn hand_over(io: &mut EventLoop, id: Id) {
    if let Err(refusal) = try_hand_over(io, id) {
        io.refuse(id, refusal, None);
    }
}

fn try_hand_over(EventLoop { connections, process, .. }: &mut EventLoop, id: Id) -> Result<(), Refusal> {
    let peer = connections.data(id).filter(|it| !it.admission.is_over_limit).ok_or(Refusal::Full)?;
    let request = Request::parse(connections.payload())?;
    let client = process.client_of(peer, &request)?.unwrap_or(peer.address.ip());
    // The lock is held until the connection is posted, so none reaches a worker after its route is gone.
    let routes = process.routes.read();
    let route = routes.find(request.path()).ok_or(Refusal::NotFound)?.ok_or(Refusal::ServiceDown)?;
    let endpoint = &route.endpoint;
    if !endpoint.acl.admits(client) {
        return Err(Refusal::Forbidden);
    }
    if route.is_mount() {
        if let Ok(mut parcel) = connections.detach_with_request(id) {
            let (worker, seat) = route.workers.choose();
            parcel.data.seat = Some(seat);
            worker.post(Mail::Arrival(Arrival::Requested(Box::new(parcel))));
        }
        return Ok(());
    }
    let response = Upgrade::check(&request)?.accept(endpoint.proto_alias.as_deref(), &endpoint.extra_headers);
    let (worker, seat) = route.workers.choose();
    if let Ok(mut parcel) = connections.upgrade_and_detach(id, &response) {
        parcel.data.seat = Some(seat);
        parcel.data.address.set_ip(client);
        worker.post(Mail::Arrival(Arrival::Upgraded(Box::new(parcel), route.rules.clone())));
    }
    Ok(())
}
