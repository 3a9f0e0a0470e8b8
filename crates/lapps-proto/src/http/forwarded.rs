//! What proxies say of a request before it came to them: `Forwarded` (RFC 7239), and the older `X-Forwarded-*`.

use super::Headers;

/// The client, and then each proxy but the last.
///
/// A proxy that writes one of the headers passes on the other as its client wrote it. Nearly all write the older one,
/// so that wins.
pub fn hops<'a>(headers: &Headers<'a>) -> Vec<&'a [u8]> {
    let hops = Vec::from_iter(headers.list("x-forwarded-for").filter(|hop| !hop.is_empty()));
    if !hops.is_empty() {
        return hops;
    }
    let elements = headers.list("forwarded").filter(|element| !element.is_empty());
    elements.map(|element| parameter(element, "for").unwrap_or(b"unknown")).collect()
}

/// Each `Host` that the request is said to have had.
pub fn hosts(headers: &Headers) -> Vec<String> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let port = headers.list("x-forwarded-port").next().map(text);
    let mut hosts = Vec::new();
    for host in headers.list("x-forwarded-host").map(text) {
        let has_port = host.contains(':') && !host.ends_with(']');
        let with_port = port.as_ref().filter(|_| !has_port).map(|port| format!("{host}:{port}"));
        hosts.extend([host].into_iter().chain(with_port));
    }
    hosts.extend(headers.list("forwarded").filter_map(|element| parameter(element, "host")).map(text));
    hosts
}

/// No address or host has a comma, a semicolon or an escape. So quotes need no pairing, and one that a client has left
/// open cannot swallow what its proxy appends.
fn parameter<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    element.split(|&byte| byte == b';').find_map(|pair| {
        let (key, value) = pair.split_at(memchr::memchr(b'=', pair)?);
        key.trim_ascii().eq_ignore_ascii_case(name.as_bytes()).then(|| match value[1..].trim_ascii() {
            [b'"', value @ .., b'"'] | value => value,
        })
    })
}
