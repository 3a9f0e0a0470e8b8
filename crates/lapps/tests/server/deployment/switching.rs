//! Deployments that succeed.

use std::fs;
use std::os::unix::fs::symlink;

use super::release::*;
use crate::support::*;

on_both_reactors! {
    the_example_in_the_manual_is_packed_and_deployed,
    the_new_version_starts_before_the_old_stops,
    each_version_sees_its_own_files_throughout,
    a_linked_folder_is_replaced_and_its_target_left_alone,
    a_path_follows_its_service,
    no_client_is_turned_away_during_the_switch,
    a_standalone_init_waits_for_the_old_version_to_end,
    dependencies_start_first_and_running_ones_are_left_alone,
    a_broken_service_is_mended,
    a_stuck_version_holds_up_neither_deployments_nor_shutdown,
}

fn the_example_in_the_manual_is_packed_and_deployed(io: Io) {
    let block = |language| blocks("docs/installations/archives.md", language).remove(0);
    let home =
        installation(io).file("src/echo/echo.json", block("json")).file("src/echo/echo.lua", block("lua"));
    let server = home.start();
    server.log_of("is deployed", || {
        let mut command = server.home.command();
        Process::finish(command.current_dir(server.home.path("deploy")).args(["pack", "../src/echo"]), 0);
    });
    server.connect("/echo").assert_served();
    assert!(!server.home.path("deploy/echo.lar").exists() && !server.stderr().contains("WARN"));
    server.restart().connect("/echo").assert_served();
}

fn the_new_version_starts_before_the_old_stops(io: Io) {
    let release = |version| {
        let code = "function probe.onStart() say('start') end function probe.onShutdown() say('stop') end";
        Release::new("app", version).code(code).keys(json!({"instances": 2}))
    };
    let server = installation(io).installed(&release("v1")).installed(&Release::new("other", "v1")).start();
    let (mut old, mut bystander) = (server.connect("/app"), server.connect("/other"));
    let handler = old.handler();
    server.deploy(&release("v2").keys(json!({"auto_start": false})));
    assert_eq!(server.version_of("/app"), "v2");
    old.expect_close(1012).answer_close();
    wait_until("the old files to go", || server.home.is_tidy());
    let stdout = server.stdout();
    assert_in_order(&stdout, &["start app v2", "start app v2", "stop app v1", "stop app v1"]);
    assert_in_order(&stdout, &[&format!("disconnected {handler}."), "stop app v1"]);
    assert!(server.home.holds(&release("v2").keys(json!({"auto_start": false}))));
    bystander.assert_served();
}

fn each_version_sees_its_own_files_throughout(io: Io) {
    let report = format!("print(table.concat({{{SIGHT}}}, '+'))");
    let old = Release::new("app", "v1").code(&format!("function probe.onShutdown() {report} end"));
    // Another program sees the files at their true paths.
    let new = Release::new("app", "v2").keys(json!({"instances": 1})).code(&format!(
        "{report} os.execute('cat apps/app/data') function probe.onStart() pause(' starting') end"
    ));
    let server = installation(io).installed(&old).installed(&Release::new("other", "v0")).start();
    let (mut old, mut other) = (server.connect("/app"), server.connect("/other"));
    let borrowed = "io.lines('apps/app/data')(), dofile('./apps/app/late.lua'), \
                    nljson.decode_file('apps/app/app.json').instances";
    server.home.offer(&new);
    server.wait_for_stdout("v2+v2+v2\nv2 starting");
    assert_eq!((server.version_of("/app"), other.eval(borrowed)), ("v1".into(), "v1 v1 nil".into()));

    server.log_of("is deployed", || server.unblock());
    assert_eq!((server.version_of("/app"), other.eval(borrowed)), ("v2".into(), "v2 v2 1".into()));
    old.expect_close(1012).answer_close();
    server.wait_for_stdout("v1+v1+v1");
}

fn a_linked_folder_is_replaced_and_its_target_left_alone(io: Io) {
    let old =
        Release::new("app", "v1").code("function probe.onShutdown() print('read ' .. read('data')) end");
    let home = installation(io).installed(&old);
    fs::rename(home.path("apps/app"), home.path("checkout")).unwrap();
    symlink("../checkout", home.path("apps/app")).unwrap();
    let mut server = home.start();
    server.deploy(&Release::new("app", "v2"));
    assert_eq!(server.version_of("/app"), "v2");
    server.stop();
    assert_mentions(&server.stdout(), &["read v1"]);
    assert_eq!(lar::tree(&server.home.path("checkout")), old.files());
}

