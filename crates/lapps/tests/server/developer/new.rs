use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

on_both_reactors!(a_new_application_passes_its_check_and_its_tests);

fn a_new_application_passes_its_check_and_its_tests(io: Io) {
    let home = Installation::empty(io);
    let made = Process::finish(home.command().args(["new", "work/my café"]), 0);
    assert_mentions(&made.stderr(), &["lapps run 'work/my café' --watch"]);
    Process::finish(home.command().args(["check", "work/my café"]), 0);
    let tested = Process::finish(home.command().args(["test", "work/my café"]), 0);
    assert_mentions(&tested.stdout(), &["3 passed, 0 failed"]);
    assert_eq!(fs::read_to_string(home.path("work/my café/.lapps/.gitignore")).unwrap(), "/data/\n");
    let client = fs::read_to_string(home.path("work/my café/public/lapps.js")).unwrap();
    assert!(client == page("clients/js/dist/lapps.js"));
}

#[test]
fn an_editor_knows_both_interfaces() {
    let home = Installation::empty(Io::Epoll);
    Process::finish(home.command().args(["new", "site"]), 0);
    for entry in fs::read_dir(in_project("crates/lapps-lua/types")).unwrap().map(Result::unwrap) {
        let copy = home.path("site/.lapps/types").join(entry.file_name());
        assert_eq!(fs::read(&copy).ok(), fs::read(entry.path()).ok(), "{copy:?}");
    }
    // The two mistakes show that it has read the definitions, and must be all that it finds.
    let home = home.file("site/wrong.lua", "require('lapps').sleep('long')\nws:close(1, 'normal')\n");
    let mut server = home.isolated("lua-language-server");
    server.arg("--check").arg(home.path("site")).args(["--checklevel=Hint", "--check_format=json"]);
    server.arg("--logpath").arg(home.path("log")).arg("--metapath").arg(home.path("meta"));
    Process::spawn(&mut server).wait(4 * PATIENCE);
    let found: Value = serde_json::from_slice(&fs::read(home.path("log/check.json")).unwrap()).unwrap();
    let [(file, problems)] = Vec::from_iter(found.as_object().unwrap())[..] else { panic!("{found:#}") };
    let codes = Vec::from_iter(problems.as_array().unwrap().iter().map(|problem| &problem["code"]));
    assert!(file.ends_with("/wrong.lua") && codes == ["param-type-mismatch"; 2], "{found:#}");
}

#[test]
fn nothing_is_overwritten() {
    for taken in ["site", "site/app.lua", "site/.luarc.json", "site/public", "site/.lapps/types/ws.lua"] {
        let home = Installation::empty(Io::Epoll).file(taken, "mine");
        let refusal = Process::finish(home.command().args(["new", "site"]), 1).stderr();
        assert_mentions(&refusal, &[&format!("error: {taken}: this exists already")]);
        assert_eq!(fs::read_to_string(home.path(taken)).unwrap(), "mine");
        assert!(!home.path("site/app_test.lua").exists());
    }
    let home = Installation::empty(Io::Epoll).file("site/README.md", "mine");
    symlink("elsewhere", home.path("site/app.lua")).unwrap();
    Process::finish(home.command().args(["new", "site"]), 1);
    fs::remove_file(home.path("site/app.lua")).unwrap();
    Process::finish(home.command().current_dir(home.path("site")).args(["new", "."]), 0);
    assert!(home.path("site/app.lua").exists() && home.path("site/README.md").exists());
}
