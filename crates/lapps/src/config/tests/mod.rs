mod files;
mod order;
mod server;
mod services;

use std::fs;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use tempfile::TempDir;

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    overrides: Overrides,
}

/// An installation in a temporary folder.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir_all(home.path("etc/conf")).unwrap();
        home
    }

    fn with(self, relative: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), contents).unwrap();
        self
    }

    fn with_ws_json(contents: impl AsRef<[u8]>) -> Self {
        Self::new().with("etc/conf/ws.json", contents)
    }

    fn with_services(services: &str) -> Self {
        Self::new().with("etc/conf/lapps.json", format!(r#"{{"services": {{{services}}}}}"#))
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn load(&self) -> (Option<Config>, String) {
        self.run("", &[])
    }

    fn config(&self) -> Config {
        clean(self.load())
    }

    /// As `lapps run` loads it.
    fn run(&self, flags: &str, variables: &[(&str, &str)]) -> (Option<Config>, String) {
        self.load_from(&Source::Folder(self.0.path().into()), flags, variables)
    }

    /// As bare `lapps` loads it.
    fn bare(&self, variables: &[(&str, &str)]) -> (Option<Config>, String) {
        let home = [("LAPPS_HOME", self.0.path().to_str().unwrap())];
        self.load_from(&Source::Environment, "", &[variables, &home].concat())
    }

    fn load_from(
        &self,
        source: &Source,
        flags: &str,
        variables: &[(&str, &str)],
    ) -> (Option<Config>, String) {
        let flags = Flags::try_parse_from(["lapps"].into_iter().chain(flags.split_whitespace())).unwrap();
        let lookup =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
        let (config, diagnostics) = load_with(source, &flags.overrides, &lookup);
        (config, self.shown(&diagnostics))
    }

    fn shown(&self, diagnostics: &[Diagnostic]) -> String {
        let text: String = diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")).collect();
        text.replace(self.path("etc/conf/").to_str().unwrap(), "")
    }
}

#[track_caller]
fn clean((config, report): (Option<Config>, String)) -> Config {
    assert_eq!(report, "");
    config.unwrap()
}

#[track_caller]
fn assert_mentions(report: &str, parts: &[&str]) {
    for part in parts {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
}

fn reference() -> String {
    let page = |folder| format!("{}/../../docs/{folder}/configuration.md", env!("CARGO_MANIFEST_DIR"));
    ["reference", "installations"].map(|folder| fs::read_to_string(page(folder)).unwrap()).concat()
}

#[test]
fn the_reference_has_every_key_flag_and_variable() {
    let reference = reference();
    for key in keys::SECTIONS.iter().flat_map(|section| section.known()) {
        let spellings = [format!("`{key}`"), format!(".{key}`"), format!("`{key}.")];
        assert!(spellings.iter().any(|spelling| reference.contains(spelling)), "{key}");
    }
    for flag in Flags::command().get_arguments().filter_map(clap::Arg::get_long) {
        let variable = format!("`LAPPS_{}`", flag.to_uppercase().replace('-', "_"));
        let is_named = [' ', '`'].iter().any(|end| reference.contains(&format!("`--{flag}{end}")));
        assert!(is_named && reference.contains(&variable), "{flag}");
    }
}

#[test]
fn the_examples_in_the_reference_load_cleanly() {
    let reference = reference();
    let examples: Vec<_> =
        reference.split("```json").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let [ws_json, lapps_json] = examples[..] else { panic!("expected an example of each file") };
    let config = Home::with_ws_json(ws_json).with("etc/conf/lapps.json", lapps_json).config();
    assert_eq!(config.start_order(), (vec!["chat".to_owned()], Vec::new()));
}
