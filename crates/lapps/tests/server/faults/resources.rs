//! No descriptor or memory left, and a log that nobody reads. `deployment::full_disk` has the disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Instant;

use super::*;

on_both_reactors!(running_out_of_descriptors, a_block_that_the_system_refuses, a_blocked_log_pipe);

/// Their CPU time so far.
fn listeners_time(server: &Server) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().map(|it| it.unwrap().path());
    let listeners = threads.filter(|it| fs::read(it.join("comm")).is_ok_and(|name| name == b"listener\n"));
    let ticks = Vec::from_iter(listeners.map(|thread| {
        let stat = fs::read_to_string(thread.join("stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
    }));
    assert!(!ticks.is_empty());
    Duration::from_millis(ticks.iter().sum::<u64>() * 1000 / rustix::param::clock_ticks_per_second())
}

fn running_out_of_descriptors(io: Io) {
    for style in STYLES {
        // So that there is a thread to measure. `operating::health` has the workers that accept by themselves.
        let home = home(io, style, json!({"listeners": 1, "workers": {"workers": 2}}));
        let mut command = home.in_shell(&format!("{} && ulimit -n 64", memory_cap()), &home.verb("run"));
        let server = home.launch(&mut command);
        with_healthy_client(server.address, "/probe", || {
            for window in [Duration::from_millis(400), Duration::ZERO] {
                let (crowd, mut last) = ([(); 100].map(|()| server.dial()), server.dial());
                wait_until("the descriptors to run out", || server.descriptors() >= 56);
                server.wait_for_stderr("open files");
                let (start, before) = (Instant::now(), listeners_time(&server));
                wait_until("the end of the measurement", || start.elapsed() >= window);
                let used = listeners_time(&server) - before;
                assert!(used <= start.elapsed() / 10 + Duration::from_millis(20), "they spin: {used:?}");
                last.write(request("/probe"));
                drop(crowd);
                last.response().assert_upgraded();
            }
        });
        assert_eq!(server.stderr().matches("new connections must wait").count(), 1);
    }
}

fn a_block_that_the_system_refuses(io: Io) {
    for style in STYLES {
        let (server, _) = start_capped(home(io, style, json!({})));
        with_healthy_client(server.address, "/probe", || {
            server
                .dial()
                .upgrade("/probe")
                .run(&format!("local _ = ('x'):rep({MEMORY_CAP})"))
                .expect_close(1011);
            server.wait_for_stderr("not enough memory");
        });
    }
}

fn a_blocked_log_pipe(io: Io) {
    for style in STYLES {
        let home = home(io, style, json!({}));
        Process::finish(home.isolated("mkfifo").arg("log"), 0);
        let setup = format!("exec 2>log && {}", memory_cap());
        let mut process = Process::spawn(&mut home.in_shell(&setup, &home.verb("run")));
        let mut log = BufReader::new(File::open(home.path("log")).unwrap()).lines().map(Result::unwrap);
        let address = log.find_map(|line| line.strip_prefix("listening on ws://")?.parse().ok()).unwrap();
        // More than the pipe, the queue and the writer's hands hold together.
        let fill_log = || {
            for number in 0..60 {
                let mut client = Client::dial(address).upgrade("/probe");
                client.run(&format!("error(('{number:02}'):rep(30000))")).expect_close(1011);
            }
        };
        with_healthy_client(address, "/probe", fill_log);
        assert!(log.any(|line| line.len() < 200 && line.contains("log lines were lost")));
        fill_log();
        process.signal(Signal::TERM);
        process.expect_exit(0);
    }
}
