//! Requests with a `Content-Encoding`.

use std::io::Read;
use std::net::Shutdown;

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};

use super::harness::*;

on_both_reactors!(
    a_handler_gets_the_body_inflated,
    large_bodies_are_inflated_whole,
    what_cannot_be_inflated_is_refused,
    auth_comes_before_inflating,
);

const SOURCE: &str = "
    app.post('/echo', function(req) return req.body end)
    app.post('/raw', {inflate = false}, function(req) return req.headers['content-encoding'] .. #req.body end)
    app.post('/small', {max_body = 1000}, function(req) return req.body end)
    app.post('/json', function(req) return {req:json(), req.headers} end)
    app.post('/hook', {auth = function(req) return req.query.read and {id = req.body} end}, function(req) return req.user.id end)";

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    all_of(GzEncoder::new(bytes.as_ref(), Compression::fast()))
}

fn all_of(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn coded(target: &str, coding: &str, body: &[u8]) -> Vec<u8> {
    let fields = format!("Content-Encoding: {coding}\r\nContent-Length: {}\r\n", body.len());
    [head(&format!("POST {target}"), &fields).as_bytes(), body].concat()
}

fn a_handler_gets_the_body_inflated(io: Io) {
    let server = serve(io, SOURCE);
    let mut client = server.dial();
    for (coding, body) in [
        ("gzip", gzip("[1,2]")),
        ("identity, X-Gzip", gzip("[1,2]")),
        ("gzip", [gzip("[1,"), gzip("2]")].concat()),
        ("deflate", all_of(ZlibEncoder::new(&b"[1,2]"[..], Compression::best()))),
    ] {
        case(coding);
        assert_eq!(client.ask(coded("/json", coding, &body)).json(), json!([[1, 2], {"host": "localhost"}]));
    }
    ["gzip", "snappy"]
        .into_iter()
        .for_each(|it| _ = client.ask(coded("/raw", it, b"abc")).says(&format!("{it}3")));
    client.ask(coded("/echo", "identity", b"plain")).says("plain");
    client.ask(coded("/echo", "br", b"")).says("");
    client.ask(coded("/nowhere", "br", b"body")).is(404);
    client.ask(coded("/small", "gzip", &gzip([b'a'; 1000]))).says(&"a".repeat(1000));
}

fn large_bodies_are_inflated_whole(io: Io) {
    let body = [noise(MIB), vec![0; 3 * MIB], noise(100)].concat();
    let (plain, wire) = (post("/echo", "next"), gzip(&body));
    let mut chunked =
        head("POST /echo", "Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n").into_bytes();
    for chunk in wire.chunks(70_001).chain([&[][..]]) {
        chunked.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    for transport in TRANSPORTS {
        let server = serve_over(io, transport, SOURCE);
        let mut client = server.dial();
        for request in [coded("/echo", "gzip", &wire), chunked.clone()] {
            assert!(client.ask([request, plain.clone()].concat()).is(200).body == body);
            client.reply().says("next");
        }
        // The end of the input comes long before the end of the work.
        client.write(coded("/echo", "gzip", &gzip(vec![0; 3 * MIB])));
        client.stream().tcp.shutdown(Shutdown::Write).unwrap();
        assert!(client.reply().is(200).body == vec![0; 3 * MIB]);
    }
}

fn what_cannot_be_inflated_is_refused(io: Io) {
    let server = serve(io, SOURCE);
    let hello = gzip("hello");
    for (target, coding, body, status) in [
        ("/small", "gzip", gzip([0; 1001]), 413),
        ("/echo", "gzip", gzip(vec![0; MIB]).repeat(1000), 413),
        ("/echo", "gzip", b"hello".to_vec(), 400),
        ("/echo", "gzip", hello[..hello.len() - 1].to_vec(), 400),
        ("/echo", "deflate", hello.clone(), 400),
        ("/echo", "br", hello.clone(), 415),
        ("/echo", "gzip, gzip", gzip(&hello), 415),
    ] {
        case((target, coding, body.len()));
        let mut client = server.dial();
        let reply = client.ask(coded(target, coding, &body));
        reply.is(status).has("Connection", "close");
        assert_eq!(reply.header("Accept-Encoding"), (status == 415).then_some("gzip, deflate"));
        client.expect_end();
    }
}

fn auth_comes_before_inflating(io: Io) {
    let server = serve(io, SOURCE);
    server.dial().ask(coded("/hook", "gzip", b"never looked at")).is(401);
    server.dial().ask(coded("/hook?read", "gzip", b"looked at")).is(400);
    server.dial().ask(coded("/hook?read", "gzip", &gzip("signed"))).says("signed");
}
