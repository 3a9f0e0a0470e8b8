//! Which pages may use a route: CORS for requests, and the Origin check for upgrades.

use std::rc::Rc;

use lapps_proto::http::{Fields, Request, forwarded};

/// How long a browser may keep the answer to a preflight.
const PREFLIGHT_SECONDS: &str = "600";

pub enum Origins {
    /// Without cookies, as browsers have it.
    Any(Rc<Fields>),
    Listed {
        allowed: Vec<(String, Rc<Fields>)>,
        others: Rc<Fields>,
    },
}

impl Origins {
    pub fn parse(origins: Vec<String>) -> Result<Self, String> {
        const ALLOW: &str = "Access-Control-Allow-Origin";
        if origins.iter().any(|origin| origin == "*") {
            return Ok(Self::Any(Fields::of([(ALLOW, "*"), ("Access-Control-Expose-Headers", "*")]).into()));
        }
        let allowed = origins.iter().map(|origin| {
            let origin = as_browsers_send_it(origin).ok_or_else(|| {
                format!(r#"the origin {origin:?} must be a scheme and a host, such as "https://example.com""#)
            })?;
            let fields =
                [(ALLOW, &*origin), ("Access-Control-Allow-Credentials", "true"), ("Vary", "Origin")];
            let fields = Rc::new(Fields::of(fields));
            Ok((origin, fields))
        });
        let allowed = allowed.collect::<Result<_, String>>()?;
        Ok(Self::Listed { allowed, others: Fields::of([("Vary", "Origin")]).into() })
    }

    /// For every response to this request, errors too.
    pub fn fields(&self, request: &Request) -> Rc<Fields> {
        match self {
            Self::Any(fields) | Self::Listed { others: fields, .. } => {
                self.grant(request).unwrap_or(fields).clone()
            }
        }
    }

    /// What the answer to a preflight adds to [`Self::fields`], if the origin is allowed.
    pub fn preflight(&self, request: &Request, method: &str) -> Option<Fields> {
        self.grant(request)?;
        let asked = request.headers.all("access-control-request-headers");
        let fixed = [("Access-Control-Allow-Methods", method), ("Access-Control-Max-Age", PREFLIGHT_SECONDS)];
        let fixed = fixed.into_iter().map(|(name, value)| (name, value.as_bytes()));
        Some(Fields::of(fixed.chain(asked.map(|names| ("Access-Control-Allow-Headers", names)))))
    }

    fn grant(&self, request: &Request) -> Option<&Rc<Fields>> {
        match self {
            Self::Any(fields) => Some(fields),
            Self::Listed { allowed, .. } => {
                let origin = request.headers.single("origin")?;
                allowed
                    .iter()
                    .find(|(it, _)| it.as_bytes().eq_ignore_ascii_case(origin))
                    .map(|(_, fields)| fields)
            }
        }
    }
}

/// Browsers send cookies with an upgrade from any page, and CORS does not apply to it.
pub fn admits_upgrade(origins: Option<&Origins>, request: &Request, is_from_trusted_proxy: bool) -> bool {
    let headers = &request.headers;
    // `cws` sends an Origin without its port. No page can set the User-Agent of an upgrade.
    let is_cws = headers.single("user-agent").is_some_and(|agent| agent.starts_with(b"LAppS/"));
    if headers.all("origin").next().is_none() || is_cws {
        return true;
    }
    let text = |name| str::from_utf8(headers.single(name)?).ok();
    let is_own = || {
        let origin = as_browsers_send_it(text("origin")?)?;
        // Behind a proxy, the page's scheme need not be ours.
        let scheme = origin.split_once("://")?.0;
        let matches =
            |host: &str| as_browsers_send_it(&format!("{scheme}://{host}")).as_ref() == Some(&origin);
        // No page can set these headers either, so it does not matter which proxy has written which.
        let is_forwarded = || is_from_trusted_proxy && forwarded::hosts(headers).iter().any(|it| matches(it));
        Some(text("host").is_some_and(matches) || is_forwarded())
    };
    origins.map_or_else(|| is_own() == Some(true), |origins| origins.grant(request).is_some())
}

fn as_browsers_send_it(origin: &str) -> Option<String> {
    let origin = origin.strip_suffix('/').unwrap_or(origin).to_ascii_lowercase();
    let (scheme, authority) = origin.split_once("://")?;
    let is_plain = |text: &str, more: &[u8]| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || more.contains(&byte))
    };
    let default_port = if scheme == "https" { ":443" } else { ":80" };
    (is_plain(scheme, b"+-.") && is_plain(authority, b"-._:[]"))
        .then(|| format!("{scheme}://{}", authority.strip_suffix(default_port).unwrap_or(authority)))
}
