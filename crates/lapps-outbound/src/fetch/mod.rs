//! The HTTP client.

mod gzip;
mod redirect;
mod stream;

use std::collections::BTreeMap;
use std::error::Error;
use std::iter;
use std::sync::LazyLock;
use std::time::Duration;

use lapps_doc::{Text, Value, json};
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RANGE, SET_COOKIE, TRANSFER_ENCODING,
};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Url};
use tokio::time::{Instant, timeout_at};

use self::redirect::REDIRECTS_MAX;
pub use self::stream::Stream;
use crate::gate::Gate;
use crate::{tls, values};

const BODY_BYTES_MAX: usize = 16 << 20;
const RUNNING_MAX: usize = 1024;
const IDLE_PER_HOST_MAX: usize = 64;

const TOO_MANY_HEADERS: &str = "there are too many headers";

static GATE: LazyLock<Gate> = LazyLock::new(|| Gate::new(RUNNING_MAX));

pub struct Request {
    /// It is often data, so a bad one is a failure of the call and not of the script.
    url: Result<Url, String>,
    method: Method,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
    timeout: Duration,
    body_bytes_max: usize,
    follows_redirects: bool,
}

pub(crate) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    /// The options are those of `app.fetch`.
    pub fn new(url: &[u8], options: &Value) -> Result<Self, String> {
        let mut url = parse_url(url);
        let query = options.get("query").map(encode_form).transpose()?.unwrap_or_default();
        if let Some(url) = url.as_mut().ok().filter(|_| !query.is_empty()) {
            url.set_query(Some(&url.query().map_or(query.clone(), |own| format!("{own}&{query}"))));
        }
        let mut headers = options.get("headers").map(read_headers).transpose()?.unwrap_or_default();
        let mut body = read_body(options, &mut headers)?;
        let method = match options.get("method") {
            Some(Value::String(name)) => Method::from_bytes(&name.to_ascii_uppercase()).ok(),
            _ => Some(if body.is_some() { Method::POST } else { Method::GET }),
        };
        let method = method.filter(|it| it != Method::CONNECT).ok_or("`method` is no method of HTTP")?;
        if [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
            // Some servers want a length even for nothing.
            headers.insert(CONTENT_LENGTH, body.get_or_insert_default().len().into());
        }
        let is_stream = options.get("stream") == Some(&Value::Bool(true));
        Ok(Self {
            url,
            method,
            headers,
            body,
            timeout: values::timeout(options),
            body_bytes_max: values::count(
                options,
                "max_body",
                if is_stream { usize::MAX } else { BODY_BYTES_MAX },
            ),
            follows_redirects: options.get("follow_redirects") != Some(&Value::Bool(false)),
        })
    }

    pub(crate) fn get(url: Url, timeout: Duration, body_bytes_max: usize) -> Self {
        let (method, headers) = (Method::GET, HeaderMap::new());
        Self { url: Ok(url), method, headers, body: None, timeout, body_bytes_max, follows_redirects: true }
    }

    /// Gives `status`, `headers` and `body`.
    pub async fn fetch(self) -> Result<Value, String> {
        let deadline = Instant::now() + self.timeout;
        let _turn = GATE.enter(deadline).await.map_err(|refusal| refusal.to_string())?;
        let Response { status, headers, body } = self.send_until(deadline).await?;
        values::record([
            ("status", Value::Unsigned(status.into())),
            ("headers", headers_value(&headers)?),
            ("body", Value::String(Text::new(&body))),
        ])
    }

    /// Takes no turn, so that logins need not queue behind a script's requests.
    pub(crate) async fn send(self) -> Result<Response, String> {
        let deadline = Instant::now() + self.timeout;
        self.send_until(deadline).await
    }

    async fn send_until(self, deadline: Instant) -> Result<Response, String> {
        let bytes_max = self.body_bytes_max;
        self.send_and(deadline, |response| read_response(response, bytes_max)).await
    }

    /// A reason names only the host, as the rest of a URL may be secret.
    async fn send_and<T, F: Future<Output = Result<T, String>>>(
        self,
        deadline: Instant,
        take: impl FnOnce(reqwest::Response) -> F,
    ) -> Result<T, String> {
        let url = self.url?;
        let origin = url.origin().ascii_serialization();
        let mut request = client()?.request(self.method, url).headers(self.headers);
        if let Some(body) = self.body {
            request = request.body(body);
        }
        let exchange = async {
            let response = exchange(request.build().map_err(cause)?, self.follows_redirects).await?;
            take(response).await
        };
        let outcome =
            timeout_at(deadline, exchange).await.unwrap_or_else(|_| Err(values::late(self.timeout)));
        outcome.map_err(|reason| format!("{origin}: {reason}"))
    }
}

