//! Behind a real nginx.

use std::fs;
use std::io::BufRead;

use super::*;
use crate::app::harness::{Speaker, get, post};

on_both_reactors!(
    the_recipe_works,
    an_event_stream_passes_the_defaults,
    a_rewritten_host_needs_to_be_forwarded
);

const CLIENT: &str = "127.0.0.3";
const UPGRADES: &str =
    "proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;";

struct Nginx {
    address: SocketAddr,
    _process: Process,
}

impl Nginx {
    /// `site` has the addresses of the recipe.
    fn start(server: &Server, site: &str) -> Self {
        let address = private_address(1);
        assert_mentions(site, &["listen 8080;", "127.0.0.1:5083"]);
        let site =
            site.replace("8080", &address.to_string()).replace("127.0.0.1:5083", &server.address.to_string());
        let folders =
            ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path {it};"));
        let file = server.home.path("nginx.conf");
        // Under root it looks up its user, and its default names a group that Debian lacks. Others ignore `user`.
        let globals = "user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {}";
        fs::write(&file, format!("{globals} http {{ access_log off; {} {site} }}", folders.concat()))
            .unwrap();
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-p"]).arg(server.home.root()).arg("-c").arg(file);
        Self { address, _process: start_proxy(&mut command, address) }
    }

    fn with(server: &Server, directives: &str) -> Self {
        Self::start(
            server,
            &format!(
                "server {{ listen 8080; location / {{ proxy_pass http://127.0.0.1:5083; {directives} }} }}"
            ),
        )
    }

    fn dial(&self) -> Client {
        Client::dial_from(Some(CLIENT.parse().unwrap()), self.address)
    }

    /// From a page that nginx has served.
    fn upgrade(&self, target: &str) -> (u16, Client) {
        let (mut client, host) = (self.dial(), self.address.to_string());
        (client.write(upgrade_from(&format!("http://{host}"), &host, target, "")).response().status, client)
    }
}

fn serve(io: Io, source: &str) -> Server {
    Installation::empty(io)
        .application(source)
        .start_with(|command| command.args(["--trusted-proxy", "127.0.0.1"]))
}

fn the_recipe_works(io: Io) {
    let server = serve(io, &format!("{WHO} app.post('/size', function(req) return tostring(#req.body) end)"));
    let nginx = Nginx::start(&server, &blocks("docs/running/proxies.md", "nginx")[0]);
    assert_eq!(exchange(nginx.dial(), "GET /ip", "X-Forwarded-For: 192.0.2.7\r\n"), (200, CLIENT.into()));
    let (status, mut socket) = nginx.upgrade("/ip/ws");
    assert_eq!((status, socket.hear()), (101, format!("{CLIENT} {CLIENT}")));
    nginx.dial().write(upgrade_from("https://a.example", "localhost", "/ip/ws", "")).reply().is(403);
    nginx.dial().ask(post("/size", vec![0; 2 * MIB])).says("2097152");
}

fn an_event_stream_passes_the_defaults(io: Io) {
    let examples = blocks("docs/reference/http.md", "lua");
    let clock = examples.iter().find(|example| example.contains("/clock")).unwrap();
    let own = "app.sse('/events', { open = function(conn) conn:send('hello') end }) \
               app.get('/own', function() return function() end, 200, {['x-accel-buffering'] = 'yes'} end)";
    let server = serve(io, &format!("{clock} {own}"));
    let nginx = Nginx::with(&server, "");
    let mut client = nginx.dial();
    client.write(get("/clock")).reply_head().is(200);
    assert_eq!(client.input().lines().map(Result::unwrap).filter(|it| it.contains('.')).take(2).count(), 2);
    let mut client = nginx.dial();
    client.write(get("/events")).reply_head().is(200).has("Content-Type", "text/event-stream");
    assert!(client.input().lines().any(|line| line.unwrap() == "data: hello"));
    server.dial().ask(get("/own")).has("X-Accel-Buffering", "yes");
}

fn a_rewritten_host_needs_to_be_forwarded(io: Io) {
    let server = serve(io, ECHO);
    let nginx = Nginx::with(&server, UPGRADES);
    assert_eq!(nginx.upgrade("/echo").0, 403);
    server.wait_for_stderr(&format!(
        "Origin \"http://{}\" does not match its Host \"{}\"",
        nginx.address, server.address
    ));
    for forwarding in [
        "proxy_set_header X-Forwarded-Host $http_host;",
        "proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Port $server_port;",
        "proxy_set_header Forwarded 'for=$remote_addr;host=\"$http_host\"';",
    ] {
        let nginx = Nginx::with(&server, &format!("{UPGRADES} {forwarding}"));
        let (status, mut socket) = nginx.upgrade("/echo");
        assert_eq!(status, 101, "{forwarding}");
        socket.assert_served();
    }
}
