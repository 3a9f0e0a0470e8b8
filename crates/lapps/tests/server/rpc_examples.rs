//! What the docs and examples say of the LAppS protocol and `nljson`.

use crate::support::*;

on_both_reactors!(the_protocol_pages_exchange_happens, the_nljson_pages_examples_hold, rpc_echo_answers);

const RPC_ECHO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/rpc-echo");

/// The protocol compares numbers by value.
fn by_value(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(by_value).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), by_value(member))).collect()
        }
        other => other.clone(),
    }
}

fn the_protocol_pages_exchange_happens(io: Io) {
    let page = "docs/installations/protocol.md";
    let home =
        Installation::empty(io).service("calculator", &blocks(page, "lua")[0], json!({"protocol": "LAppS"}));
    let server = home.start();
    let mut client = server.connect("/calculator");
    for line in blocks(page, "text")[0].lines() {
        let (arrow, text) = line.split_once(' ').unwrap();
        let document = serde_json::from_str(text).unwrap();
        match arrow {
            "→" => _ = client.send(&cbor(&document)),
            _ => assert_eq!(by_value(&client.receive_document()), by_value(&document)),
        }
    }
}

fn the_nljson_pages_examples_hold(io: Io) {
    let server = Installation::new(io).start();
    for block in blocks("docs/installations/nljson.md", "lua") {
        assert_eq!(server.probe().eval(&format!("pcall(function() {block} end)")), "true");
    }
}

fn rpc_echo_answers(io: Io) {
    let home = Installation::empty(io);
    let mut command = home.command();
    let mut bench = home.command();
    let server = home.launch(command.args(["run", RPC_ECHO, "--listen", "127.0.0.1:0"]));
    let mut client = server.connect("/echo");
    client.send(&cbor(&json!({"lapps": 1, "method": "echo", "cid": 1, "params": ["unanswered"]})));
    for params in [json!([1, {"a": "b"}, 3]), json!(["shorter"])] {
        let response = client.exchange(&json!({"lapps": 1, "method": "echo", "params": params}));
        assert_eq!(response, json!({"cid": 0, "status": 1, "result": params}));
    }
    assert_eq!(client.exchange(&json!({"lapps": 1, "method": "echo"}))["error"]["code"], -32602);
    assert_eq!(client.exchange(&json!({"lapps": 1, "method": "other"}))["error"]["code"], -32601);

    let url = format!("ws://{}/echo", server.address);
    bench.args(["bench", "rpc", &url, "--io", io.name(), "-c", "4", "-f", "8", "-d", "0.1", "-w", "0"]);
    assert_mentions(&Process::finish(&mut bench, 0).stdout(), &["128 B, rpc", "all correct"]);
}
