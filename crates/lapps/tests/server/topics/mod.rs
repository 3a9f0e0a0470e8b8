//! Topics of applications, on one node and in a cluster.

mod cluster;
mod delivery;
mod detached;
mod failures;
mod feeds;
mod history;
mod methods;
mod presence;
mod questions;
mod rejoining;
mod shards;
mod tasks;
mod traffic;
mod users;

use std::sync::LazyLock;

use crate::support::*;

fn home(io: Io) -> Installation {
    home_with(io, json!({}))
}

fn home_with(io: Io, settings: Value) -> Installation {
    Installation::empty(io).ws(settings).application(include_str!("app.lua"))
}

fn node(io: Io, broker: &str) -> Server {
    join(home(io), broker)
}

fn join(home: Installation, broker: &str) -> Server {
    let server = home.start_with(|command| command.args(["--broker", broker]));
    server.wait_for_stderr("has joined the cluster");
    server
}

fn wait_for_joins(server: &Server, count: usize) {
    wait_until("the node to join again", || server.stderr().matches("has joined").count() >= count);
}

/// The command of the docs that makes a Redis user.
pub fn documented_user() -> Vec<&'static str> {
    static PAGE: LazyLock<String> = LazyLock::new(|| page("docs/running/cluster.md"));
    let rule = PAGE.split("```").find_map(|block| block.strip_prefix("text\nACL SETUSER")).unwrap();
    ["ACL", "SETUSER"].into_iter().chain(rule.split_whitespace()).collect()
}

/// Runs a test on a server that is alone, and on one that has a broker.
fn alone_and_joined(io: Io, test: impl Fn(&Server)) {
    case("alone");
    test(&home(io).start());
    case("with a broker");
    let redis = Redis::start(&[]);
    test(&node(io, &redis.url()));
}

impl Rpc {
    #[track_caller]
    fn subscribe(&mut self, topic: &str) -> Value {
        self.call("_subscribe", json!([topic])).unwrap()
    }

    /// The data of the next messages, and the position of the last.
    #[track_caller]
    fn take(&mut self, count: usize) -> (Vec<Value>, Value) {
        let news = Vec::from_iter((0..count).map(|_| self.next()));
        (news.iter().map(|it| it["message"][0].clone()).collect(), news[count - 1]["position"].clone())
    }

    /// Publishes `{n = N}` for each of the numbers.
    #[track_caller]
    fn publish(&mut self, topic: &str, numbers: std::ops::RangeInclusive<u32>) {
        let (first, last) = numbers.into_inner();
        self.run(&format!("for n = {first}, {last} do app.publish('{topic}', {{n = n}}) end"));
    }

    #[track_caller]
    fn expect(&mut self, numbers: std::ops::RangeInclusive<u32>) -> Value {
        let expected = Vec::from_iter(numbers.map(|n| json!({"n": n})));
        let (data, position) = self.take(expected.len());
        assert_eq!(data, expected);
        position
    }

    #[track_caller]
    fn present(&mut self, topic: &str) -> Vec<String> {
        let users = self.call("_presence", json!([topic])).unwrap();
        users.as_array().unwrap().iter().map(|user| user["id"].as_str().unwrap().into()).collect()
    }
}

/// Two publishers on each server race. Every subscriber must see all their messages, in one order.
fn assert_one_order(servers: &[&Server]) {
    const EACH: usize = 300;
    let clients =
        |count| Vec::from_iter(servers.iter().flat_map(|it| (0..count).map(|_| Rpc::to(it, "ann"))));
    let (mut subscribers, publishers) = (clients(4), clients(2));
    subscribers.iter_mut().for_each(|subscriber| drop(subscriber.subscribe("plain:race")));
    let count = publishers.len();
    std::thread::scope(|scope| {
        for (who, mut publisher) in publishers.into_iter().enumerate() {
            let code = format!("for n = 1, {EACH} do app.publish('plain:race', {{{who}, n}}) end");
            scope.spawn(move || publisher.run(&code));
        }
    });
    let orders = Vec::from_iter(subscribers.iter_mut().map(|subscriber| subscriber.take(count * EACH)));
    assert!(orders.iter().all(|order| *order == orders[0]));
    for who in 0..count {
        assert!(
            orders[0]
                .0
                .iter()
                .filter(|it| it[0] == who)
                .map(|it| it[1].as_u64().unwrap())
                .eq(1..=EACH as u64)
        );
    }
}
