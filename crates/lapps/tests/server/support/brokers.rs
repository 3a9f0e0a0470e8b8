//! Real Redis servers that make a cluster, or that sentinels watch.

use std::process::Command;

use super::{Process, Redis, wait_until};

/// Three primaries. With replicas, that of the primary at a place is three places on.
pub struct Shards(pub Vec<Redis>);

pub struct Watched {
    /// The first is the primary.
    pub servers: [Redis; 2],
    pub sentinels: [Redis; 2],
}

impl Shards {
    pub fn start(program: &'static str, has_replicas: bool) -> Self {
        let shards =
            Self(Vec::from_iter((0..if has_replicas { 6 } else { 3 }).map(|_| Self::server(program))));
        for (server, range) in shards.0.iter().zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]]) {
            server.call(&["CLUSTER", "ADDSLOTSRANGE", range[0], range[1]]);
        }
        shards.meet();
        for (replica, primary) in shards.0[3..].iter().zip(&shards.0) {
            assert_eq!(replica.call(&["CLUSTER", "REPLICATE", &primary.call(&["CLUSTER", "MYID"])]), "OK");
        }
        shards.0[3..].iter().for_each(wait_for_replication);
        let replicas = shards.0.len() - 3;
        let knows_all = |it: &Redis| it.call(&["CLUSTER", "NODES"]).matches("slave").count() == replicas;
        wait_until("the replicas to be known", || shards.0.iter().all(knows_all));
        shards
    }

    /// It has no slots yet.
    pub fn server(program: &'static str) -> Redis {
        let settings = "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-require-full-coverage no \
                        --cluster-announce-ip HOST --repl-diskless-sync-delay 0 --cluster-replica-validity-factor 0 \
                        --cluster-allow-replica-migration no";
        Redis::start_program(program, &Vec::from_iter(settings.split_whitespace()))
    }

    pub fn meet(&self) {
        for (place, server) in self.0.iter().enumerate() {
            for other in &self.0[..place] {
                let [host, port] = other.host_and_port();
                server.call(&["CLUSTER", "MEET", &host, &port]);
            }
        }
        let is_whole = |server: &Redis| {
            let (info, nodes) = (server.call(&["CLUSTER", "INFO"]), server.call(&["CLUSTER", "NODES"]));
            info.contains("cluster_state:ok")
                && info.contains("cluster_slots_assigned:16384")
                && nodes.lines().filter(|line| !line.contains("handshake")).count() == self.0.len()
        };
        wait_until("the cluster to form", || self.0.iter().all(is_whole));
    }

    pub fn url(&self) -> String {
        self.0[0].url()
    }

    pub fn slot(&self, topic: &str) -> u16 {
        self.0[0].call(&["CLUSTER", "KEYSLOT", &format!("{{site/{topic}}}")]).parse().unwrap()
    }

    /// The place of the primary that a topic of the application `site` has at first.
    pub fn place(&self, topic: &str) -> usize {
        [5460, 10922].into_iter().filter(|&last| self.slot(topic) > last).count()
    }

    /// One for each primary, in their order.
    pub fn topics(&self, prefix: &str) -> [String; 3] {
        [0, 1, 2]
            .map(|place| (0..).map(|n| format!("{prefix}{n}")).find(|it| self.place(it) == place).unwrap())
    }

    /// In the steps that redis-cli takes.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize) {
        let (slot, [host, port]) = (&slot.to_string(), self.0[to].host_and_port());
        let [(source, source_id), (target, target_id)] =
            [from, to].map(|place| (&self.0[place], self.0[place].call(&["CLUSTER", "MYID"])));
        assert_eq!(target.call(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &source_id]), "OK");
        assert_eq!(source.call(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &target_id]), "OK");
        while let Some(key) = source.call(&["CLUSTER", "GETKEYSINSLOT", slot, "1"]).lines().next() {
            source.call(&["MIGRATE", &host, &port, key, "0", "5000"]);
        }
        for server in [target, source].into_iter().chain(&self.0) {
            server.call(&["CLUSTER", "SETSLOT", slot, "NODE", &target_id]);
        }
    }
}

impl Watched {
    /// `arguments` are for all four processes.
    pub fn start(arguments: &[&str]) -> Self {
        let usual = ["--repl-diskless-sync-delay", "0", "--replica-announce-ip", "HOST"];
        let servers = [(); 2].map(|()| Redis::start(&[&usual, arguments].concat()));
        let [host, port] = servers[0].host_and_port();
        servers[1].call(&["REPLICAOF", &host, &port]);
        wait_for_replication(&servers[1]);
        let settings = format!(
            "sentinel monitor main {host} {port} 1\nsentinel down-after-milliseconds main 1500\n\
             sentinel failover-timeout main 3000\nsentinel announce-ip HOST\n"
        );
        let sentinels = [(); 2].map(|()| Redis::start_sentinel(&settings, arguments));
        let is_ready = |it: &Redis| it.call(&["INFO", "sentinel"]).contains("slaves=1,sentinels=2");
        wait_until("the sentinels to know all", || sentinels.iter().all(is_ready));
        Self { servers, sentinels }
    }

    /// Nothing listens at its first address.
    pub fn url(&self) -> String {
        let [first, second] = self.sentinels.each_ref().map(|it| it.address);
        format!("redis+sentinel://{}:1,{first},{second}/main/2", first.ip())
    }
}

/// Writes cert.pem and key.pem as Redis's users often make them, and gives the server's arguments for them.
pub fn self_signed(folder: &std::path::Path) -> Vec<String> {
    let command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis -keyout key.pem -out cert.pem";
    Process::finish(Command::new("openssl").args(command.split(' ')).current_dir(folder), 0);
    let folder = folder.display();
    let arguments = format!(
        "--port 0 --tls-port PORT --tls-cert-file {folder}/cert.pem --tls-key-file {folder}/key.pem \
         --tls-ca-cert-file {folder}/cert.pem --tls-auth-clients no --tls-replication yes"
    );
    arguments.split_whitespace().map(String::from).collect()
}

fn wait_for_replication(replica: &Redis) {
    wait_until("the replica to follow", || {
        replica.call(&["INFO", "replication"]).contains("master_link_status:up")
    });
}
