//! Rooms, on one worker, on four, and on three nodes.

mod backups;
mod failures;
mod folders;
mod formats;
mod guarantees;
mod life;
mod limits;
mod members;
mod stores;

use std::fs;

use crate::support::*;

const APP: &str = include_str!("app.lua");

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    OneWorker,
    FourWorkers,
    ThreeNodes,
}

struct Site {
    nodes: Vec<Server>,
    broker: Option<Redis>,
    io: Io,
}

fn home(io: Io, settings: Value) -> Installation {
    Installation::empty(io).ws(settings).application(APP)
}

fn node(home: Installation, number: usize, broker: &str) -> Server {
    let server =
        home.start_with(|it| it.args(["--broker", broker, "--workers=2"]).env("NODE", number.to_string()));
    server.wait_for_stderr("has joined the cluster");
    server
}

/// Runs `lapps data` with these words, and gives what it says.
#[track_caller]
fn data(home: &Installation, words: &str, code: i32) -> String {
    Process::finish(home.command().arg("data").args(words.split_whitespace()), code).stderr()
}

fn in_each_shape(io: Io, test: impl Fn(Site)) {
    for shape in [Shape::OneWorker, Shape::FourWorkers, Shape::ThreeNodes] {
        case(shape);
        test(Site::start(io, shape));
    }
}

fn alone_and_joined(io: Io, test: impl Fn(Site)) {
    for shape in [Shape::FourWorkers, Shape::ThreeNodes] {
        case(shape);
        test(Site::start(io, shape));
    }
}

impl Site {
    fn start(io: Io, shape: Shape) -> Self {
        Self::start_with(io, shape, json!({}))
    }

    fn start_with(io: Io, shape: Shape, settings: Value) -> Self {
        if shape == Shape::ThreeNodes {
            let broker = Redis::start(&["--appendonly", "yes"]);
            return Self { nodes: Self::cluster(io, &broker.url(), settings), broker: Some(broker), io };
        }
        let workers = if shape == Shape::OneWorker { "--workers=1" } else { "--workers=4" };
        Self { nodes: vec![home(io, settings).start_with(|it| it.arg(workers))], broker: None, io }
    }

    /// Returns once each node has heard that the others take rooms.
    fn cluster(io: Io, broker: &str, settings: Value) -> Vec<Server> {
        let nodes = Vec::from_iter((0..3).map(|number| node(home(io, settings.clone()), number, broker)));
        for server in &nodes {
            let (mut client, mut owners, mut count) =
                (Rpc::to(server, "ann"), std::collections::BTreeSet::new(), 0);
            wait_until("rooms to spread over the nodes", || {
                count += 1;
                owners.insert(client.node_of("plain", &format!("{}-{count}", server.pid())));
                owners.len() == nodes.len()
            });
        }
        nodes
    }

    /// Clients of different numbers are on different workers or nodes, as far as there are any.
    fn client(&self, number: usize, user: &str) -> Rpc {
        Rpc::to(&self.nodes[number % self.nodes.len()], user)
    }

    fn stdout(&self) -> String {
        self.nodes.iter().map(|node| node.stdout()).collect()
    }

    fn stderr(&self) -> String {
        self.nodes.iter().map(|node| node.stderr()).collect()
    }

    /// The log has a thread of its own, so an answer can come before its line.
    #[track_caller]
    fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.stderr().contains(text));
    }

    #[track_caller]
    fn wait_for(&self, line: &str) {
        wait_until(line, || self.stdout().lines().any(|it| it == line));
    }

    fn reload(&mut self) {
        self.reload_with(|code| code);
    }

    fn reload_with(&mut self, edit: impl Fn(String) -> String) {
        for node in &mut self.nodes {
            let (file, count) = (node.home.path("site/app.lua"), node.stderr().matches("reloaded `").count());
            fs::write(&file, edit(fs::read_to_string(&file).unwrap())).unwrap();
            node.signal(Signal::HUP);
            wait_until("the reload", || node.stderr().matches("reloaded `").count() > count);
        }
    }

    /// Ends every process with the signal, and starts it again on the same data.
    fn restart(&mut self, signal: Signal) {
        self.nodes.iter_mut().for_each(|node| node.signal(signal));
        for (number, mut old) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            old.wait(PATIENCE);
            self.nodes.push(match &self.broker {
                Some(broker) => node(home(self.io, json!({})), number, &broker.url()),
                None => old.home.start_with(|it| it.arg("--workers=3")),
            });
        }
    }
}

impl Rpc {
    /// Runs Lua in a room, as one of its `calls`.
    #[track_caller]
    fn try_in(&mut self, kind: &str, id: &str, code: &str) -> Result<Value, i64> {
        self.call("call", json!([kind, id, {}, "run", code]))
    }

    #[track_caller]
    fn run_in(&mut self, kind: &str, id: &str, code: &str) -> Value {
        self.try_in(kind, id, code).expect(code)
    }

    /// The message of what the code raises in a room.
    #[track_caller]
    fn error_in(&mut self, kind: &str, id: &str, code: &str) -> String {
        let text =
            self.run_in(kind, id, &format!("return tostring((select(2, pcall(function() {code} end))))"));
        text.as_str().unwrap().into()
    }

    /// The message of what the code raises outside any room.
    #[track_caller]
    fn error_of(&mut self, code: &str) -> String {
        self.call("try", json!([code])).unwrap().as_str().unwrap().into()
    }

    #[track_caller]
    fn add(&mut self, kind: &str, id: &str, token: &str) -> Result<u64, i64> {
        self.call("call", json!([kind, id, {}, "add", token])).map(|count| count.as_u64().unwrap())
    }

    /// The tokens of all that `add` has applied, in order.
    #[track_caller]
    fn history(&mut self, kind: &str, id: &str) -> Vec<String> {
        let code = "local all, page = app.array(), nil
            repeat
              page = room.store:list('', { after = page and page[#page].key })
              for _, it in ipairs(page) do all[#all + 1] = it.value end
            until #page == 0
            assert(#all == (room.state.count or 0))
            return all";
        serde_json::from_value(self.run_in(kind, id, code)).unwrap()
    }

    #[track_caller]
    fn node_of(&mut self, kind: &str, id: &str) -> usize {
        self.run_in(kind, id, "return tonumber(WORKER:match('^%d+'))").as_u64().unwrap() as usize
    }

    /// The id of a room that lives on this node.
    #[track_caller]
    fn room_on(&mut self, kind: &str, node: usize) -> String {
        (0..1000).map(|number| format!("on-{number}")).find(|id| self.node_of(kind, id) == node).unwrap()
    }

    #[track_caller]
    fn join(&mut self, kind: &str, id: &str) -> Value {
        self.call("_join", json!([kind, id])).unwrap()
    }

    /// Runs Lua in a room, as one of its `methods`.
    #[track_caller]
    fn act(&mut self, kind: &str, id: &str, code: &str) -> Result<Value, i64> {
        self.call("_call", json!([kind, id, "run", [code]]))
    }

    #[track_caller]
    fn next_data(&mut self) -> Value {
        self.next()["message"][0].clone()
    }
}
