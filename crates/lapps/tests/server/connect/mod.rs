//! `app.connect`. The test plays the server that the application dials.

mod dialling;
mod endings;
mod messages;

use std::net::TcpStream;

use tungstenite::{Message, WebSocket};

use crate::support::peer::*;
use crate::support::*;

on_both_reactors!(the_example_in_the_docs_works);

/// Runs the Lua that it is sent, and answers with the results or the error.
const CONSOLE: &str = "
    local function show(_, ...)
      local parts = {...}
      for i = 1, select('#', ...) do parts[i] = tostring(parts[i]) end
      return table.concat(parts, ' | ')
    end
    _G.app = app
    app.ws('/console', function(conn, text)
      local source = text:sub(#'eval:' + 1)
      local chunk = loadstring('return keep(' .. source .. ')', '=console') or assert(loadstring(source, '=console'))
      conn:send(show(pcall(chunk)))
    end)
    -- So that the expression is no tail call, and has a line to blame.
    function keep(...) return ... end
";

/// One worker, whose code sees the peer's address as `url`.
fn home(io: Io, peer: &Peer, source: &str) -> Installation {
    let source = format!("url = '{}' {CONSOLE} {source}", peer.url);
    Installation::empty(io).ws(json!({"workers": {"workers": 1}})).application(&source)
}

/// Starts Lua that waits for the test's next move. [`outcome`] gives its results.
#[track_caller]
fn begin(console: &mut Client, source: &str) {
    console.send(&Frame::text(&format!("eval:{source}")));
}

#[track_caller]
fn outcome(console: &mut Client) -> String {
    String::from_utf8(console.receive().payload).unwrap()
}

/// Connects the global `socket`.
#[track_caller]
fn open(console: &mut Client, peer: &Peer, options: &str) -> WebSocket<TcpStream> {
    begin(console, &format!("socket = assert(app.connect(url, {options}))"));
    let upstream = peer.accept();
    assert_eq!(outcome(console), "");
    upstream
}

fn setup(io: Io) -> (Server, Peer, Client) {
    let peer = Peer::new();
    let server = home(io, &peer, "").start();
    let console = server.connect("/console");
    (server, peer, console)
}

fn the_example_in_the_docs_works(io: Io) {
    let peer = Peer::new();
    let source =
        blocks("docs/reference/connect.md", "lua").concat().replace("ws://127.0.0.1:5084", &peer.url);
    let server = Installation::empty(io).application(&source).start();
    let mut reader = server.connect("/news");
    reader.send(&Frame::new(PING, [])).expect(&Frame::new(PONG, []));
    for news in ["before a failure", "after it"] {
        let mut feed = peer.accept();
        assert_eq!(feed.read().unwrap(), Message::text(r#"{"subscribe":"news"}"#));
        feed.send(Message::text(news)).unwrap();
        reader.expect(&Frame::text(news));
    }
}
