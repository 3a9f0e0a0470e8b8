//! The leases of tasks.

use super::*;

on_both_reactors!(
    one_node_runs_a_task_and_another_takes_over,
    a_node_that_wakes_from_a_stall_takes_no_further_step,
    a_task_goes_on_after_a_renewal_that_comes_late,
    a_restarted_node_does_not_wait_for_its_former_self,
    a_record_without_an_epoch_holds_until_it_expires,
);

const STEPPING: &str = "app.get('/', print)
    app.task('one', function()
      app.every(0.05, function() print('step') end)
      while true do print('step') app.sleep(0.05) end
    end)";

const RECORD: &str = "lapps:1:lease:{site/one}";

fn stepping(io: Io, redis: &Redis) -> Server {
    join(Installation::empty(io).application(STEPPING), &redis.url())
}

fn one_node_runs_a_task_and_another_takes_over(io: Io) {
    let source = "app.get('/', print)
        app.task('one', function() print('leading') end)
        app.task('each', function() print('following') end, {scope = 'process'})";
    let redis = Redis::start(&[]);
    let mut nodes =
        Vec::from_iter((0..3).map(|_| join(Installation::empty(io).application(source), &redis.url())));
    nodes.iter().for_each(|node| node.wait_for_stdout("following"));
    let take_leader = |nodes: &mut Vec<Server>| {
        let leads = |node: &Server| node.stdout().contains("leading");
        wait_until("a leader", || nodes.iter().any(leads));
        let leader = nodes.remove(nodes.iter().position(leads).unwrap());
        assert!(!nodes.iter().any(leads));
        leader
    };
    let mut leader = take_leader(&mut nodes);
    leader.signal(Signal::HUP);
    wait_until("the new code to lead", || leader.stdout().matches("leading").count() == 2);
    leader.stop();
    take_leader(&mut nodes).signal(Signal::KILL);
    let last = take_leader(&mut nodes);
    redis.call(&["SET", "lapps:1:lease:{site/one}", "another"]);
    last.wait_for_stderr("has lost its lease");
}

fn a_node_that_wakes_from_a_stall_takes_no_further_step(io: Io) {
    let redis = Redis::start(&[]);
    let mut first = stepping(io, &redis);
    first.wait_for_stdout("step");
    let (mut second, record) = (stepping(io, &redis), redis.call(&["GET", RECORD]));
    first.signal(Signal::STOP);
    second.wait_for_stdout("step");
    let steps = first.stdout();
    first.signal(Signal::CONT);
    first.wait_for_stderr("has lost its lease");
    // One step may have begun before the signal.
    let later_steps = first.stdout()[steps.len()..].lines().count();
    assert!(later_steps <= 1, "{later_steps}");

    second.stop();
    wait_until("the first to lead again", || first.stderr().matches("runs on this node").count() == 2);
    let [before, after] = [record, redis.call(&["GET", RECORD])].map(|it| {
        it.split_once(' ').map(|(node, epoch)| (node.to_owned(), epoch.parse::<u64>().unwrap())).unwrap()
    });
    assert!(before.0 == after.0 && before.1 < after.1, "{before:?} {after:?}");
}

/// The node's lease is made to last at the broker, so that it is renewed with the epoch that it had.
fn a_task_goes_on_after_a_renewal_that_comes_late(io: Io) {
    let redis = Redis::start(&[]);
    let server = stepping(io, &redis);
    server.wait_for_stdout("step");
    let record = redis.call(&["GET", RECORD]);
    let prolong = "redis.call('ZADD', KEYS[1], 99999999999999, redis.call('ZRANGE', KEYS[1], 0, 0)[1])";
    let mut cli = std::process::Command::new("redis-cli");
    let mut cli = Process::spawn(cli.args(["-u", &redis.url()]));
    cli.write_stdin(
        format!("MULTI\nEVAL \"{prolong}\" 1 lapps:1:nodes:{{site/}}\nCLIENT PAUSE 20000 WRITE\nEXEC\n")
            .as_bytes(),
    );
    server.wait_for_stderr("has lost its lease");
    redis.call(&["CLIENT", "UNPAUSE"]);
    wait_until("the task to run again", || server.stderr().matches("runs on this node").count() == 2);
    assert_eq!(redis.call(&["GET", RECORD]), record);
    cli.signal(Signal::KILL);
}

/// The former lease is made to last for good, so only knowing that its process has gone can end it.
fn a_restarted_node_does_not_wait_for_its_former_self(io: Io) {
    let redis = Redis::start(&[]);
    let mut former = stepping(io, &redis);
    former.wait_for_stdout("step");
    former.signal(Signal::KILL);
    former.wait(PATIENCE);
    let nodes = "lapps:1:nodes:{site/}";
    redis.call(&["ZADD", nodes, "99999999999999", &redis.call(&["ZRANGE", nodes, "0", "0"])]);
    [nodes, RECORD, "lapps:1:epochs:{site/}"].into_iter().for_each(|key| drop(redis.call(&["PERSIST", key])));
    stepping(io, &redis).wait_for_stdout("step");
}

/// A node of the first release writes such a record, and runs the task for its ten seconds whatever else happens.
fn a_record_without_an_epoch_holds_until_it_expires(io: Io) {
    let redis = Redis::start(&[]);
    redis.call(&["SET", RECORD, "abc"]);
    let server = stepping(io, &redis);
    let is_asked = |calls: &str| calls.split(',').next().unwrap().parse::<u32>().unwrap() >= 3;
    wait_until("three claims", || {
        redis
            .call(&["INFO", "commandstats"])
            .split_once("cmdstat_get:calls=")
            .is_some_and(|it| is_asked(it.1))
    });
    assert_eq!(server.stdout(), "");
    redis.call(&["DEL", RECORD]);
    server.wait_for_stdout("step");
    assert!(redis.call(&["PTTL", RECORD]).parse::<i64>().unwrap() > 0);
}
