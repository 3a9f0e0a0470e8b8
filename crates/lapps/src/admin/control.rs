//! The requests that change something, or take a while. Each answers once it is done.

use std::sync::mpsc::TrySendError;
use std::time::Duration;

use hyper::StatusCode;
use lapps_lua::app::Profile;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::reply::{self, Reply};
use super::{Action, Admin, Order, Phase, Refused};
use crate::diagnostic::Diagnostic;
use crate::explain;

/// Beyond `reload_timeout` for this reload and for one that is under way.
const RELOAD_SLACK: Duration = Duration::from_secs(5);

/// Well within `REQUEST_TIMEOUT`.
const PROFILE_SECONDS_MAX: f64 = 300.0;

pub async fn profile(query: Option<&str>) -> Reply {
    let seconds = query.map_or(Some(10.0), |it| it.strip_prefix("seconds=")?.parse().ok());
    let Some(seconds) = seconds.filter(|it| (0.0..=PROFILE_SECONDS_MAX).contains(it)) else {
        let help = format!("give it from 0 to {PROFILE_SECONDS_MAX} seconds");
        return reply::refusal(StatusCode::BAD_REQUEST, "a profile cannot take that time", &help);
    };
    match Profile::start() {
        Ok(profile) => {
            tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
            reply::content("text/plain; charset=utf-8", profile.folded())
        }
        Err(error) => {
            reply::refusal(StatusCode::CONFLICT, &format!("cannot profile: {error}"), "try again later")
        }
    }
}

impl Admin {
    pub(super) async fn reload(&self) -> Reply {
        if self.board.phase() != Phase::Serving {
            return self.not_serving();
        }
        let services = self.board.services();
        let applications = services.iter().filter_map(|it| Some((&it.name, it.application.as_ref()?)));
        let rounds: Vec<_> = applications.map(|(name, it)| (name, it.reload_and_tell())).collect();
        if rounds.is_empty() {
            let help = "other services take new code with `lapps service restart NAME`";
            return reply::refusal(StatusCode::CONFLICT, "no application is running", help);
        }
        let deadline = Instant::now() + self.process.settings.reload_timeout * 2 + RELOAD_SLACK;
        let (mut status, mut lines) = (StatusCode::OK, Vec::new());
        for (name, round) in rounds {
            let outcome = match timeout_at(deadline, round).await {
                Ok(Ok(outcome)) => outcome.map_err(|error| Box::new(explain::error(&error))),
                Ok(Err(_)) => {
                    Err(Diagnostic::error(format!("`{name}` has stopped before its reload")).into())
                }
                Err(_) => Err(Diagnostic::error(format!("the reload of `{name}` has not ended yet"))
                    .help("`lapps status` shows whether a worker is stuck")
                    .into()),
            };
            if outcome.is_err() {
                status = StatusCode::CONFLICT;
            }
            lines.push(outcome.map_or_else(|error| error.to_string(), |()| format!("reloaded `{name}`")));
        }
        reply::lines(status, &lines)
    }

    pub(super) async fn order(&self, action: Action, service: String) -> Reply {
        if self.board.phase() != Phase::Serving {
            return self.not_serving();
        }
        let (reply, outcome) = oneshot::channel();
        if let Err(TrySendError::Full(_)) = self.orders.try_send(Order { action, service, reply }) {
            let help = "try again once they are done";
            return reply::refusal(StatusCode::SERVICE_UNAVAILABLE, "too many commands are waiting", help);
        }
        (self.wake_supervisor)();
        match outcome.await {
            Ok(Ok(done)) => reply::lines(StatusCode::OK, &[done]),
            Ok(Err(Refused::Unknown(error))) => reply::lines(StatusCode::NOT_FOUND, &[error.to_string()]),
            Ok(Err(Refused::Impossible(error))) => reply::lines(StatusCode::CONFLICT, &[error.to_string()]),
            Err(_) => self.not_serving(),
        }
    }

    fn not_serving(&self) -> Reply {
        let cause = format!("the server is {}", self.board.phase().name());
        reply::refusal(StatusCode::SERVICE_UNAVAILABLE, &cause, "it takes commands only while it serves")
    }
}
