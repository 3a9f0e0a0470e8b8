//! What answers at each path of the admin port.

use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::access::Denial;
use super::control::profile;
use super::reply::{self, Reply};
use super::{Action, Admin};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, type and text.
const DASHBOARD: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("dashboard/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("dashboard/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("dashboard/style.css")),
    ("/main.js", SCRIPT, include_str!("dashboard/main.js")),
    ("/chart.js", SCRIPT, include_str!("dashboard/chart.js")),
    ("/figures.js", SCRIPT, include_str!("dashboard/figures.js")),
    ("/tables.js", SCRIPT, include_str!("dashboard/tables.js")),
    ("/show.js", SCRIPT, include_str!("dashboard/show.js")),
];

enum Route {
    Health,
    Readiness,
    Metrics,
    Status,
    File(&'static str, &'static str),
    Reload,
    Profile,
    Order(Action, String),
}

impl Route {
    fn find(path: &str) -> Option<Self> {
        if let Some((name, action)) =
            path.strip_prefix("/api/services/").and_then(|rest| rest.split_once('/'))
        {
            let action = Action::ALL.into_iter().find(|it| it.name() == action)?;
            return Some(Self::Order(action, percent_decode_str(name).decode_utf8_lossy().into()));
        }
        match path {
            "/healthz" => Some(Self::Health),
            "/readyz" => Some(Self::Readiness),
            "/metrics" => Some(Self::Metrics),
            "/api/status" => Some(Self::Status),
            "/api/profile" => Some(Self::Profile),
            "/api/reload" => Some(Self::Reload),
            _ => DASHBOARD.iter().find(|file| file.0 == path).map(|&(_, kind, text)| Self::File(kind, text)),
        }
    }
}

impl Admin {
    pub(super) async fn answer(&self, request: Parts) -> Reply {
        let route = Route::find(request.uri.path());
        let is_public = matches!(route, Some(Route::Health | Route::Readiness | Route::Metrics));
        if let Err(denial) = self.access.check(&request.headers, is_public) {
            return deny(denial);
        }
        let Some(route) = route else {
            let help = "there are /, /healthz, /readyz and /metrics";
            return reply::refusal(StatusCode::NOT_FOUND, "the admin port has nothing at this path", help);
        };
        let (is_allowed, methods) = match route {
            Route::Reload | Route::Profile | Route::Order(..) => (request.method == Method::POST, "POST"),
            // HAProxy's probes use OPTIONS, unless they are told otherwise.
            Route::Health | Route::Readiness => {
                (matches!(request.method, Method::GET | Method::HEAD | Method::OPTIONS), "GET, HEAD, OPTIONS")
            }
            _ => (matches!(request.method, Method::GET | Method::HEAD), "GET, HEAD"),
        };
        if !is_allowed {
            let help = format!("it takes {methods}");
            let mut reply =
                reply::refusal(StatusCode::METHOD_NOT_ALLOWED, "this path has other methods", &help);
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static(methods));
            return reply;
        }
        match route {
            Route::Health => reply::verdict(&self.ailments(&self.process.meters.read())),
            Route::Readiness => reply::verdict(&self.obstacles(&self.process.meters.read())),
            Route::Metrics => self.metrics(),
            Route::Status => reply::content("application/json", self.status().to_string()),
            Route::File(content_type, text) => reply::content(content_type, text),
            Route::Reload => self.reload().await,
            Route::Profile => profile(request.uri.query()).await,
            Route::Order(action, service) => self.order(action, service).await,
        }
    }
}

fn deny(denial: Denial) -> Reply {
    let (status, cause, help) = denial.explain();
    let mut reply = reply::refusal(status, cause, help);
    if denial == Denial::WrongToken {
        // A browser then asks for it.
        reply.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="lapps""#));
    }
    reply
}
