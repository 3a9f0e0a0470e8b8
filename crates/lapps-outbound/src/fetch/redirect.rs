//! Follows redirects. The library's own way starts from the first request's headers at each step, so it gives back the
//! credentials that an earlier step has dropped.

use percent_encoding::{CONTROLS, percent_encode};
use reqwest::header::{self, HeaderMap};
use reqwest::{Method, Request, Response, StatusCode, Url};

pub const REDIRECTS_MAX: usize = 10;

/// These are meant for one origin.
const OF_THE_ORIGIN: [&str; 6] =
    ["authorization", "cookie", "cookie2", "host", "proxy-authorization", "www-authenticate"];

const OF_THE_BODY: [&str; 5] =
    ["content-encoding", "content-language", "content-length", "content-location", "content-type"];

/// `None` if the response is to be taken as it is.
pub fn location(response: &Response) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(header::LOCATION).filter(|_| is_redirect)?;
    response.url().join(&percent_encode(location.as_bytes(), CONTROLS).to_string()).ok()
}

/// Makes the next request out of the last (RFC 9110, section 15.4).
pub fn follow(request: &mut Request, status: StatusCode, url: Url) -> Result<(), &'static str> {
    match (request.url().scheme(), url.scheme()) {
        ("https", "http") => return Err("a redirect leads from https to http"),
        (_, "http" | "https") => {}
        _ => return Err("a redirect leads to a URL that is neither http nor https"),
    }
    if url.origin() != request.url().origin() {
        remove(request.headers_mut(), &OF_THE_ORIGIN);
    }
    let drops_body = match status.as_u16() {
        301 | 302 => request.method() == Method::POST,
        other => other == 303,
    };
    if drops_body {
        remove(request.headers_mut(), &OF_THE_BODY);
        *request.body_mut() = None;
        if request.method() != Method::HEAD {
            *request.method_mut() = Method::GET;
        }
    }
    *request.url_mut() = url;
    Ok(())
}

fn remove(headers: &mut HeaderMap, names: &[&str]) {
    names.iter().for_each(|name| _ = headers.remove(*name));
}
