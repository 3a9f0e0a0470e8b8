//! RPC routes with `concurrent`.

use super::harness::*;

on_both_reactors!(
    calls_with_an_id_pass_each_other,
    past_the_limit_a_call_holds_up_the_rest,
    a_reload_a_close_and_a_stop_wait_for_the_calls,
);

const APP: &str = "local methods = {
      wait = function(conn, name) gate(name) conn.state.last = name return name end,
      last = function(conn) return conn.state.last end,
      fail = function() app.sleep(0) app.fail(409) end,
      spawn = function() return app.spawn(os.time) end,
    }
    app.rpc('/rpc', { concurrent = true, methods = methods, close = function(conn) print('closed after ' .. tostring(conn.state.last)) end })
    app.rpc('/ordered', { methods = methods })";

fn send(client: &mut Client, id: impl Into<Value>, method: &str, name: &str) {
    client.send(&cbor(&json!({"lapps": 1, "id": id.into(), "method": method, "params": [name]})));
}

fn answer(id: u64, result: Value) -> Value {
    json!({"cid": 0, "id": id, "status": 1, "result": result})
}

fn connect(server: &Server) -> Client {
    let mut client = server.connect("/rpc");
    send(&mut client, 0, "last", "");
    assert_eq!(client.receive_document(), json!({"cid": -6, "message": ["ids"]}));
    assert_eq!(client.receive_document(), answer(0, json!([])));
    client
}

fn calls_with_an_id_pass_each_other(io: Io) {
    let server = serve(io, APP);
    let mut client = connect(&server);
    send(&mut client, 1, "wait", "a");
    for (id, method, code) in [(2, "fail", 409), (3, "none", -32601), (4, "a.b", -32600)] {
        send(&mut client, id, method, "");
        let response = client.receive_document();
        assert_eq!((&response["id"], &response["error"]["code"]), (&json!(id), &json!(code)));
    }
    send(&mut client, Value::Null, "wait", "b");
    send(&mut client, 5, "last", "");
    server.wait_at_gate("b");
    server.open_gate("a");
    assert_eq!(client.receive_document(), answer(1, json!(["a"])));
    server.open_gate("b");
    assert_eq!(client.receive_document(), json!({"cid": 0, "status": 1, "result": ["b"]}));
    assert_eq!(client.receive_document(), answer(5, json!(["b"])));

    let mut ordered = server.connect("/ordered");
    send(&mut ordered, 1, "spawn", "");
    assert_eq!(ordered.receive_document(), json!({"cid": 0, "status": 1, "result": []}));
}

fn past_the_limit_a_call_holds_up_the_rest(io: Io) {
    let server = serve(io, APP);
    let mut client = connect(&server);
    (1..=300).for_each(|id| send(&mut client, id, "wait", "all"));
    wait_until("the calls to wait", || server.stdout().lines().count() == 101);
    server.evaluate("app.sleep(0.05)");
    assert_eq!(server.stdout().lines().count(), 101);
    server.open_gate("all");
    let ids = (1..=300).map(|_| client.receive_document()["id"].as_u64().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(ids), (1..=300).collect());
}

fn a_reload_a_close_and_a_stop_wait_for_the_calls(io: Io) {
    let mut server = serve(io, APP);
    let (mut client, mut leaving) = (connect(&server), connect(&server));
    send(&mut leaving, 1, "wait", "left");
    server.wait_at_gate("left");
    drop(leaving);
    server.evaluate("app.sleep(0.05)");
    server.open_gate("left");
    server.wait_for_stdout("closed after left");

    send(&mut client, 1, "wait", "old");
    server.wait_at_gate("old");
    server.reload_with(&APP.replace("concurrent = true,", ""));
    send(&mut client, 2, "last", "");
    server.open_gate("old");
    assert_eq!([(); 2].map(|()| client.receive_document()), [1, 2].map(|id| answer(id, json!(["old"]))));

    server.reload_with(&APP.replace("gate(name)", "print('sleeps') app.sleep(0.3)"));
    send(&mut client, 3, "wait", "late");
    server.wait_for_stdout("sleeps");
    server.signal(Signal::TERM);
    assert_eq!(client.receive_document(), answer(3, json!(["late"])));
    client.expect_close(1001);
}
