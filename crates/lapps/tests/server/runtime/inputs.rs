//! What a client sends costs memory in proportion to its route's limit, and stays counted until it is handled.

use std::io::BufRead;

use super::deflate::{COMPRESSED, OFFER, deflated, receive_inflated};
use super::*;

on_both_reactors!(
    a_call_is_decoded_only_for_a_method_and_within_a_budget,
    a_body_of_tiny_arrays_is_refused_and_an_ordinary_one_is_not,
    what_departed_clients_have_sent_stays_within_the_budget,
    a_departed_client_with_unhandled_messages_keeps_its_place,
    so_does_one_whose_handler_waits_with_a_large_input,
);

const SOURCE: &str = "
    app.rpc('/api', {compress = true, methods = {count = function(_, list) return #list end}})
    app.post('/count', function(req) return tostring(#req:json()) end)
    app.post('/small', {max_body = 2^21}, function(req) return tostring(#req:json()) end)
    app.post('/slow', function() gate('slow') end)
    handled = 0
    app.ws('/slow', {compress = true, message = function(conn, data)
      if data:find('^wait') then gate('slow') end
      handled = handled + 1
    end})";

fn list_of(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

fn a_call_is_decoded_only_for_a_method_and_within_a_budget(io: Io) {
    let mut server = serve(io, SOURCE);
    let mut client = server.dial();
    client.ask(request_with("/api", &format!("{OFFER}Sec-WebSocket-Protocol: lapps.json\r\n"))).is(101);
    let before = server.memory("VmHWM");
    let mut ask = |method: &str, count| {
        let text = format!(r#"{{"params":[{}],"lapps":1,"method":"{method}"}}"#, list_of("[]", count));
        client.send(&deflated(text.as_bytes()));
        let is_compressed = client.input().fill_buf().unwrap()[0] & COMPRESSED != 0;
        let reply = if is_compressed { receive_inflated(&mut client) } else { client.receive().payload };
        serde_json::from_slice::<Value>(&reply).unwrap()
    };
    assert_eq!(ask("unknown", 3_000_000)["error"]["code"], -32601);
    let refusal = ask("count", 3_000_000);
    assert_eq!(refusal["error"]["code"], -32700);
    assert_mentions(&refusal.to_string(), &["bytes of memory once decoded"]);
    assert!(server.memory("VmHWM") < before + 64 * MIB, "{before} to {}", server.memory("VmHWM"));
    assert_eq!(ask("count", 300_000)["result"], json!([300_000]));
    drop(client);
    server.stop();
    assert!(!server.stderr().contains("reloaded"));
}

fn a_body_of_tiny_arrays_is_refused_and_an_ordinary_one_is_not(io: Io) {
    let settings = || json!({"handler_timeout": 60});
    for server in
        [home(io, settings(), SOURCE).start(), start_capped(home(io, settings(), SOURCE), 512 * MIB)]
    {
        server.dial().ask(post("/count", list_of("[0]", 4_000_000))).is(413);
        assert!(server.memory("VmHWM") < 150 * MIB, "{}", server.memory("VmHWM"));
        let record = r#"{"id":1234567,"name":"Ann Example","tags":["a","b"],"seen":1700000000.5}"#;
        server.dial().ask(post("/count", list_of(record, 200_000))).says("200000");
        server.dial().ask(post("/small", list_of("[3,5]", 340_000))).says("340000");
        server.dial().ask(post("/count", list_of("1.5", 4_000_000))).says("4000000");
    }
}

/// Sends one message that waits, and these behind it. Then it leaves.
fn come_and_go(server: &Server, frames: &[Frame]) -> u16 {
    let mut client = server.dial();
    let status = client.write(request_with("/slow", OFFER)).response().status;
    if status == 101 {
        // The server may have dropped it already.
        let all = [Frame::text("wait")].iter().chain(frames).flat_map(Frame::wire).collect::<Vec<_>>();
        let _ = client.try_write(&all).and_then(|()| client.stream().tcp.shutdown(std::net::Shutdown::Write));
    }
    status
}

fn what_departed_clients_have_sent_stays_within_the_budget(io: Io) {
    let server = home(io, json!({"buffer_budget": 16 * MIB}), SOURCE).start();
    let before = server.memory("VmHWM");
    let mut frames = vec![Frame::text("small"); 30];
    frames.push(deflated(&vec![b'x'; 1000 * KIB]));
    (0..300).for_each(|_| assert_eq!(come_and_go(&server, &frames), 101));
    server.wait_for_stderr("had sent before it left");
    server.open_gate("slow");
    assert!(server.memory("VmHWM") < before + 100 * MIB, "{before} to {}", server.memory("VmHWM"));
}

fn a_departed_client_with_unhandled_messages_keeps_its_place(io: Io) {
    let server = home(io, json!({"workers": {"max_connections": 10}}), SOURCE).start();
    let mut observer = server.dial();
    observer.ask(post("/eval", "return handled")).says("0");
    // One that is just leaving counts twice for a moment.
    let is_admitted = || come_and_go(&server, &[Frame::text("small")]) == 101;
    (0..9).for_each(|_| wait_until("a place", is_admitted));
    (0..20).for_each(|_| assert!(!is_admitted()));
    observer.ask(get("/gates/slow")).says("open");
    wait_until("each message to be handled", || observer.ask(post("/eval", "return handled")).text() == "18");
    wait_until("a free place", || come_and_go(&server, &[]) == 101);
}

fn so_does_one_whose_handler_waits_with_a_large_input(io: Io) {
    let server = home(io, json!({"workers": {"max_connections": 3}}), SOURCE).start();
    let (mut observer, large) = (server.dial(), "wait".repeat(20_000));
    observer.ask(post("/eval", "return handled")).says("0");
    let open = server.descriptors();
    let (mut socket, mut visitor) = (server.connect("/slow"), server.dial());
    socket.send(&Frame::text(&large));
    visitor.write(post("/slow", &large));
    wait_until("both handlers", || server.stdout().matches("at slow.").count() == 2);
    [socket, visitor].into_iter().for_each(Client::reset);
    wait_until("both to leave", || server.descriptors() == open);
    server.visit("/missing").is(503);
    observer.ask(get("/gates/slow")).says("open");
    wait_until("two free places", || {
        [server.dial(), server.dial()].iter_mut().all(|it| it.ask(get("/missing")).status == 404)
    });
}
