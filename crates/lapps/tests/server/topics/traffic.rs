//! Numbered messages from one node to clients of another, who resume as a real client would.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::*;

pub struct Traffic {
    /// For each topic, the last number that its subscriber has.
    received: Vec<AtomicU64>,
    is_over: AtomicBool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub refusals: usize,
    pub closes: usize,
    /// Of which the subscriber was told.
    pub gaps: usize,
}

impl Traffic {
    /// Waits until the subscriber of each of these topics has ten more.
    pub fn flows(&self, places: impl IntoIterator<Item = usize>) {
        for count in places.into_iter().map(|place| &self.received[place]) {
            let before = count.load(SeqCst);
            wait_until("more messages", || count.load(SeqCst) > before + 10);
        }
    }
}

/// Ends the traffic even if the disturbance has panicked.
impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

struct End<'a>(&'a Traffic);

/// Each message that was acknowledged must arrive, once and in order, unless the subscriber is told of a gap.
pub fn under_traffic(nodes: &[Server; 2], topics: &[String], disturb: impl FnOnce(&Traffic)) -> Vec<Tally> {
    let traffic = &Traffic { received: topics.iter().map(|_| 0.into()).collect(), is_over: false.into() };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(topics.iter().zip(&traffic.received).map(|(topic, received)| {
            let mut client = Rpc::to(&nodes[1], "ann");
            let start = client.subscribe(topic)["position"].clone();
            let subscriber = scope.spawn(move || listen(&nodes[1], (client, start), topic, received));
            (scope.spawn(|| publish(&nodes[0], topic, &traffic.is_over)), subscriber)
        }));
        let end = End(traffic);
        traffic.flows(0..topics.len());
        disturb(traffic);
        traffic.flows(0..topics.len());
        drop(end);
        Vec::from_iter(threads.into_iter().map(|(publisher, subscriber)| {
            let ((acknowledged, refusals), (runs, closes)) =
                (publisher.join().unwrap(), subscriber.join().unwrap());
            assert!(runs.concat().is_sorted_by(|a, b| a < b), "{runs:?}");
            for run in runs.iter().filter(|run| !run.is_empty()) {
                let mut due = acknowledged.iter().filter(|&n| (run[0]..run[run.len() - 1]).contains(n));
                assert_eq!(due.find(|n| run.binary_search(n).is_err()), None, "a silent gap");
            }
            assert_eq!(runs[0].first(), Some(&1));
            Tally { refusals, closes, gaps: runs.len() - 1 }
        }))
    })
}

fn publish(node: &Server, topic: &str, is_over: &AtomicBool) -> (Vec<u64>, usize) {
    let (mut client, mut acknowledged, mut refusals) = (Rpc::to(node, "feed"), Vec::new(), 0);
    for n in 1.. {
        let is_last = is_over.load(SeqCst);
        let code =
            format!("app.sleep(0.005) return (pcall(app.publish, '{topic}', {{n = {n}, last = {is_last}}}))");
        if client.run(&code) == true {
            acknowledged.push(n)
        } else {
            refusals += 1
        }
        if is_last {
            break;
        }
    }
    (acknowledged, refusals)
}

/// Gives the numbers, cut at each gap that it was told of, and how often it was closed.
fn listen(node: &Server, start: (Rpc, Value), topic: &str, received: &AtomicU64) -> (Vec<Vec<u64>>, usize) {
    let ((mut client, mut position), mut runs, mut closes) = (start, vec![Vec::new()], 0);
    loop {
        let Some(news) = client.next_unless_closed() else {
            closes += 1;
            (client, position) = resume(node, topic, position, &mut runs);
            continue;
        };
        let number = news["message"][0]["n"].as_u64().unwrap();
        runs.last_mut().unwrap().push(number);
        received.store(number, SeqCst);
        position = news["position"].clone();
        if news["message"][0]["last"] == true {
            return (runs, closes);
        }
    }
}

fn resume(node: &Server, topic: &str, position: Value, runs: &mut Vec<Vec<u64>>) -> (Rpc, Value) {
    let (mut params, mut resumed) = (json!([topic, {"since": position}]), None);
    wait_until("the topic to be back", || {
        let mut client = Rpc::to(node, "ann");
        match client.try_call("_subscribe", params.clone()) {
            Some(Ok(answer)) if params[1].is_null() => resumed = Some((client, answer["position"].clone())),
            Some(Ok(_)) => resumed = Some((client, position.clone())),
            Some(Err(410)) => {
                runs.push(Vec::new());
                params = json!([topic]);
            }
            outcome => assert!(matches!(outcome, None | Some(Err(503))), "{outcome:?}"),
        }
        resumed.is_some()
    });
    resumed.unwrap()
}