async fn exchange(
    mut request: reqwest::Request,
    follows_redirects: bool,
) -> Result<reqwest::Response, String> {
    // A part of a gzip stream could not be read.
    let coding = if request.headers().contains_key(RANGE) { "identity" } else { "gzip" };
    let accepted = request.headers_mut().try_entry(ACCEPT_ENCODING).or(Err(TOO_MANY_HEADERS))?;
    accepted.or_insert(HeaderValue::from_static(coding));
    for _ in 0..=REDIRECTS_MAX {
        let copy = request.try_clone().expect("the body is no stream");
        let response = client()?.execute(copy).await.map_err(cause)?;
        match redirect::location(&response).filter(|_| follows_redirects) {
            Some(url) => redirect::follow(&mut request, response.status(), url)?,
            None => return Ok(response),
        }
    }
    Err(format!("over {REDIRECTS_MAX} redirects"))
}

async fn read_response(mut response: reqwest::Response, bytes_max: usize) -> Result<Response, String> {
    let too_large = || format!("the body is over {bytes_max} bytes (`max_body`)");
    let (mut headers, mut body) = (std::mem::take(response.headers_mut()), Vec::new());
    let is_packed = gzip::is_used(&headers);
    let sent_bytes_max = if is_packed { gzip::packed_bytes_max(bytes_max) } else { bytes_max };
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if body.len() + chunk.len() > sent_bytes_max {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    if is_packed {
        body = gzip::inflate(&body, bytes_max).await?;
        headers.remove(CONTENT_ENCODING);
        headers.remove(CONTENT_LENGTH);
    }
    if body.len() > bytes_max {
        return Err(too_large());
    }
    Ok(Response { status: response.status().as_u16(), headers, body })
}

pub(crate) fn parse_url(text: &[u8]) -> Result<Url, String> {
    let text = str::from_utf8(text).or(Err("the URL is not UTF-8"))?;
    let url = Url::parse(text).map_err(|error| format!("the URL is not valid: {error}"))?;
    let is_http = matches!(url.scheme(), "http" | "https");
    is_http.then_some(url).ok_or("the URL must start with http:// or https://".into())
}

fn client() -> Result<&'static Client, String> {
    static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
        Client::builder()
            .tls_backend_preconfigured((*tls::system()).clone())
            .user_agent(concat!("lapps/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .pool_max_idle_per_host(IDLE_PER_HOST_MAX)
            .build()
            .map_err(cause)
    });
    CLIENT.as_ref().map_err(String::clone)
}

/// The innermost error is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

fn read_body(options: &Value, headers: &mut HeaderMap) -> Result<Option<Vec<u8>>, String> {
    let (media_type, body) = match (options.get("body"), options.get("form")) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err("give `body` or `form`, not both".into()),
        (Some(Value::String(bytes)), None) => return Ok(Some(bytes.to_vec())),
        (None, Some(form)) => ("application/x-www-form-urlencoded", encode_form(form)?.into_bytes()),
        (Some(table), None) => {
            let mut text = Vec::new();
            json::encode(table, 0, &mut text).map_err(|error| format!("`body` cannot be JSON: {error}"))?;
            ("application/json", text)
        }
    };
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
    Ok(Some(body))
}

fn read_headers(table: &Value) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in fields(table)? {
        let bad = || format!("the header \"{}\" has a bad name or a control character", name.escape_ascii());
        let name = HeaderName::from_bytes(name).map_err(|_| bad())?;
        let value = HeaderValue::from_bytes(&value).map_err(|_| bad())?;
        // The body alone decides how it is framed.
        if name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            headers.try_append(name, value).or(Err(TOO_MANY_HEADERS))?;
        }
    }
    Ok(headers)
}

fn encode_form(table: &Value) -> Result<String, String> {
    let encode = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let pairs =
        fields(table)?.into_iter().map(|(name, value)| format!("{}={}", encode(name), encode(&value)));
    Ok(pairs.collect::<Vec<_>>().join("&"))
}

/// A list repeats its name.
fn fields(table: &Value) -> Result<Vec<(&Text, Vec<u8>)>, String> {
    let Value::Object(members) = table else {
        return Err("`headers`, `query` and `form` are tables of values by name, not lists".into());
    };
    let mut fields = Vec::new();
    for (name, member) in members.iter() {
        for item in values::items(member) {
            let unfit = || format!("\"{}\" needs a string, a number or a list of them", name.escape_ascii());
            fields.push((name, values::scalar_text(item).ok_or_else(unfit)?.into_owned()));
        }
    }
    Ok(fields)
}

fn headers_value(headers: &HeaderMap) -> Result<Value, String> {
    let mut by_name = BTreeMap::<&str, Vec<&[u8]>>::new();
    for (name, value) in headers {
        by_name.entry(name.as_str()).or_default().push(value.as_bytes());
    }
    let members = by_name.into_iter().map(|(name, lines)| {
        // The one header that cannot be joined (RFC 9110, section 5.3).
        let value = match name == SET_COOKIE {
            true => values::list(lines.into_iter().map(|line| Value::String(Text::new(line))).collect())?,
            false => Value::String(Text::new(&lines.join(&b", "[..]))),
        };
        Ok((name, value))
    });
    values::record(members.collect::<Result<Vec<_>, String>>()?)
}
