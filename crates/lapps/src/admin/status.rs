//! `/api/status`: what the dashboard and `lapps status` show. Counters are totals, of which the reader makes rates.

use std::fs;
use std::time::UNIX_EPOCH;

use lapps_net::Traffic;
use lapps_rooms::COMMIT_SECONDS;
use lapps_runtime::meters::{Account, Figures, Histogram};
use serde_json::{Map, Value, json};

use super::Admin;

impl Admin {
    pub(super) fn status(&self) -> Value {
        let (reading, brokers) = (self.process.meters.read(), self.process.broker_states());
        let mut total = Account::default();
        for account in reading.services.values() {
            total.figures.add(&account.figures);
            total.errors += account.errors;
        }
        let services = Vec::from_iter(self.board.services().iter().map(|entry| {
            let account = reading.services.get(&entry.name).copied().unwrap_or_default();
            let broker = brokers.iter().find(|(name, _)| *name == entry.name).map(|it| it.1.has_all_shards);
            json!({
                "name": entry.name, "kind": entry.kind, "path": entry.path, "state": entry.state.name(),
                "instances": entry.instances, "broker": broker, "errors": account.errors,
                "figures": figures(&account.figures),
            })
        }));
        let workers = Vec::from_iter(reading.workers.iter().map(|worker| {
            let stall = worker.stall.as_ref().map(|(span, place)| {
                json!({"seconds": span.as_secs_f64(), "place": place, "is_stuck": self.is_stuck(worker)})
            });
            json!({
                "number": worker.number, "service": worker.service, "stall": stall,
                "figures": figures(&worker.figures),
            })
        }));
        let errors = Vec::from_iter(self.process.meters.recent_errors().into_iter().map(|error| {
            let time = error.last_seen.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            json!({"service": error.service, "text": error.text, "time": time, "count": error.count})
        }));
        let closes = Traffic::CAUSES.iter().zip(total.figures.traffic.closed);
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "uptime": self.started.0.elapsed().as_secs_f64(),
            "io": self.process.platform.backend().to_string(),
            "phase": self.board.phase().name(),
            "obstacles": self.obstacles(&reading),
            "is_certificate_outdated": self.certificate.as_ref().is_some_and(|it| it.is_outdated()),
            "is_one_application": self.board.is_one_application(),
            "figures": figures(&total.figures),
            "errors": total.errors,
            "closes": Map::from_iter(closes.map(|(cause, count)| (cause.to_string(), count.into()))),
            "responses": total.figures.traffic.responses,
            "bounds": Vec::from_iter(Histogram::bounds_seconds()),
            "handlers": total.figures.handlers.counts,
            "turns": total.figures.turns.counts,
            "services": services,
            "workers": workers,
            "recent_errors": errors,
            "host": fs::read_to_string("/proc/sys/kernel/hostname").ok().as_deref().map(str::trim),
            "commit_bounds": COMMIT_SECONDS,
            "rooms": Vec::from_iter(self.process.room_figures().iter().map(|(name, it)| rooms(name, it))),
        })
    }
}

fn rooms(service: &str, figures: &lapps_rooms::Figures) -> Value {
    let workers = figures.workers.iter().map(
        |it| json!({"number": it.worker, "awake": it.awake, "members": it.members, "waiting": it.waiting}),
    );
    json!({
        "service": service,
        "workers": Vec::from_iter(workers),
        "commits": figures.commits,
        "commit_seconds": figures.commit_seconds,
        "failed_commits": figures.failed_commits,
    })
}

fn figures(Figures { traffic, levels, turns, .. }: &Figures) -> Value {
    json!({
        "connections": levels.connections,
        "websockets": levels.websockets,
        "buffered_bytes": levels.buffered_bytes,
        "lua_bytes": levels.lua_bytes,
        "messages_received": traffic.messages_received,
        "messages_sent": traffic.messages_sent,
        "bytes_received": traffic.bytes_received,
        "bytes_sent": traffic.bytes_sent,
        "responses": traffic.responses.iter().sum::<u64>(),
        "busy_seconds": turns.sum.as_secs_f64(),
    })
}
