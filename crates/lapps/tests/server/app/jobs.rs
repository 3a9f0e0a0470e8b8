//! Jobs that can be waited for and cancelled, and tasks with `cron`, `grace` and `spread`.

use super::harness::*;

on_both_reactors!(
    a_job_is_waited_for_or_cancelled,
    a_job_that_a_handler_returns_is_no_body,
    a_job_of_a_connection_ends_with_it,
    a_task_runs_once_for_each_due_time,
    a_task_has_its_grace_before_the_next_begins,
    tasks_spread_only_if_they_ask,
    a_slow_handler_is_named_with_its_line,
);

fn a_job_is_waited_for_or_cancelled(io: Io) {
    let server = serve(
        io,
        "function show(...) return app.json.encode({ count = select('#', ...), all = { ... } }) end",
    );
    let cases = [
        ("show(app.spawn(function(a) app.sleep(0.01) return a, 2 end, 1):wait())", json!([1, 2])),
        ("show(app.spawn(function() return 1 end):wait(5))", json!([1])),
        ("show(select(2, app.spawn(app.sleep, 60):wait(0.01)))", json!(["timeout"])),
        ("show(select(2, app.spawn(error, 'no', 0):wait()))", json!(["no"])),
    ];
    for (code, all) in cases {
        assert_eq!(
            serde_json::from_str::<Value>(&server.evaluate(&format!("return {code}"))).unwrap()["all"],
            all
        );
    }
    let cancelling = "local early = app.spawn(print, 'never')
        local late = app.spawn(function() app.sleep(0.05) print('never') end)
        local waiter = app.spawn(function() return select(2, late:wait()) end)
        assert(early:cancel()) app.sleep(0.01) assert(late:cancel() and not late:cancel()) app.sleep(0.1)
        return waiter:wait() .. ' ' .. select(2, early:wait())";
    assert_eq!(server.evaluate(cancelling), "cancelled cancelled");
    assert_eq!(server.stdout(), "");
    let own = "local job job = app.spawn(function() job:cancel() end) return select(2, job:wait())";
    assert_mentions(&server.evaluate(own), &["by the job itself"]);
    let storm = "for _ = 1, 3 do for _ = 1, 60000 do app.spawn(app.sleep, 60):cancel() end end return 'room'";
    assert_eq!(server.evaluate(storm), "room");
}

/// `app.spawn` returned nothing in the first release.
fn a_job_that_a_handler_returns_is_no_body(io: Io) {
    let routes = "app.get('/bare', function() return app.spawn(os.time) end)
        app.get('/accepted', function() return app.spawn(os.time), 202 end)
        local function job() return app.spawn(os.time) end
        app.get('/auth', { auth = job }, function() return 'in' end)
        app.topic('topic', { allow = job }) app.room('room', { allow = job }) app.rpc('/rpc', {})";
    for middleware in ["", "app.use(function(req, next) return next(req) end)"] {
        let server = serve(io, &format!("{middleware} {routes}"));
        server.visit("/bare").is(404);
        assert_eq!(server.visit("/accepted").is(202).text(), "");
        server.visit("/auth").is(401);
        for (method, params) in [("_subscribe", json!(["topic"])), ("_join", json!(["room", "a"]))] {
            let call = json!({"lapps": 1, "method": method, "params": params});
            assert_eq!(server.connect("/rpc").exchange(&call)["error"]["code"], 403);
        }
    }
}

fn a_job_of_a_connection_ends_with_it(io: Io) {
    let source = "app.ws('/ws/:name', { open = function(conn)
          local name, job = conn.params.name, conn:spawn(function() while true do conn:send('tick') app.sleep(0.01) end end)
          app.spawn(function() print(name .. ' ' .. select(2, job:wait())) end) end })
        app.ws('/waits', { open = function(conn)
          conn:send('in') print('first ' .. select(2, conn:spawn(app.sleep, 600):wait()))
          print('second ' .. select(2, conn:spawn(app.sleep, 600):wait())) end })";
    let mut server = serve(io, source);
    let [mut ann, mut bob] = ["/ws/ann", "/ws/bob"].map(|path| server.connect(path));
    assert_eq!([ann.hear(), bob.hear()], ["tick"; 2]);
    assert_eq!(server.connect("/waits").hear(), "in");
    server.wait_for_stdout("first cancelled\nsecond cancelled");
    drop(ann);
    server.wait_for_stdout("ann cancelled");
    server.reload_with(source);
    (0..50).for_each(|_| assert_eq!(bob.hear(), "tick"));
    drop(bob);
    server.wait_for_stdout("bob cancelled");
}

