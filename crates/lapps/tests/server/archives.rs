//! `lapps pack` and `lapps unpack`. They open no socket, so one reactor's name will do.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::lar::{Entry, encode, entry, tree};
use crate::support::*;

const DESCRIPTOR: &str = r#"{"name": "greeter", "request_target": "/greeter", "protocol": "raw"}"#;
const CODE: &str = "return { onMessage = function(handler) ws:send(handler, 1, require 'lib.grüße') end }";

/// The files of the stored archive, in the order of their names.
const FILES: [(&str, &str); 4] = [
    ("greeter/empty", ""),
    ("greeter/greeter.json", DESCRIPTOR),
    ("greeter/greeter.lua", CODE),
    ("greeter/lib/grüße.lua", "return 'hello'"),
];

fn workshop() -> Installation {
    let home = Installation::empty(Io::Epoll);
    fs::create_dir(home.path("out")).unwrap();
    FILES.iter().fold(home, |home, (path, content)| home.file(&format!("src/{path}"), content))
}

#[track_caller]
fn lapps(home: &Installation, folder: &str, arguments: [&str; 2], code: i32) -> String {
    Process::finish(home.command().current_dir(home.path(folder)).args(arguments), code).stderr()
}

#[track_caller]
fn unpack(home: &Installation, archive: &[u8], code: i32) -> String {
    fs::write(home.path("given.lar"), archive).unwrap();
    lapps(home, "out", ["unpack", "../given.lar"], code)
}

fn greeter() -> Vec<u8> {
    encode(&FILES.map(|(path, content)| entry(path, content)))
}

#[test]
fn pack_writes_the_documented_bytes_however_the_folder_is_typed() {
    let home = workshop().file("src/greeter/.git/HEAD", "left out");
    let home = home.file("src/greeter/.lapps/data/rooms.sqlite", "left out");
    let absolute = home.path("src/greeter").display().to_string();
    let ways = [
        ("src", "greeter"),
        ("src", "./greeter/"),
        ("", "src//greeter/."),
        ("out", &absolute),
        ("src/greeter", "."),
        ("src/greeter", "./"),
        ("src/greeter/lib", ".."),
    ];
    for (folder, typed) in ways {
        case(typed);
        assert_mentions(&lapps(&home, folder, ["pack", typed], 0), &["greeter.lar", "files: 4"]);
        assert_eq!(fs::read(home.path(folder).join("greeter.lar")).unwrap(), greeter());
    }
}

#[test]
fn an_archive_of_version_1_stays_readable() {
    let home = workshop();
    unpack(&home, include_bytes!("fixtures/greeter.lar"), 0);
    assert_eq!(tree(&home.path("out")), tree(&home.path("src")));
}

#[test]
fn large_and_linked_files_come_back_as_they_were() {
    let home = workshop().file("src/greeter/data/noise", noise(MIB + 1)).file("shared/util.lua", "return 1");
    symlink("../../shared/util.lua", home.path("src/greeter/util.lua")).unwrap();
    lapps(&home, "", ["pack", "src/greeter"], 0);
    lapps(&home, "out", ["unpack", "../greeter.lar"], 0);
    assert!(tree(&home.path("out")) == tree(&home.path("src")));
    assert!(!home.path("out/greeter/util.lua").is_symlink());
}

#[test]
fn paths_are_read_as_the_original_packer_leaves_them() {
    let home = workshop();
    let typed = |(path, content): (&str, &str)| entry(format!("./{}", path.replacen('/', "//", 1)), content);
    let mut entries = FILES.map(typed);
    entries.reverse();
    unpack(&home, &encode(&entries), 0);
    assert_eq!(tree(&home.path("out")), tree(&home.path("src")));
}

