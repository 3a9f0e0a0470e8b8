//! `lapps reload`, `lapps profile` and `lapps service`, and the way to a running server's admin port.

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use lapps_outbound::side;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::redirect::Policy;

use crate::admin::{Action, REQUEST_TIMEOUT, SERVER};
use crate::config::{self, Overrides, Source, TOKEN_VARIABLE, Token};
use crate::diagnostic::Diagnostic;

/// For a connection, and for an answer that waits for nothing.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Remote {
    /// The server's admin port; by default that in the ws.json of this folder, or of LAPPS_HOME [env: LAPPS_ADMIN]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    admin: Option<SocketAddr>,
}

impl Remote {
    pub fn reload(&self) -> ExitCode {
        conclude(self.ask(Method::POST, "/api/reload"))
    }

    pub fn profile(&self, span: Duration) -> ExitCode {
        let stacks = self.ask(Method::POST, &format!("/api/profile?seconds={}", span.as_secs_f64()));
        if stacks.as_ref().is_ok_and(String::is_empty) {
            eprintln!("no application has been busy in that time");
        }
        conclude(stacks)
    }

    pub fn order(&self, action: Action, service: &str) -> ExitCode {
        let name = utf8_percent_encode(service, NON_ALPHANUMERIC);
        conclude(self.ask(Method::POST, &format!("/api/services/{name}/{}", action.name())))
    }

    /// Gives the body of a success, or the lines that explain a failure.
    pub(super) fn ask(&self, method: Method, path: &str) -> Result<String, String> {
        let lines = |error: Box<Diagnostic>| format!("{error}\n");
        let token = variable(TOKEN_VARIABLE).map(|text| Token::parse(&text)).transpose().map_err(lines)?;
        let address = self.address().map_err(lines)?;
        let exchange = async {
            // It needs none of the system's roots, which a small container lacks.
            let client = reqwest::Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only([]);
            let client = client.connect_timeout(PATIENCE).build()?;
            let timeout = if method == Method::GET { PATIENCE } else { REQUEST_TIMEOUT };
            let mut request = client.request(method, format!("http://{address}{path}")).timeout(timeout);
            if let Some(token) = &token {
                request = request.bearer_auth(token.expose());
            }
            let response = request.send().await?;
            let is_ours = response.headers().get("server").is_some_and(|name| name == SERVER);
            Ok::<_, reqwest::Error>((is_ours, response.status(), response.text().await?))
        };
        let cause = match side::handle().block_on(exchange) {
            Ok((true, status, body)) => return if status.is_success() { Ok(body) } else { Err(body) },
            Ok(_) => "something else answers there".into(),
            Err(error) => root_cause(&error),
        };
        let error = Diagnostic::error(format!("cannot reach an admin port at {address}: {cause}"));
        Err(lines(error.help("give the address that the server names in `admin on http://...`").into()))
    }

    fn address(&self) -> Result<SocketAddr, Box<Diagnostic>> {
        let refuse = |text: &str, help| Diagnostic::error(format!("LAPPS_ADMIN is {text:?}")).help(help);
        let in_file = |source| {
            config::load(&source, &Overrides::default()).0?.server.operating.admin.map(|it| it.address)
        };
        let address = match (self.admin, variable("LAPPS_ADMIN")) {
            (Some(address), _) => Some(address),
            (None, Some(text)) => Some(parse_address(&text).map_err(|help| refuse(&text, help))?),
            (None, None) => in_file(Source::Folder(".".into())).or_else(|| in_file(Source::Environment)),
        };
        let help = "start the server with `--admin 5084`, and give the same here or in LAPPS_ADMIN";
        let mut address = address.ok_or_else(|| Diagnostic::error("no admin port is named").help(help))?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(address)
    }
}

pub(super) fn conclude(outcome: Result<String, String>) -> ExitCode {
    match outcome {
        // A reader such as `head` may have gone.
        Ok(text) => drop(io::stdout().write_all(text.as_bytes())),
        Err(text) => {
            eprint!("{text}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// Also as the server announces it.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    config::parse_admin(text.trim().trim_start_matches("http://").trim_end_matches('/')).map(|it| it.address)
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
