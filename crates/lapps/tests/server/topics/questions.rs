//! `conn:call`.

use super::*;

on_both_reactors!(
    an_answer_passes_the_calls_in_front_of_it,
    a_call_fails_in_words,
    a_stop_waits_for_an_answer
);

impl Rpc {
    fn begin(&mut self, code: &str) {
        self.client.send(&cbor(&json!({"lapps": 1, "method": "run", "params": [code]})));
    }

    fn answer(&mut self, question: &Value, value: Value) {
        self.client
            .send(&cbor(&json!({"lapps": 1, "method": "_answer", "cid": question["id"], "params": [value]})));
    }

    fn result(&mut self) -> Value {
        self.client.receive_document()["result"][0].clone()
    }
}

fn an_answer_passes_the_calls_in_front_of_it(io: Io) {
    let server = home(io).start();
    let mut ann = Rpc::to(&server, "ann");
    // More than a backlog usually holds, some of them before the question is asked.
    ann.begin("app.sleep(0.05) return conn:call('add', {2, 3})");
    (0..500).for_each(|n| ann.begin(&format!("return {n}")));
    let question = ann.next();
    assert_eq!(question, json!({"cid": -4, "id": question["id"], "method": "add", "params": [2, 3]}));
    (500..1000).for_each(|n| ann.begin(&format!("return {n}")));
    ann.answer(&question, json!({"sum": 5}));
    assert_eq!(ann.result(), json!({"sum": 5}));
    (0..1000).for_each(|n| assert_eq!(ann.result(), n));

    ann.run("for n = 1, 2 do app.spawn(function() conn:notify(n, conn:call('which')) end) end");
    let questions = [ann.next(), ann.next()];
    for (cid, value) in [(2, json!(false)), (1, json!("first"))] {
        ann.answer(&questions[cid - 1], value.clone());
        assert_eq!(ann.next(), json!({"cid": cid, "message": [value]}));
    }
}

fn a_call_fails_in_words(io: Io) {
    let server = home_with(io, json!({"workers": {"workers": 1}})).start();
    let (mut ann, mut eve) = (Rpc::to(&server, "ann"), Rpc::to(&server, "eve"));
    ann.begin("return select(2, conn:call('a'))");
    let question = ann.next();
    eve.answer(&question, json!("forged"));
    eve.expect_silence();
    let error = json!({"code": 409, "message": "no"});
    ann.client.send(&cbor(&json!({"lapps": 1, "method": "_answer", "cid": question["id"], "error": error})));
    assert_eq!(ann.result(), "no");

    assert_eq!(ann.run("return select(2, conn:call('a', {}, {timeout = 0.01}))"), "timeout");
    let late = ann.next();
    ann.answer(&late, json!(1));
    ann.expect_silence();

    ann.run("for _ = 1, 1001 do app.spawn(function() print(select(2, conn:call('a'))) end) end");
    server.wait_for_stdout("1000 calls to this client are unanswered");
    drop(ann);
    wait_until("all to fail", || server.stdout().matches("closed").count() == 1000);
    let mut raw = server.connect("/raw");
    raw.send(&Frame::text("conn:send(select(2, pcall(conn.call, conn, 'a')))"));
    assert_mentions(&String::from_utf8(raw.receive().payload).unwrap(), &["app.rpc"]);
}

fn a_stop_waits_for_an_answer(io: Io) {
    // On one worker, the close of one client shows that the stop has reached the other too.
    let mut server = home(io).start_with(|it| it.arg("--workers=1"));
    let (mut ann, mut idle) = (Rpc::to(&server, "ann"), Rpc::to(&server, "idle"));
    ann.begin("return conn:call('a')");
    let question = ann.next();
    server.signal(Signal::TERM);
    idle.client.expect_close(1001);
    ann.begin("return 'too late'");
    ann.answer(&question, json!("in time"));
    assert_eq!(ann.result(), "in time");
    ann.client.expect_close(1001);
}
