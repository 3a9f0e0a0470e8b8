//! Runs real workers and their Lua on a simulated network and clock.
//!
//! A shared worker hands connections over to an application and a service, with two instances each. One seed decides
//! who runs when, how reads and writes are cut, when calls to other servers end, and what the peers do. `SEEDS=7..8`
//! replays one, and a wider range searches further.

mod network;
mod peer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use lapps_lua::app::Script;
use lapps_lua::{Detour, Program, Style};
use lapps_proto::close;

use self::network::Network;
use self::peer::{Peer, SLEEP, State};
use crate::process::acl::Acl;
use crate::process::proxies::Proxies;
use crate::{
    Application, ApplicationSettings, Arrival, Balancer, ClientSettings, Endpoint, Launch, Link, Mail,
};
use crate::{Process, RouteTable, Runtime, Settings, Stop, serve_handshakes};

const STEPS: usize = 4000;
const HEALTHY_PEERS_MAX: usize = 12;

/// Workers that need more to come to rest are spinning.
const TURNS_TO_REST_MAX: usize = 100_000;

/// For the deadlines that no run is to meet.
const NEVER: Duration = Duration::from_secs(86_400);

/// How long a worker may stay away from its sockets. A storm has many times that much work.
const ABSENCE_MAX: Duration = Duration::from_millis(25);

