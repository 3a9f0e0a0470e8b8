//! Accounts for each request once it has its status: in the access log, and in the metrics of its route.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use lapps_doc::{Value, json};
use lapps_proto::http::Request;
use tracing::field::display;
use tracing::info;

use crate::process::meters::RouteMeter;

/// For a client that has gone before its response, as nginx has it.
pub const CLIENT_GONE: u16 = 499;

/// A request that has yet to have its status.
pub struct Access {
    began: Instant,
    /// The method and the path, for the log. A query or a header may have a secret.
    line: Option<Box<(String, String)>>,
    pub meter: Option<Arc<RouteMeter>>,
}

impl Access {
    pub fn begin(request: &Request, is_logged: bool, began: Instant) -> Self {
        let line = is_logged.then(|| Box::new((request.method.into(), request.path().into())));
        Self { began, line, meter: None }
    }

    pub fn end(self, status: u16, client: IpAddr, id: impl FnOnce() -> String) {
        let span = self.began.elapsed();
        self.meter.into_iter().for_each(|meter| meter.count(status, span));
        let Some((method, path)) = self.line.map(|it| *it) else { return };
        let (id, ms, mut fields) = (id(), span.as_micros() as f64 / 1e3, Vec::new());
        let members: [(&str, Value); 6] = [
            ("id", id.as_str().into()),
            ("ip", client.to_string().as_str().into()),
            ("method", method.as_str().into()),
            ("ms", Value::Float(ms)),
            ("path", path.as_str().into()),
            ("status", Value::Unsigned(status.into())),
        ];
        if let Ok(object) = Value::object(members.map(|(name, value)| (name.into(), value)).into()) {
            let _ = json::encode(&object, 0, &mut fields);
        }
        let (json_fields, json_message) = (display(String::from_utf8_lossy(&fields)), display("request"));
        info!(target: "access", json_fields, json_message, "{client} {method} {path} {status} {ms:.1} ms {id}");
    }
}