fn a_task_runs_once_for_each_due_time(io: Io) {
    let source = "app.task('tick', function(task) print(('%d %d'):format(app.now(), task.epoch)) error('no') end, \
                  { cron = '* * * * * *', zone = 'Asia/Kolkata' })";
    let redis = Redis::start(&[]);
    for (count, flags) in [(1, vec![]), (2, vec!["--broker".into(), redis.url()])] {
        let start = |_| home(io, json!({}), source).start_with(|it| it.args(&flags));
        let mut nodes = Vec::from_iter((0..count).map(start));
        let runs = |nodes: &[Server]| {
            let text = String::from_iter(nodes.iter().map(|it| it.stdout()));
            let parse = |(time, epoch): (&str, &str)| (time.parse().unwrap(), epoch.parse().unwrap());
            let mut runs: Vec<(u64, u64)> =
                text.lines().filter_map(|it| it.split_once(' ')).map(parse).collect();
            runs.sort();
            runs
        };
        wait_until("a run", || !runs(&nodes).is_empty());
        let leader = nodes.iter().position(|it| !it.stdout().is_empty()).unwrap();
        (0..5).for_each(|_| _ = nodes[leader].reload_with(source));
        if count > 1 {
            nodes[leader].stop();
        }
        wait_until("more runs", || runs(&nodes).len() >= 4);
        let runs = runs(&nodes);
        // A run that makes up for a due time may share its second with the next.
        assert!(runs.len() as u64 <= runs[runs.len() - 1].0 - runs[0].0 + 2, "{runs:?}");
        assert!(runs.is_sorted_by_key(|it| it.1) && runs[0].1 < runs[runs.len() - 1].1, "{runs:?}");
    }
    for (options, cause) in
        [("cron = '61 * * * *'", "`cron` is"), ("cron = '0 3 * * *', zone = 'Mars'", "`zone`")]
    {
        let home = Installation::empty(io).application(&format!("app.task('t', print, {{ {options} }})"));
        assert_mentions(&Process::finish(&mut home.verb("check"), 1).stderr(), &["app.lua:1", cause]);
    }
}

fn a_task_has_its_grace_before_the_next_begins(io: Io) {
    let source = "app.task('tidy', function(task)
          print('begins') repeat app.sleep(0.01) until task.stopping
          app.spawn(function() app.sleep(0.2) print('ends') end) end, { grace = 60 })
        app.task('stubborn', function() app.sleep(600) end, { grace = 0.05 })";
    let redis = Redis::start(&[]);
    for flags in [vec![], vec!["--broker".into(), redis.url()]] {
        let mut server = home(io, json!({}), source).start_with(|it| it.args(&flags));
        server.wait_for_stdout("begins");
        server.reload_with(source);
        server.wait_for_stdout("ends\nbegins");
        server.wait_for_stderr("the task `stubborn` has not finished within its `grace`");
        server.stop();
        assert_eq!(server.stdout(), "begins\nends\nbegins\nends\n");
    }
}

fn tasks_spread_only_if_they_ask(io: Io) {
    let source = "local worker = math.random(2 ^ 30)
        for i = 1, 6 do app.task('t' .. i, function() print((i > 3 and 'spread ' or 'plain ') .. worker) end, \
          { spread = i > 3 }) end";
    let server = home(io, json!({"workers": {"workers": 3}}), source).start();
    wait_until("all tasks", || server.stdout().lines().count() == 6);
    let (text, mut workers) = (server.stdout(), [0, 0]);
    std::collections::BTreeSet::from_iter(text.lines())
        .iter()
        .for_each(|it| workers[usize::from(it.starts_with('s'))] += 1);
    assert_eq!(workers, [1, 3], "{text}");
}

fn a_slow_handler_is_named_with_its_line(io: Io) {
    let source = "app.ws('/open', { open = function() app.sleep(600) end })
        app.get('/stream', function() return function(write) write('a') app.sleep(600) end end)
        app.get('/slow/:n', function()
          app.sleep(0.5) return 'late' end)
        app.get('/tail', function() return app.sleep(0.5) end)";
    let server = home(io, json!({"slow_handler": 0.05}), source).start();
    let (_socket, mut stream) = (server.connect("/open"), server.dial());
    stream.write(get("/stream")).reply_head();
    server.visit("/slow/1").says("late");
    server.visit("/slow/2").says("late");
    server.wait_for_stderr("app.lua:4 (`slow_handler`)");
    assert_mentions(&server.stderr(), &["warning: a handler of app.get(\"/slow/:n\") has taken"]);
    assert_eq!(server.stderr().matches("`slow_handler`").count(), 1);
    server.visit("/tail").is(404);
    server.wait_for_stderr("a handler of app.get(\"/tail\")");
}