#[test]
fn pack_refuses_what_could_not_be_deployed() {
    let cases = [
        ("greeter.json", None, "greeter: it has no greeter.json"),
        ("greeter.lua", None, "greeter: it has no greeter.lua"),
        ("greeter.json", Some("{}"), "greeter.json: it has no `name`"),
        ("greeter.json", Some(""), "greeter.json: it has no `name`"),
        ("greeter.json", Some(r#"{"name": "other"}"#), "it has no other.lua"),
        ("greeter.json", Some(r#"{"name": "../greeter"}"#), "greeter.json:1:10: `name` is"),
        (
            "greeter.json",
            Some("{\"name\": \"greeter\",\n\"instances\": -1}"),
            "greeter.json:2:14: `instances`",
        ),
        ("greeter.json", Some("{name}"), "greeter.json:1:2: "),
    ];
    for (file, content, complaint) in cases {
        let home = workshop();
        let path = home.path("src/greeter").join(file);
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        assert_mentions(&lapps(&home, "out", ["pack", "../src/greeter"], 1), &[complaint, "help: "]);
        assert_eq!(tree(&home.path("out")).len(), 0);
    }
    let home = workshop();
    assert_mentions(&lapps(&home, "", ["pack", "absent"], 1), &["absent: cannot open it"]);
    assert_mentions(&lapps(&home, "", ["pack", "src/greeter/empty"], 1), &["not a service's folder"]);
    fs::File::create(home.path("src/greeter/sparse")).unwrap().set_len(4 << 30).unwrap();
    assert_mentions(&lapps(&home, "out", ["pack", "../src/greeter"], 1), &["less than 4 GiB"]);
    symlink("nowhere", home.path("src/greeter/dangling")).unwrap();
    assert_mentions(&lapps(&home, "out", ["pack", "../src/greeter"], 1), &["dangling"]);
    assert_eq!(tree(&home.path("out")).len(), 0);
}

#[test]
fn a_faulty_archive_leaves_nothing_behind() {
    let home = workshop();
    let with = |bad: Entry| encode(&[entry("a/good", "good"), bad]);
    let lying = |lie: fn(&mut Entry)| {
        let mut entry = entry("a/b", vec![0; MIB]);
        lie(&mut entry);
        with(entry)
    };
    let patched = |offset: usize, bytes: &[u8]| {
        let mut archive = greeter();
        archive[offset..][..bytes.len()].copy_from_slice(bytes);
        archive
    };
    let deep = |index| entry(format!("{index}/{}file", "d/".repeat(500)), "");
    let cases = [
        (with(entry("../../escaped", "")), "has a `..`"),
        (with(entry("a/../../../escaped", "")), "has a `..`"),
        (with(entry(home.path("escaped").to_str().unwrap(), "")), "is absolute"),
        (with(entry("a/b\0c", "")), "has a NUL"),
        (with(entry("./", "")), "names no file"),
        (with(entry("", "")), "names no file"),
        (with(entry(b"a/\xff", "")), "not UTF-8"),
        (with(entry("n".repeat(256), "")), "longer than"),
        (with(entry("./a//good", "")), "occurs twice"),
        (with(entry("a", "")), "both a file and a folder"),
        (with(entry("a/good/below", "")), "both a file and a folder"),
        (encode(&Vec::from_iter((0..200).map(deep))), "at most 100000"),
        (lying(|entry| entry.hash[0] ^= 1), "\"a/b\" does not match its hash"),
        (lying(|entry| entry.size += 1), "the size that is declared"),
        (lying(|entry| (entry.size, entry.block[2]) = (0, 0)), "the size that is declared"),
        (lying(|entry| (entry.size, entry.block[2]) = (2 << 20, 0x20)), "the size that is declared"),
        (lying(|entry| entry.size = u64::MAX), "less than 4 GiB"),
        (lying(|entry| entry.block_size = u64::MAX), "incomplete"),
        (lying(|entry| entry.block[20] ^= 1), "damaged"),
        (patched(0, b"PK"), "not a .lar archive"),
        (patched(3, &[2]), "format version 2"),
        (patched(4, &[0xff; 4]), "too long for its entries"),
        (patched(8, &[0xff; 4]), "incomplete"),
        (patched(12, &[0xff; 4]), "at most 100000"),
        (patched(12, &[3]), "does not match its header"),
        (patched(16, &[0; 32]), "does not match its header"),
        ([greeter(), vec![0]].concat(), "after its last file"),
    ];
    for (archive, complaint) in cases {
        assert_mentions(&unpack(&home, &archive, 1), &["given.lar: ", complaint, "help: "]);
        assert!(tree(&home.path("out")).is_empty() && !home.path("escaped").exists());
    }
}

#[test]
fn every_cut_is_incomplete_and_no_flipped_bit_changes_a_file() {
    let (home, whole, mut random) = (workshop(), greeter(), fastrand::Rng::with_seed(1));
    for length in (0..whole.len()).step_by(23) {
        assert_mentions(&unpack(&home, &whole[..length], 1), &["incomplete"]);
    }
    for _ in 0..100 {
        let mut archive = whole.clone();
        archive[random.usize(..whole.len())] ^= 1 << random.u8(..8);
        fs::write(home.path("given.lar"), archive).unwrap();
        let mut command = home.command();
        let mut process =
            Process::spawn(command.current_dir(home.path("out")).args(["unpack", "../given.lar"]));
        // A bzip2 stream has a few bits that mean nothing.
        if process.wait(PATIENCE).code() != Some(1) {
            assert_eq!(tree(&home.path("out")), tree(&home.path("src")));
            fs::remove_dir_all(home.path("out/greeter")).unwrap();
        }
        assert!(tree(&home.path("out")).is_empty());
    }
}

#[test]
fn unpack_writes_neither_over_a_folder_nor_through_a_link() {
    let home = workshop().file("elsewhere/greeter.lua", "mine");
    for target in ["../elsewhere", "../nowhere"] {
        symlink(target, home.path("out/greeter")).unwrap();
        assert_mentions(&unpack(&home, &greeter(), 1), &["greeter: this exists already"]);
        fs::remove_file(home.path("out/greeter")).unwrap();
    }
    assert_eq!(Vec::from_iter(tree(&home.path("elsewhere")).into_values()), [Some(b"mine".to_vec())]);
    unpack(&home, &greeter(), 0);
    assert_mentions(&unpack(&home, &greeter(), 1), &["greeter: this exists already"]);
}