fn a_path_follows_its_service(io: Io) {
    let server =
        installation(io).installed(&Release::new("app", "v1")).installed(&Release::new("other", "v0"));
    let server = server.start();
    let at = |version, path| Release::new("app", version).keys(json!({"request_target": path}));
    server.deploy(&at("v2", "/other"));
    assert_mentions(&server.stderr(), &["`app` takes /other from `other`"]);
    server.expect_status("/app", 404);
    assert_eq!(server.version_of("/other"), "v2");

    server.deploy(&at("v3", "/new"));
    assert_eq!([server.version_of("/new"), server.version_of("/other")], ["v3", "v0"]);
    let mut client = server.connect("/new");
    server.deploy(&at("v4", "/new").keys(json!({"instances": 0})));
    client.expect_close(1012);
    server.expect_status("/new", 404);
}

fn no_client_is_turned_away_during_the_switch(io: Io) {
    let server = installation(io).installed(&Release::new("app", "v0")).start();
    for round in 1..=10 {
        let version = format!("v{round}");
        server.home.offer(&Release::new("app", &version));
        let mut stranded = Vec::new();
        wait_until("the new version", || {
            let mut client = server.connect("/app");
            let answer = client.send(&Frame::text("eval:VERSION")).receive();
            let is_new = answer.payload == version.as_bytes();
            match answer.opcode {
                CLOSE => assert_eq!(answer.close_code(), Some(1012)),
                _ if is_new => {}
                _ => stranded.push(client),
            }
            is_new
        });
        stranded.iter_mut().for_each(|client| client.expect_close(1012).answer_close());
    }
}

fn a_standalone_init_waits_for_the_old_version_to_end(io: Io) {
    let slow = "function probe.run() nap:new():sleep(1000) pause('stopping') say('ended') end";
    let mut server = installation(io).installed(&Release::standalone("job", "v1").code(slow)).start();
    server.deploy(&Release::standalone("job", "v2"));
    server.wait_for_stdout("stopping job v1");
    server.deploy(&Release::standalone("job", "v3"));
    server.unblock();
    server.wait_for_stdout("init job v3");
    server.stop();
    let stdout = server.stdout();
    let order =
        ["loaded job v2", "stopping job v1", "loaded job v3", "ended job v1", "init job v3", "ended job v3"];
    assert_in_order(&stdout, &order);
    assert!(!stdout.contains("init job v2"));
}

fn dependencies_start_first_and_running_ones_are_left_alone(io: Io) {
    let resting =
        |name, depends| Release::new(name, "v1").keys(json!({"auto_start": false, "depends": depends}));
    let home = installation(io)
        .installed(&Release::new("running", "v1"))
        .installed(&resting("base", json!(["running"])))
        .installed(&resting("middle", json!(["base"])))
        .installed(&resting("failing", json!([])).code("error('no')"));
    let server = home.start();
    let mut client = server.connect("/running");
    server.deploy(&resting("app", json!(["middle", "unknown", "failing", "app", "running"])));
    assert_eq!(server.stdout(), "started running\nstarted base\nstarted middle\nstarted app\n");
    assert_mentions(&server.stderr(), &["names `unknown`", "`failing` does not start"]);
    assert_eq!(server.version_of("/base"), "v1");
    client.assert_served();

    let mut dependant = server.connect("/app");
    server.deploy(&Release::new("base", "v2"));
    dependant.assert_served();
}

fn a_broken_service_is_mended(io: Io) {
    let home = Installation::new(io)
        .file("deploy/.keep", "")
        .installed(&Release::new("code", "v1").code("error('no')"))
        .installed(&Release::new("keys", "v1").keys(json!({"instances": "four"})));
    let server = home.start();
    assert_mentions(
        &server.reject(&Release::new("keys", "v2")),
        &["lapps.json:", "`services.keys.instances`"],
    );
    for name in ["code", "keys"] {
        server.expect_status(&format!("/{name}"), 503);
        server.deploy(&Release::new(name, "v2").keys(json!({"instances": 1, "request_target": "/mended"})));
        assert_eq!(server.connect("/mended").eval("NAME"), name);
        server.expect_status(&format!("/{name}"), 404);
    }
}

fn a_stuck_version_holds_up_neither_deployments_nor_shutdown(io: Io) {
    let stuck = Release::standalone("job", "v1").code("function probe.run() pause('stuck') end");
    let mut server = installation(io).ws(json!({"shutdown_timeout": 1})).installed(&stuck).start();
    server.wait_for_stdout("stuck");
    server.deploy(&Release::standalone("job", "v2"));
    server.wait_for_stdout("init job v2");
    server.wait_for_stderr("`job` did not stop in time");
    server.deploy(&Release::standalone("job", "v3"));
    server.wait_for_stdout("init job v3");
    server.stop();
    assert!(server.home.is_tidy());
    assert_eq!(server.stderr().matches("did not stop in time").count(), 1);
}
