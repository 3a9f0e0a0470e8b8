//! `app.tcp`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::*;

on_both_reactors!(bytes_and_lines_are_whole, tls_is_verified, a_connection_ends_with_its_task);

const SOURCE: &str = "port = tonumber(os.getenv('PORT')) \
                      function dial(options) return assert(app.tcp('127.0.0.1', port, options)) end ";

/// Gives its port.
fn peer(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port().to_string();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream?));
        }
    });
    port
}

fn bytes_and_lines_are_whole(io: Io) {
    let port = peer(|mut stream| {
        let mut order = [0];
        stream.read_exact(&mut order)?;
        match &order {
            b"q" => stream.write_all(b"bye\nrest"),
            _ => io::copy(&mut &stream, &mut &stream).map(drop),
        }
    });
    let vacant = private_address(1);
    let variables =
        [("PORT", &*port), ("HOST", &vacant.ip().to_string()), ("VACANT", &vacant.port().to_string())];
    let server = start(io, json!({}), SOURCE, &variables);
    server.evaluate(
        r#"local tcp = dial({ timeout = 1 })
        same(tcp:send("eone\r\n\ntwo\n\0\255half"), true)
        same({ tcp:receive("line"), tcp:receive("line"), tcp:receive("line"), (tcp:receive(0)) }, { "one", "", "two", "" })
        same(tcp:receive(2), "\0\255") same(select(2, tcp:receive("line")), "timeout")
        tcp:send("way\n") same(tcp:receive("line"), "halfway")
        same(select(2, tcp:send(("x"):rep(2 ^ 26))), "timeout") same(select(2, tcp:send("x")), "closed")
        mentions(select(2, tcp:receive("line")), "a line is over 1048576 bytes")
        same({ tcp:close(), tcp:close(), select(2, tcp:receive()) }, { true, false, "closed" })

        tcp = dial() tcp:send("q") same(tcp:receive("line"), "bye")
        same({ select(2, tcp:receive(5)), tcp:receive(), select(2, tcp:receive()) }, { "closed", "rest", "closed" })

        -- More than the kernel holds, so both directions must move at once.
        local block = app.crypto.random(2 ^ 20):rep(16)
        tcp = dial() tcp:send("e")
        app.spawn(function() assert(tcp:send(block)) assert(tcp:send(block)) end)
        assert(tcp:receive(#block) == block and tcp:receive(#block) == block)
        app.after(0.01, function() tcp:close() end)
        same(select(2, tcp:receive()), "closed")
        mentions(select(2, app.tcp(os.getenv("HOST"), tonumber(os.getenv("VACANT")))), "cannot connect to 127.")"#,
    );
    for (statement, complaint) in [
        ("app.tcp('127.0.0.1', 65536)", "from 1 to 65535"),
        ("dial():receive('*l')", "must be \"line\""),
        ("dial():receive(2 ^ 30)", "up to 16 MiB"),
        ("dial().send('a')", "with a colon"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
}

fn tls_is_verified(io: Io) {
    let identity = Identity::new(EC_KEY);
    let roots = identity.path("root.pem").display().to_string();
    let port = peer(move |mut stream| {
        let mut first = [0];
        stream.peek(&mut first)?;
        if first[0].is_ascii_uppercase() {
            stream.read_exact(&mut first)?;
            stream.write_all(if &first == b"S" { b"ready\n" } else { b"ready\nforged\n" })?;
        }
        let session = identity.session(&identity, &rustls::version::TLS13);
        let (mut secure, mut line) =
            (BufReader::new(rustls::StreamOwned::new(session, stream)), String::new());
        secure.read_line(&mut line)?;
        secure.get_mut().write_all(line.to_uppercase().as_bytes())
    });
    start(io, json!({}), SOURCE, &[("PORT", &port), ("SSL_CERT_FILE", &roots)]).evaluate(
        r#"local function greet(host, order)
          local tcp = assert(app.tcp(host, port))
          tcp:send(order) same(tcp:receive("line"), "ready")
          return tcp, select(2, tcp:starttls())
        end
        for _, tcp in ipairs({ assert(app.tcp("localhost", port, { tls = true })), (greet("localhost", "S")) }) do
          assert(tcp:send("hello\n")) same(tcp:receive("line"), "HELLO") same(select(2, tcp:receive()), "closed")
        end
        mentions(select(2, app.tcp("127.0.0.1", port, { tls = true })), "TLS has failed")
        local tcp, reason = greet("127.0.0.1", "S")
        mentions(reason, "TLS has failed") same(select(2, tcp:send("a password")), "closed")
        tcp, reason = greet("localhost", "F")
        mentions(reason, "more in the clear") same(select(2, tcp:receive("line")), "closed")"#,
    );
}

fn a_connection_ends_with_its_task(io: Io) {
    let closed = Arc::new(AtomicUsize::new(0));
    let counter = closed.clone();
    let port = peer(move |stream| {
        let copied = io::copy(&mut &stream, &mut &stream);
        counter.fetch_add(1, SeqCst);
        copied.map(drop)
    });
    let storm = |round| {
        format!(
            "{SOURCE} local count = 0 app.task('storm', function() for i = 1, 100 do app.spawn(function() \
               local tcp = dial({{ timeout = 99 }}) tcp:send(i .. '\\n') assert(tcp:receive('line') == tostring(i)) \
               count = count + 1 print('round {round}: ' .. count) tcp:receive() end) end end)"
        )
    };
    let mut server = start(io, json!({}), &storm(1), &[("PORT", &port)]);
    server.wait_for_stdout("round 1: 100");
    server.reload_with(&storm(2));
    server.wait_for_stdout("round 2: 100");
    server.evaluate("dial() app.sleep(0) collectgarbage() collectgarbage()");
    wait_until("the old and the dropped to close", || closed.load(SeqCst) == 101);
    server.stop();
    assert!(!server.stderr().contains("still waiting"));
}
