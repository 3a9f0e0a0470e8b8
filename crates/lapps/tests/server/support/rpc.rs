//! A client of an application whose route `/rpc` has a method `run`, which runs Lua.

use super::*;

/// A client of the RPC route, which sets notifications aside while it waits for a response.
pub struct Rpc {
    pub client: Client,
    pub news: std::collections::VecDeque<Value>,
}

impl Rpc {
    pub fn to(server: &Server, token: &str) -> Self {
        Self { client: server.connect(&format!("/rpc?access_token={token}")), news: Default::default() }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, i64> {
        self.try_call(method, params).expect("an answer, and no close")
    }

    /// `None` if the server closes with 1013 first.
    #[track_caller]
    pub fn try_call(&mut self, method: &str, params: Value) -> Option<Result<Value, i64>> {
        self.client.send(&cbor(&json!({"lapps": 1, "method": method, "params": params})));
        loop {
            match self.receive_unless_closed()? {
                news if news["cid"] != 0 => self.news.push_back(news),
                response if response["status"] == 1 => return Some(Ok(response["result"][0].clone())),
                response => return Some(Err(response["error"]["code"].as_i64().unwrap())),
            }
        }
    }

    #[track_caller]
    pub fn next_unless_closed(&mut self) -> Option<Value> {
        self.news.pop_front().or_else(|| self.receive_unless_closed())
    }

    #[track_caller]
    pub fn receive_unless_closed(&mut self) -> Option<Value> {
        let frame = self.client.receive();
        (frame != Frame::close(1013, "messages were missed"))
            .then(|| ciborium::from_reader(&frame.payload[..]).unwrap())
    }

    #[track_caller]
    pub fn run(&mut self, code: &str) -> Value {
        self.call("run", json!([code])).expect(code)
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        self.news.pop_front().unwrap_or_else(|| self.client.receive_document())
    }

    #[track_caller]
    pub fn expect_silence(&mut self) {
        self.run("");
        assert_eq!(self.news.pop_front(), None);
    }
}
