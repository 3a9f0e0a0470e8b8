//! Runs the real gateways, owners, links and SQLite store of three nodes on a simulated broker and clock. A model
//! stands in for Lua.
//!
//! One seed decides who runs when, which packets are lost, when the store answers, and when nodes reload, stop, die or
//! stall, the disk is full, or the broker is away. `SEEDS=7..8` replays one, and a wider range searches further.

mod broker;
mod code;
mod history;
mod process;

use std::env;
use std::time::Duration;

use self::broker::Broker;
use self::history::History;
use self::process::Process;
use crate::key::RoomKey;

const STEPS: usize = 30_000;
const NODES: usize = 3;
const ROOMS: [&str; 5] = ["strict/a", "strict/b", "strict/c", "plain/a", "plain/b"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Weather {
    /// Only reloads and stops. No call may fail, and no member may be told of a gap.
    Orderly,
    Stormy,
}

#[test]
fn calls_are_applied_once_and_in_one_order_and_no_gap_is_silent() {
    let seeds = env::var("SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(|seed| drop(simulate(seed)));
}

#[test]
fn a_call_that_comes_again_after_a_lost_link_is_applied_once() {
    simulate(872);
}

#[test]
fn a_seed_replays_its_run() {
    let history = simulate(1001);
    assert!(history.fault_count() > 0);
    assert_eq!(history, simulate(1001));
}

fn simulate(seed: u64) -> History {
    let weather = if seed.is_multiple_of(3) { Weather::Orderly } else { Weather::Stormy };
    println!("seed {seed}: {weather:?}");
    let (broker, mut random) =
        (Broker::new(seed, weather == Weather::Stormy), fastrand::Rng::with_seed(seed));
    let processes = (0..NODES).map(|_| Process::start(&broker, &mut random)).collect();
    let mut simulation = Simulation { broker, random, processes, history: History::default(), weather };
    simulation.rest();
    (0..STEPS).for_each(|_| simulation.step());
    simulation.broker.world().mend();
    simulation.processes.iter_mut().for_each(|process| process.stalled_until = None);
    (0..8).for_each(|_| simulation.rest());
    let logs = ROOMS.map(|room| (RoomKey::new(room), simulation.read_log(room)));
    simulation.rest();
    let members = simulation.processes.iter().flat_map(Process::members);
    simulation.history.check(&logs, members, weather == Weather::Orderly);
    simulation.history
}

struct Simulation {
    broker: Broker,
    random: fastrand::Rng,
    processes: Vec<Process>,
    history: History,
    weather: Weather,
}

impl Simulation {
    fn step(&mut self) {
        let (place, now) = (self.random.usize(..NODES), self.broker.now());
        let others_serve = self.processes.iter().all(|process| !process.is_stopping);
        let (random, history, process) = (&mut self.random, &mut self.history, &mut self.processes[place]);
        let (is_stormy, span) = (self.weather == Weather::Stormy, Duration::from_millis(random.u64(..9000)));
        match random.u32(..10_000) {
            0..2 if is_stormy => *process = process.kill(&self.broker, history, random),
            2..4 if is_stormy => process.stalled_until = Some(now + span),
            4..5 if is_stormy => self.broker.world().away_until = now + span,
            5..7 if is_stormy => self.broker.world().full_until = now + span / 4,
            7..10 if is_stormy => self.broker.world().cut_connection(process.id),
            10..16 if others_serve => process.stop(now),
            16..36 => process.reload(now),
            36..40 => self.rest(),
            40..700 => process.act(ROOMS[random.usize(..ROOMS.len())], is_stormy, history, random, now),
            700..1700 => self.pass(span / 1000),
            1700..5500 => _ = self.carry_any(),
            _ => self.run(place),
        }
    }

    fn run(&mut self, place: usize) {
        let process = &mut self.processes[place];
        if process.run_any(&mut self.history, &mut self.random, self.broker.now()) {
            self.broker.world().resign(process.id);
            *process = Process::start(&self.broker, &mut self.random);
        }
    }

    /// A packet, an operation or an answer. Returns whether there was one.
    fn carry_any(&mut self) -> bool {
        let (now, processes) = (self.broker.now(), &self.processes);
        self.broker.carry_any(|id| {
            processes.iter().find(|it| it.id == id && !it.is_stalled(now)).map(|it| &*it.node)
        })
    }

    fn pass(&mut self, span: Duration) {
        self.broker.world().now += span;
        self.processes.iter_mut().for_each(|process| process.beat_if_due(&self.broker));
    }

    /// Two seconds without a new request.
    fn rest(&mut self) {
        for _ in 0..40 {
            for place in (0..NODES).cycle().take(4 * NODES) {
                self.run(place);
                while self.carry_any() {}
            }
            self.pass(Duration::from_millis(50));
        }
    }

    fn read_log(&mut self, room: &str) -> Vec<u64> {
        let place = self.processes.iter().position(|it| !it.is_stopping).unwrap();
        self.processes[place].ask_for_log(room, self.broker.now());
        (0..5)
            .find_map(|_| {
                self.rest();
                self.processes[place].take_log()
            })
            .expect("the room answers in the end")
    }
}
