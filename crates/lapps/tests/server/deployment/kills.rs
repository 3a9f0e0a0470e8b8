//! strace kills the server at each file-system call of a deployment in turn, or makes that call fail.
//!
//! The reactor has no part in this, so one will do.

use std::fs;
use std::process::Command;

use super::release::*;
use crate::support::*;

/// Each with the names that it has on any machine. strace counts the calls of each name apart, thread by thread.
const CALLS: [&str; 6] =
    ["?mkdir,?mkdirat", "fsync", "?rename,?renameat", "renameat2", "?unlink", "unlinkat"];

const KILL: &str = "signal=KILL";

#[derive(Clone, Copy, Default)]
struct Scene {
    is_first: bool,
    is_unsaved: bool,
    has_no_exchange: bool,
    /// The new version does not start, so the deployment is being undone.
    fails: bool,
}

impl Scene {
    fn releases(self) -> [Release; 2] {
        let new = Release::new("app", "v2").keys(json!({"extra_headers": {"X-Version": "v2"}}));
        [Release::new("app", "v1"), new.code(if self.fails { "error('no')" } else { "" })]
    }

    /// Returns whether the deployment got as far as that call.
    fn play(self, calls: &str, effect: &str, count: usize) -> bool {
        case((calls, effect, count));
        let [old, new] = self.releases();
        let home = installation(Io::Epoll).ws(json!({"lapps_config_auto_save": !self.is_unsaved}));
        let home = if self.is_first { home } else { home.installed(&old) };
        let mut command =
            under_strace(&home, &format!("{calls}:{effect}:when={count}"), self.has_no_exchange);
        let mut server = home.launch(&mut command);
        server.home.offer(&new);
        wait_until("an outcome", || server.status().is_some() || server.stderr().contains(" deployed"));
        if server.status().is_none() && effect != KILL {
            let is_new = server.stderr().contains("is deployed");
            assert_eq!(server.version_of("/app"), if is_new { "v2" } else { "v1" });
        }
        if server.status().is_none() {
            // It may be killed at any moment, but is not reaped before `wait`.
            let pid = rustix::process::Pid::from_raw(server.pid() as i32).unwrap();
            rustix::process::kill_process(pid, Signal::TERM).unwrap();
        }
        let was_killed = !server.wait(PATIENCE).success();
        let was_hit =
            was_killed || fs::read_to_string(server.home.path("calls")).unwrap().contains("= -1 EIO");
        self.check_recovery(server.home);
        was_hit
    }

    /// Without the archive, which would hide a broken state by deploying again.
    fn check_recovery(self, home: Installation) {
        let [old, new] = self.releases();
        let could_redo = fs::remove_file(home.path("deploy/app.lar")).is_ok();
        let server = home.start();
        let (home, is_saved) = (&server.home, server.home.saved("app")["extra_headers"].is_object());
        assert!(home.is_tidy());
        if home.path("apps/app/only-in-v2").exists() {
            assert!(home.holds(&new) && is_saved != self.is_unsaved && !self.fails);
            assert_eq!(server.version_of("/app"), "v2");
        } else {
            assert!(could_redo && !is_saved);
            assert!(if self.is_first { !home.path("apps/app").exists() } else { home.holds(&old) });
        }
    }

    fn play_all(self, effect: &str) {
        let calls = CALLS.into_iter().filter(|&calls| !(self.has_no_exchange && calls == "renameat2"));
        let hits: usize =
            calls.map(|calls| (1..).take_while(|&count| self.play(calls, effect, count)).count()).sum();
        assert!(hits > 20, "only {hits} calls were hit");
    }
}

/// The server keeps the process id that the test knows.
fn under_strace(home: &Installation, injection: &str, has_no_exchange: bool) -> Command {
    let mut command = home.isolated("strace");
    command.args(["-D", "-qq", "-o", "calls", "-e", &format!("inject={injection}")]);
    if has_no_exchange {
        command.args(["-e", "inject=renameat2:error=EINVAL"]);
    }
    command.args([&LAPPS, "run", "."]);
    command
}

#[test]
fn a_kill_during_a_replacement() {
    Scene::default().play_all(KILL);
}

#[test]
fn a_kill_during_a_first_deployment() {
    Scene { is_first: true, ..Scene::default() }.play_all(KILL);
}

#[test]
fn a_kill_without_auto_save() {
    Scene { is_unsaved: true, ..Scene::default() }.play_all(KILL);
}

#[test]
fn a_kill_while_a_failure_is_undone() {
    Scene { fails: true, ..Scene::default() }.play_all(KILL);
}

#[test]
fn a_kill_where_folders_cannot_be_exchanged() {
    Scene { has_no_exchange: true, ..Scene::default() }.play_all(KILL);
    Scene { has_no_exchange: true, fails: true, ..Scene::default() }.play_all(KILL);
}

#[test]
fn a_disk_error_at_any_step() {
    Scene::default().play_all("error=EIO");
}
