//! Every key that the two files may hold, and what to say about one that is not among them.

/// A kind of JSON object with fixed keys.
pub struct Section {
    /// Completes "it belongs ...".
    pub location: &'static str,
    pub keys: &'static [&'static str],
    /// Known to LAppS and without effect here, whatever their value.
    pub ignored: &'static [&'static str],
}

pub static SERVER: Section = Section {
    location: "at the top of ws.json",
    keys: &[
        "access_log",
        "acl",
        "admin",
        "broker",
        "broker_bcast",
        "buffer_budget",
        "close_timeout",
        "connection_weight",
        "data",
        "deploy_timeout",
        "drain",
        "handler_timeout",
        "handshake_timeout",
        "idle_timeout",
        "io",
        "ip",
        "lapps_config_auto_save",
        "listen",
        "listeners",
        "log_format",
        "log_level",
        "max_buffered",
        "max_connections_per_address",
        "max_history",
        "memory_limit",
        "name",
        "ping_interval",
        "port",
        "proxy_protocol",
        "reload_timeout",
        "reuse_port",
        "shutdown_timeout",
        "slow_handler",
        "tls",
        "tls_certificates",
        "tls_client_insecure",
        "tls_client_version",
        "tls_server",
        "tls_server_version",
        "trusted_proxy",
        "watch",
        "workers",
    ],
    ignored: &["cinq_depth", "network_latency_tolerance"],
};

pub static WORKERS: Section = Section {
    location: "inside `workers` in ws.json",
    keys: &["auto_fragment", "max_connections", "workers"],
    ignored: &["input_buffer_size", "max_inbounds_skip", "max_poll_events", "max_poll_wait_ms", "preads"],
};

pub static CERTIFICATES: Section =
    Section { location: "inside `tls_certificates` in ws.json", keys: &["ca", "cert", "key"], ignored: &[] };

pub static ACL: Section = Section { location: "inside `acl`", keys: &["exclude", "policy"], ignored: &[] };

pub static LAPPS: Section =
    Section { location: "at the top of lapps.json", keys: &["directories", "services"], ignored: &[] };

pub static DIRECTORIES: Section = Section {
    location: "inside `directories` in lapps.json",
    keys: &["applications", "deploy"],
    ignored: &["app_conf_dir", "tmp", "workdir"],
};

pub static DESCRIPTOR: Section = Section {
    location: "inside `services.NAME` in lapps.json",
    keys: &[
        "acl",
        "auto_start",
        "depends",
        "extra_headers",
        "idle_timeout",
        "instances",
        "internal",
        "max_buffered",
        "max_inbound_message_size",
        "preload",
        "proto_alias",
        "protocol",
        "request_target",
        "standalone",
    ],
    ignored: &["name"],
};

pub static SECTIONS: [&Section; 7] =
    [&SERVER, &WORKERS, &CERTIFICATES, &ACL, &LAPPS, &DIRECTORIES, &DESCRIPTOR];

/// Longer text is no misspelling of anything, and comparing it would be slow.
const COMPARED_CHARS_MAX: usize = 64;

impl Section {
    pub fn known(&self) -> impl Iterator<Item = &'static str> {
        self.keys.iter().chain(self.ignored).copied()
    }

    pub fn knows(&self, key: &str) -> bool {
        self.known().any(|known| known == key)
    }

    /// The remedy for a value that should have been this section.
    pub fn shape(&self) -> String {
        format!("it takes an object in braces, whose keys can be `{}`", self.keys.join("`, `"))
    }

    /// The remedy for a key that this section does not know.
    pub fn advice(&self, key: &str) -> String {
        if let Some(home) = SECTIONS.iter().find(|section| section.knows(key)) {
            return format!("`{key}` belongs {}", home.location);
        }
        let here = nearest(key, self.known()).unwrap_or_default();
        if resembles(key, here) {
            return format!("did you mean `{here}`?");
        }
        let anywhere = nearest(key, SECTIONS.iter().flat_map(|section| section.known())).unwrap_or_default();
        match SECTIONS.iter().find(|section| section.knows(anywhere)) {
            Some(home) if resembles(key, anywhere) => {
                format!("did you mean `{anywhere}`? It belongs {}", home.location)
            }
            _ => format!("the nearest known key is `{here}`; the manual lists them all under Configuration"),
        }
    }
}

pub fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<String> {
    nearest(word, candidates).filter(|it| resembles(word, it)).map(|it| format!("did you mean `{it}`?"))
}

pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    candidates.max_by(|a, b| similarity(word, a).total_cmp(&similarity(word, b)))
}

pub fn resembles(word: &str, candidate: &str) -> bool {
    similarity(word, candidate) >= 0.6
}

fn similarity(a: &str, b: &str) -> f64 {
    let comparable = |text: &str| text.chars().take(COMPARED_CHARS_MAX).collect::<String>().to_lowercase();
    strsim::normalized_damerau_levenshtein(&comparable(a), &comparable(b))
}
