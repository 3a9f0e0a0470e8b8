//! The parts of a request that are lists of names and values.
//!
//! What is not UTF-8 in a form or a cookie becomes U+FFFD, or a client could fail any handler that puts it into JSON.
//! A header keeps its bytes, as a handler may need them for a signature or another character set.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::percent_decode;

use super::Headers;

/// Of a query, or of a body in `application/x-www-form-urlencoded`.
pub fn form(encoded: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    form_urlencoded::parse(encoded)
}

/// Names in lower case. Fields of one name are joined (RFC 9110, section 5.3).
pub fn headers(headers: &Headers) -> BTreeMap<String, Vec<u8>> {
    let mut joined = BTreeMap::<_, Vec<u8>>::new();
    for (name, value) in headers.iter() {
        let name = name.to_ascii_lowercase();
        let separator = if name == "cookie" { b"; " } else { b", " };
        joined.entry(name).and_modify(|all| all.extend(separator)).or_default().extend(value);
    }
    joined
}

/// Of two with one name the first stays, which a browser sends for the longer path (RFC 6265, section 5.4).
pub fn cookies<'a>(headers: &Headers<'a>) -> BTreeMap<Cow<'a, str>, Cow<'a, str>> {
    let mut cookies = BTreeMap::new();
    for pair in headers.all("cookie").flat_map(|field| field.split(|&byte| byte == b';')) {
        let Some(equals) = memchr::memchr(b'=', pair) else { continue };
        let value = match pair[equals + 1..].trim_ascii() {
            [b'"', value @ .., b'"'] | value => value,
        };
        let name = String::from_utf8_lossy(pair[..equals].trim_ascii());
        cookies.entry(name).or_insert_with(|| percent_decode(value).decode_utf8_lossy());
    }
    cookies
}

pub fn path(encoded: &str) -> Cow<'_, [u8]> {
    percent_decode(encoded.as_bytes()).into()
}
