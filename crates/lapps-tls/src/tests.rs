//! Which certificates a client accepts, of those that the openssl command makes.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use tempfile::TempDir;

use crate::identity::read_chain;
use crate::{Trust, Verification};

const DAY_SECONDS: u64 = 86_400;

const CONFIG: &str = "
[req]
distinguished_name = none
[none]
[authority]
basicConstraints = critical, CA:true
[constrained]
basicConstraints = critical, CA:true
nameConstraints = permitted;DNS:inside.example
[named]
subjectAltName = DNS:other.example
[client]
extendedKeyUsage = clientAuth
";

/// Each has a file's name, a common name, an issuer and its extensions. Without any it is of version 1, until OpenSSL 3.2.
const CERTIFICATES: [(&str, &str, &str, &str); 15] = [
    ("root", "root", "root", "authority"),
    ("impostor", "root", "impostor", "authority"),
    ("middle", "middle", "root", "authority"),
    ("limited", "limited", "root", "constrained"),
    ("own", "db.example", "own", "authority"),
    ("own-twin", "db.example", "own-twin", "authority"),
    ("old-own", "db.example", "old-own", ""),
    ("old", "db.example", "root", ""),
    ("far", "db.example", "middle", ""),
    ("outside", "db.example", "limited", ""),
    ("forged", "db.example", "impostor", ""),
    ("by-leaf", "db.example", "old", ""),
    ("address", "10.0.0.1", "root", ""),
    ("named", "db.example", "root", "named"),
    ("client", "db.example", "root", "client"),
];

fn make_certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("config"), CONFIG).unwrap();
    let openssl = |line: String| {
        let output =
            Command::new("openssl").current_dir(&folder).args(line.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{line}: {}", output.stderr.escape_ascii());
    };
    for (file, name, issuer, extensions) in CERTIFICATES {
        openssl(format!(
            "req -new -config config -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {file}.key \
             -subj /O=x/CN={name} -out csr"
        ));
        let signer = if issuer == file {
            format!("-signkey {file}.key")
        } else {
            format!("-CA {issuer} -CAkey {issuer}.key")
        };
        let extensions = if extensions.is_empty() {
            String::new()
        } else {
            format!("-extfile config -extensions {extensions}")
        };
        openssl(format!("x509 -req -in csr -days 2 -set_serial 1 {signer} {extensions} -out {file}"));
    }
    folder
}

#[test]
fn certificates_are_judged_as_by_openssl() {
    use Verification::{Chain, Full, Nothing};
    let folder = make_certificates();
    for (root, chain, verification, host, days, expected) in [
        ("own", "own", Full, "db.example", 0, "Ok"),
        ("old-own", "old-own", Full, "db.example", 0, "Ok"),
        ("old", "old", Full, "db.example", 0, "Ok"),
        ("root", "old", Full, "db.example", 0, "Ok"),
        ("root", "far middle", Full, "db.example", 0, "Ok"),
        ("root", "address", Full, "10.0.0.1", 0, "Ok"),
        ("root", "named", Full, "other.example", 0, "Ok"),
        ("own", "own", Chain, "10.0.0.1", 0, "Ok"),
        ("root", "far middle", Chain, "10.0.0.1", 0, "Ok"),
        ("root", "own", Nothing, "10.0.0.1", 3, "Ok"),
        ("own", "own", Full, "10.0.0.1", 0, "NotValidForName"),
        ("root", "old", Full, "other.example", 0, "NotValidForName"),
        ("root", "named", Full, "db.example", 0, "NotValidForName"),
        ("own", "own", Chain, "db.example", 3, "Expired"),
        ("root", "old", Chain, "db.example", 3, "Expired"),
        ("root", "own", Chain, "db.example", 0, "UnknownIssuer"),
        ("root", "far", Chain, "db.example", 0, "UnknownIssuer"),
        ("own", "own-twin", Chain, "db.example", 0, "BadSignature"),
        ("root", "forged impostor", Chain, "db.example", 0, "BadSignature"),
        ("root", "by-leaf old", Chain, "db.example", 0, "Err"),
        ("root", "outside limited", Full, "db.example", 0, "NameConstraintViolation"),
        ("root", "client", Chain, "db.example", 0, "InvalidPurpose"),
    ] {
        let mut trust = Trust::verifying(verification);
        trust.add_roots_in(&folder.path().join(root)).unwrap();
        let sent: Vec<_> =
            chain.split(' ').flat_map(|it| read_chain(&folder.path().join(it)).unwrap()).collect();
        let now =
            UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs() + days * DAY_SECONDS));
        let outcome = trust.verify_server_cert(&sent[0], &sent[1..], &host.try_into().unwrap(), &[], now);
        assert!(format!("{outcome:?}").contains(expected), "{chain} under {root} for {host}: {outcome:?}");
    }
}

#[test]
fn a_certificate_with_any_byte_changed_is_refused() {
    let (folder, mut trust) = (make_certificates(), Trust::verifying(Verification::Chain));
    trust.add_roots_in(&folder.path().join("root")).unwrap();
    let is_accepted = |bytes: &[u8]| {
        trust.verify_server_cert(&bytes.into(), &[], &"a".try_into().unwrap(), &[], UnixTime::now()).is_ok()
    };
    for file in ["old", "middle"] {
        let original = read_chain(&folder.path().join(file)).unwrap()[0].to_vec();
        assert!(is_accepted(&original));
        for (place, mask) in (0..original.len()).flat_map(|place| [1, 0x80, 0xff].map(|mask| (place, mask))) {
            let mut changed = original.clone();
            changed[place] ^= mask;
            assert!(!is_accepted(&changed), "{file}: byte {place} ^ {mask}");
        }
    }
}
