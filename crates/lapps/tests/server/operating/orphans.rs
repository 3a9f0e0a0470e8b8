//! Programs that handlers leave in the background, where no other process collects them.

use std::fs;

use rustix::process::{Pid, kill_process};

use super::*;
use crate::app::harness::{self, Site};

on_both_reactors!(orphans_are_reaped_and_a_script_keeps_its_own_children);

/// As the first process of a container is for all the others.
const PROCESS_1: [&str; 3] = ["unshare", "-Urp", "--kill-child"];

const SUBREAPER: &str = "#include <sys/prctl.h>
    __attribute__((constructor)) static void adopt(void) { prctl(PR_SET_CHILD_SUBREAPER, 1); }";

/// The id and the name of each, zombies included.
fn children(parent: u32) -> Vec<(u32, String)> {
    let child = |stat: String| {
        let (id, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        (rest.split(' ').nth(1)? == parent.to_string()).then(|| (id.parse().unwrap(), name.to_owned()))
    };
    let stats =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read_to_string(it.path().join("stat")));
    stats.filter_map(child).collect()
}

/// Where users may have no namespaces, the subreaper stands for both.
fn orphans_are_reaped_and_a_script_keeps_its_own_children(io: Io) {
    let home = harness::home(io, json!({}), "").library("adopt.so", SUBREAPER);
    let library = home.path("adopt.so");
    let server = home.start_with(|command| command.env("LD_PRELOAD", library));
    leave_orphans(&server, server.pid());

    let home = harness::home(io, json!({}), "");
    if home.isolated("env").args(PROCESS_1).arg("true").output().unwrap().status.success() {
        let (mut command, inner) = (home.isolated("env"), home.verb("run"));
        let server = home.launch(command.args(PROCESS_1).arg(inner.get_program()).args(inner.get_args()));
        assert_eq!(server.evaluate("return io.popen('echo $PPID'):read()"), "1");
        server.evaluate("collectgarbage()");
        leave_orphans(&server, children(server.pid())[0].0);
    }
}

fn leave_orphans(server: &Server, pid: u32) {
    server.evaluate("own = io.popen('exit') for _ = 1, 3 do os.execute('sleep 60 &') end");
    let orphans = || Vec::from_iter(children(pid).into_iter().filter(|(_, name)| name == "sleep"));
    wait_until("the orphans", || orphans().len() == 3);
    for (id, _) in orphans() {
        kill_process(Pid::from_raw(id as i32).unwrap(), Signal::KILL).unwrap();
    }
    wait_until("the orphans to be reaped", || orphans().is_empty());
    assert_eq!(children(pid).len(), 1, "the script's own child waits for it");
    assert_eq!(server.evaluate("return own:close()"), "true");
}