#[test]
fn workers_are_fair_keep_order_close_once_and_give_buffers_back() {
    let seeds = env::var("SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(|seed| drop(simulate(seed)));
}

/// LuaJIT draws numbers of its own, so now and then a background collection takes one more step, and the run differs
/// from there on. Any other source of chance would make every run different.
#[test]
fn a_seed_replays_its_run() {
    let mut runs = BTreeSet::new();
    assert!((0..5).any(|_| !runs.insert(simulate(1000))), "{runs:#?}");
}

/// Gives the time that it took, and the journal of the Lua code.
fn simulate(seed: u64) -> (Duration, String) {
    println!("seed {seed}");
    let home = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::start(seed, home.path());
    (0..STEPS).for_each(|_| simulation.step());
    simulation.outlast_stalled_peers();
    simulation.stop();
    let journal = fs::read_to_string(home.path().join("journal")).unwrap();
    simulation.check_journal(&journal);
    let absence = simulation.network.world().longest_absence;
    assert!(absence <= ABSENCE_MAX, "a worker has not turned to its sockets for {absence:?}");
    (simulation.network.world().elapsed, journal)
}

struct Simulation {
    process: &'static Process,
    network: Network,
    application: Arc<Launch>,
    /// The application's two, the service's two, and the shared worker.
    links: Vec<&'static Link>,
    balancer: Balancer,
    peers: Vec<Peer>,
}

impl Simulation {
    fn start(seed: u64, home: &Path) -> Self {
        let network = Network::new(seed);
        let runtime = Runtime::leak(settings(), network.clone());
        let process = runtime.process;
        let (mut links, mut routes) = (Vec::new(), RouteTable::default());
        let [application, _] = launches(runtime, home).map(|(path, launch)| {
            let instances = [launch.clone(), launch.clone()].map(|launch| {
                spawn(process, &network, seed, move |link, started| launch.run(link, started).unwrap())
            });
            let route = launch.route(&endpoint(path), instances.into());
            routes.insert(path, route.is_mount(), Some(Arc::new(route)));
            links.extend(instances);
            launch.proceed();
            launch
        });
        process.routes.replace(routes);
        links.push(spawn(process, &network, seed, move |link, started| {
            serve_handshakes(process, link, started).unwrap()
        }));
        let balancer = Balancer::new(vec![links[4]], 1.0);
        Self { process, network, application, links, balancer, peers: Vec::new() }
    }

    fn step(&mut self) {
        let network = self.network.clone();
        let mut world = network.world();
        let healthy = Vec::from_iter(self.peers.iter_mut().filter(|peer| peer.state == State::Healthy));
        match world.random.u16(..1000) {
            0 => self.application.application().unwrap().reload(),
            1..=2 => {
                let span = Duration::from_millis(world.random.u64(..20_000));
                drop(world);
                self.rest_for(span);
            }
            3..40 if healthy.len() < HEALTHY_PEERS_MAX => {
                let (admission, (link, seat)) =
                    (self.process.capacity.admit().unwrap(), self.balancer.choose());
                let peer = crate::Peer { address: ([127, 0, 0, 1], 1).into(), admission, seat: Some(seat) };
                link.post(Mail::Arrival(Arrival::Accepted(world.connect(), peer)));
                self.peers.push(Peer::new(&mut world));
            }
            40..200 => world.random.choice(healthy).into_iter().for_each(|peer| peer.act(&mut world)),
            200..230 => _ = world.finish_any_call(),
            230..430 => {
                for peer in &mut self.peers {
                    let _ = world.random.bool() && peer.listen(&mut world);
                }
            }
            _ => {
                drop(world);
                network.run_any();
            }
        }
    }

    /// Runs everything until nothing moves and no handler sleeps, and then lets the time pass.
    fn rest_for(&mut self, span: Duration) {
        let has_come_to_rest = (0..TURNS_TO_REST_MAX).any(|_| {
            let heard = self.peers.iter_mut().map(|peer| peer.listen(&mut self.network.world()));
            heard.filter(|has_heard| *has_heard).count() == 0
                && !self.network.run_any()
                && !self.network.world().finish_any_call()
                && !self.network.world().skip_to_wake_within(SLEEP)
        });
        assert!(has_come_to_rest, "the workers are spinning");
        let mut last_news = BTreeSet::new();
        for (number, peer) in self.peers.iter().enumerate() {
            match peer.state {
                State::Healthy if peer.is_answered() => last_news.extend(peer.last_news),
                State::Stalled | State::Gone => {}
                state => panic!("peer {number} waits in vain: {state:?}"),
            }
        }
        assert!(last_news.len() <= 1, "subscribers have stopped at different messages: {last_news:?}");
        self.network.world().elapsed += span;
    }

    /// Afterwards only healthy peers are left, and cost no buffer.
    fn outlast_stalled_peers(&mut self) {
        (0..15).for_each(|_| self.rest_for(Duration::from_secs(20)));
        self.rest_for(Duration::ZERO);
        for (number, (peer, wire)) in self.peers.iter().zip(&self.network.world().wires).enumerate() {
            assert_eq!(wire.is_closed, peer.state != State::Healthy, "peer {number}: {:?}", peer.state);
        }
        self.links.iter().for_each(|link| link.waker().wake());
        self.rest_for(Duration::ZERO);
        let busy = Vec::from_iter(self.links.iter().map(|link| link.busy_connections.load(Relaxed)));
        assert_eq!(busy, [0; 5], "idle connections hold buffers");
        assert_eq!(self.process.budget.used_bytes(), 0);
        assert_eq!(self.links.iter().map(|link| link.queued_bytes()).sum::<usize>(), 0);
    }

    fn stop(&mut self) {
        let healthy = self.peers.iter_mut().filter(|peer| peer.state == State::Healthy);
        healthy.for_each(|peer| peer.state = State::Leaving(close::GOING_AWAY));
        let never = Instant::now() + NEVER;
        let order =
            Stop { code: close::GOING_AWAY, drop_peers_at: never, cut_work_at: never, cut_off_at: never };
        self.links.iter().for_each(|link| link.stop(order));
        self.rest_for(Duration::ZERO);
        assert_eq!(self.network.living_threads(), 0);
    }

    fn check_journal(&self, journal: &str) {
        let mut events: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        journal.lines().filter_map(|line| line.split_once(' ')).for_each(|(who, event)| {
            events.entry(who).or_default().push(event);
        });
        let mut upgraded_for_service = 0;
        for (number, (peer, wire)) in self.peers.iter().zip(&self.network.world().wires).enumerate() {
            let expected = (wire.is_settled && peer.is_of_application).then(|| vec!["open", "close"]);
            assert_eq!(events.remove(number.to_string().as_str()), expected, "peer {number}");
            upgraded_for_service += usize::from(wire.is_settled && !peer.is_of_application);
        }
        assert!(upgraded_for_service > 0 && events.values().all(|it| *it == ["disconnect"]), "{events:?}");
        assert_eq!(events.len(), upgraded_for_service);
    }
}

fn settings() -> Settings {
    let (ca, own_cert) = Default::default();
    Settings {
        tls: None,
        client: ClientSettings { ca, own_cert, allows_tls12: false, is_insecure: false, send_timeout: None },
        acl: Acl::default(),
        proxies: Proxies::default(),
        max_connections: 1000,
        connection_weight: 0.7,
        auto_fragment: false,
        buffer_budget: 1 << 30,
        max_history: 1 << 20,
        handshake_timeout: Duration::from_secs(10),
        close_timeout: Duration::from_secs(5),
        shutdown_timeout: NEVER,
        reload_timeout: NEVER,
        ping_interval: Some(Duration::from_secs(25)),
        broker: None,
        broker_bcast: false,
        is_metered: false,
        logs_access: false,
        slow_handler: None,
        max_connections_per_address: None,
    }
}

fn endpoint(path: &str) -> Endpoint {
    Endpoint {
        path: path.into(),
        max_message: 16 << 20,
        max_buffered: 64 << 20,
        idle_timeout: Some(Duration::from_secs(120)),
        acl: Acl::default(),
        extra_headers: Vec::new(),
        proto_alias: None,
    }
}

/// The application and the service, each with its path.
fn launches(runtime: Runtime, home: &Path) -> [(&'static str, Arc<Launch>); 2] {
    for (name, code) in
        [("application.lua", include_str!("application.lua")), ("service.lua", include_str!("service.lua"))]
    {
        fs::write(home.join(name), code.replace("JOURNAL", home.join("journal").to_str().unwrap())).unwrap();
    }
    let file = home.join("application.lua");
    let application = runtime.application(Application::new(ApplicationSettings {
        name: "application".into(),
        script: Script { file, detour: Detour::default(), handler_timeout: None, memory_limit: 1 << 30 },
        endpoint: endpoint("/application"),
        is_alone: false,
        watches: false,
        data: None,
    }));
    let service = runtime.service(Program {
        name: "service".into(),
        style: Style::Raw,
        folder: home.into(),
        other_folders: Vec::new(),
        preload: Default::default(),
        pam_folder: home.into(),
        detour: Detour::default(),
    });
    [("/application", application.into()), ("/service", service.into())]
}

/// Returns once the thread waits for its first turn.
fn spawn(
    process: &'static Process,
    network: &Network,
    seed: u64,
    body: impl FnOnce(&'static Link, &dyn Fn()) + Send + 'static,
) -> &'static Link {
    let (link, (tell, started)) = (process.directory.open().unwrap(), mpsc::channel());
    let named = thread::Builder::new().name(format!("seed {seed}"));
    named.spawn(move || body(link, &|| tell.send(()).unwrap())).unwrap();
    started.recv().unwrap();
    network.let_newest_start();
    link
}
