use crate::support::*;

on_both_reactors!(it_echoes_and_broadcasts);

fn it_echoes_and_broadcasts(io: Io) {
    let home = Installation::empty(io);
    let mut command = home.command();
    command.arg("run").arg(in_project("examples/shootout")).args(["--listen=127.0.0.1:0", "--workers=2"]);
    let server = home.launch(&mut command);
    let message = |kind, payload: &Value| json!({"type": kind, "payload": payload});
    let frame = |kind, payload: &Value| Frame::text(&message(kind, payload).to_string());
    let mut clients = [(); 4].map(|()| server.connect("/ws"));
    clients.iter_mut().for_each(|client| client.echo(&frame("echo", &json!("here"))));

    let payloads =
        [json!({"SendTime": "1", "Padding": {"a": []}}), json!(null), json!(u64::MAX), json!([{}, "é", 0.5])];
    for (sender, payload) in payloads.iter().enumerate() {
        clients[sender].send(&frame("broadcast", payload));
        for client in &mut clients {
            client.expect(&frame("broadcast", payload));
        }
        let result: Value = serde_json::from_slice(&clients[sender].receive().payload).unwrap();
        assert_eq!(result, message("broadcastResult", payload));
    }
    for (client, nonsense) in clients.iter_mut().zip(["{", "7", "null", r#"{"type": "dance"}"#]) {
        client.send(&Frame::text(nonsense)).expect_close(4400);
    }
}
