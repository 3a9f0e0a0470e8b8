use crate::support::*;

#[test]
fn bash_completes_commands_and_flags() {
    let home = Installation::empty(Io::Epoll);
    let script = Process::finish(home.command().args(["completions", "bash"]), 0).stdout();
    let home = home.file("lapps.bash", script);
    for (words, expected) in
        [("lapps ne", "new\n"), ("lapps data ex", "export\n"), ("lapps run --log-f", "--log-format\n")]
    {
        let press_tab = format!(
            r#"source lapps.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _lapps lapps "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(Process::finish(home.isolated("bash").args(["-c", &press_tab]), 0).stdout(), expected);
    }
}

#[test]
fn other_shells_have_a_script_and_an_unknown_one_is_refused() {
    let home = Installation::empty(Io::Epoll);
    for (shell, mark) in [("zsh", "#compdef lapps"), ("fish", "complete -c lapps")] {
        let script = Process::finish(home.command().args(["completions", shell]), 0).stdout();
        assert_mentions(&script, &[mark, "log-format"]);
    }
    assert_mentions(&Process::finish(home.command().args(["completions", "csh"]), 2).stderr(), &["bash"]);
}
