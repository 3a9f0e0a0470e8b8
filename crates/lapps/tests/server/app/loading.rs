//! Files as people save them, and what `lapps run` and `lapps check` say of bad ones.

use std::collections::HashSet;

use super::harness::*;

on_both_reactors!(
    files_load_as_editors_save_them,
    faults_are_named_with_their_line,
    a_file_in_windows_1252_loads_with_a_warning,
    each_state_draws_its_own_numbers
);

const LINES: &str = "local app = require 'lapps'\nlocal word = require 'lib.word'\napp.static('/files', 'my files')\n\
    app.get('/', function() return word .. [[a\nb]] end)\napp.get('/bug', function() error('here') end)\n";

fn files_load_as_editors_save_them(io: Io) {
    for (folder, start, line_end, target) in [
        ("plain", "", "\n", "plain"),
        ("with spaces é", "\u{feff}", "\r\n", "with spaces é/"),
        ("100% (copy) #2", "\u{feff}", "\r", "./100% (copy) #2/app.lua"),
        ("what? a;b", "", "\n", "what? a;b"),
    ] {
        case(folder);
        let saved = |text: &str| format!("{start}{}", text.replace('\n', line_end));
        let home = Installation::empty(io)
            .file(&format!("{folder}/app.lua"), saved(LINES))
            .file(&format!("{folder}/lib/word.lua"), saved("-- a module\nreturn 'é'"))
            .file(&format!("{folder}/my files/a.txt"), "file");
        Process::finish(home.command().args(["check", target]), 0);
        let mut command = home.command();
        let server = home.launch(command.args(["run", target, "--listen", "127.0.0.1:0", "--workers", "1"]));
        server.visit("/").says("éa\nb");
        server.visit("/files/a.txt").says("file");
        server.visit("/bug").is(500);
        server.wait_for_stderr(&format!("{folder}/app.lua:6"));
    }
}

fn a_file_in_windows_1252_loads_with_a_warning(io: Io) {
    let main = b"local app = require 'lapps'\r\nlocal word = require 'word' .. dofile('site/done.lua')\r\n\
        app.get('/', function() return word .. '\xe9' end)";
    let home = Installation::empty(io)
        .application("")
        .file("site/app.lua", main)
        .file("site/word.lua", b"\r\r\rreturn '\x80'")
        .file("site/done.lua", b"return '\xfc'");
    let warnings = ["app.lua:3: the byte 0xE9", "word.lua:4: the byte 0x80", "done.lua:1: the byte 0xFC"];
    let report = Process::finish(&mut home.verb("check"), 1).stderr();
    assert_mentions(&report, &warnings);
    assert_mentions(&report, &["save the file as UTF-8"]);

    let mut server = home.start();
    assert_eq!(server.visit("/").is(200).body, b"\x80\xfc\xe9");
    server.stop();
    assert_mentions(&server.stderr(), &warnings);
    assert_eq!(server.stderr().matches("is not UTF-8").count(), 3, "once for both workers");
}

fn each_state_draws_its_own_numbers(io: Io) {
    let source = "print(math.random())";
    let mut server = home(io, json!({"workers": {"workers": 2}}), source).start();
    server.reload_with(source);
    wait_until("four states", || server.stdout().matches('\n').count() == 4);
    assert_eq!(server.stdout().lines().collect::<HashSet<_>>().len(), 4, "{}", server.stdout());
}

fn faults_are_named_with_their_line(io: Io) {
    for (line, complaint) in [
        ("app.get('/' print)", "')' expected"),
        ("app.gett('/', print)", "gett"),
        ("local\u{a0}function f() end", "invisible character U+00A0"),
        ("\u{200b}app.get('/', print)", "invisible character U+200B"),
        ("require 'absent'", "module 'absent' not found"),
        ("app.get('no-slash', print)", "starts with /"),
        ("app.get('/*a/b', print)", "must come last"),
        ("app.get('/:a', print) app.get('/:b', print)", "such a route already"),
        ("app.get('/')", "must be a function"),
        ("app:get('/', print)", "with a dot"),
        ("app.get('/users/{id}', print)", "/users/:id"),
        ("app.get('/', {}, print, print)", "no more arguments"),
        ("app.ws('/', print, {auth = print})", "no more arguments"),
        ("app.rpc('/', {}, {auth = print})", "no more arguments"),
        ("app.static('/', '.')", "would serve the code"),
        ("app.static('/', '..')", "would serve the code"),
        ("app.shared.count = 0", "app.shared:set"),
        ("app.post('/', {maxbody = 1}, print)", "no option \"maxbody\""),
        ("app.get('/', {origins = 'example.com'}, print)", "a scheme and a host"),
        ("app.static('/', 'absent')", "cannot open the folder"),
        ("app.ws('/', {onMessage = print})", "no option \"onMessage\""),
        ("app.ws('/', {rate = 0})", "above 0"),
        ("app.ws('/', {protocols = {'a\\r\\nb'}})", "must be a token"),
        ("app.rpc('/', {message = print})", "no option \"message\""),
        ("app.rpc('/', {methods = {_own = print}})", "leading _"),
        ("app.every(1, print)", "app.task"),
        ("app.after(1, print)", "app.task"),
        ("app.task('a', print, {scope = 'world'})", "scope"),
    ] {
        let home = Installation::empty(io).application(&format!("\n{line}\n"));
        for verb in ["check", "run"] {
            case((verb, line));
            assert_mentions(&Process::finish(&mut home.verb(verb), 1).stderr(), &["app.lua:2", complaint]);
        }
    }
    let utf16 = Vec::from_iter("\u{feff}return".encode_utf16().flat_map(u16::to_le_bytes));
    for (content, complaint) in [(&b""[..], "no route"), (&utf16, "UTF-8")] {
        let home = Installation::empty(io).file("site/app.lua", content);
        assert_mentions(&Process::finish(&mut home.verb("check"), 1).stderr(), &["app.lua", complaint]);
    }
    let home = Installation::empty(io).application("app.task('job', function() print('ran') end)");
    assert_eq!(Process::finish(&mut home.verb("check"), 0).stdout(), "");
}
