//! Rooms in the metrics and in `lapps status`.

use super::*;

on_both_reactors!(rooms_members_and_mailboxes_are_counted, failed_commits_are_counted);

const APP: &str = include_str!("../rooms/app.lua");

fn rooms_members_and_mailboxes_are_counted(io: Io) {
    let (server, admin) = start(Installation::empty(io).application(APP));
    admin.expect("lapps_rooms_awake", 0);
    let mut ann = Rpc::to(&server, "ann");
    for id in 0..20 {
        ann.call("_join", json!(["strict", id.to_string()])).unwrap();
    }
    ann.run("kinds.plain:get('a'):send('run', 'repeat app.sleep(0.01) until app.shared:get([[go]])')");
    ann.run("for _ = 1, 7 do kinds.plain:get('a'):send('run', '') end");
    admin.expect("lapps_rooms_awake", 21);
    admin.expect("lapps_room_members", 20);
    admin.expect("lapps_room_mailbox_depth", 7);

    let status = admin.run(&server.home, &["status"], 0);
    assert_mentions(&status, &["Rooms of `site` on ", "failed: 0\nWORKER  AWAKE  MEMBERS  WAITING\n"]);
    let rows = Vec::from_iter(status.split_once("WAITING\n").unwrap().1.lines());
    assert_eq!(rows.len(), 2);
    for row in rows {
        let cells = Vec::from_iter(row.split_whitespace());
        let figure =
            |name: &str| admin.sum(&format!(r#"lapps_{name}{{service="site",worker="{}"}}"#, cells[0]));
        assert_eq!(
            ["rooms_awake", "room_members", "room_mailbox_depth"].map(|it| figure(it).to_string()),
            cells[1..]
        );
        assert!(figure("lua_memory_bytes") > 0.0, "a worker has one number in all metrics");
    }
    ann.run("app.shared:set('go', true)");
    admin.expect("lapps_room_mailbox_depth", 0);

    let before = admin.sum("lapps_room_commit_duration_seconds_count");
    ann.run("for _ = 1, 5 do kinds.strict:get('0'):call('add', 'x') end");
    admin.expect(r#"lapps_room_commit_duration_seconds_bucket{service="site",le="+Inf"}"#, before + 5.0);
    assert!(admin.sum("lapps_room_commit_duration_seconds_sum") > 0.0);
    drop(ann);
    admin.expect("lapps_room_members", 0);
}

fn failed_commits_are_counted(io: Io) {
    let broker = Redis::start(&[]);
    let (server, admin) = start(Installation::empty(io).ws(json!({"broker": broker.url()})).application(APP));
    let mut ann = Rpc::to(&server, "ann");
    ann.run("kinds.strict:get('a'):call('add', 'x')");
    admin.expect("lapps_room_failed_commits_total", 0);
    broker.call(&["CONFIG", "SET", "maxmemory", "1"]);
    ann.run("kinds.strict:get('a'):send('add', 'y')");
    wait_until("the failure to count", || admin.sum("lapps_room_failed_commits_total") > 0.0);
}
