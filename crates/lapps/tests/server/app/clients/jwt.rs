//! `app.jwt`.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};

use super::tokens::{Signer, bearer, now};
use super::upstream::{response, upstream};
use super::*;

on_both_reactors!(
    claims_are_checked,
    a_socket_closes_at_expiry,
    a_token_is_refreshed,
    keys_rotate_and_outlast_an_outage,
    keys_work_as_issuers_write_them,
    a_warning_says_why_a_key_is_of_no_use,
);

const SECRET: Signer = Signer::Secret("0123456789abcdef0123456789abcdef");

const SOURCE: &str = "
    secret = '0123456789abcdef0123456789abcdef'
    auth = app.jwt { secret = secret }
    local strict = app.jwt { secret = secret, audience = { 'a', 'b' }, issuer = 'i', algorithms = 'HS256' }
    app.get('/', { auth = auth }, function(req) return req.user end)
    app.get('/strict', { auth = strict }, function(req) return req.user end)
    app.rpc('/api', { auth = auth })
    app.ws('/live', { auth = auth, message = function(conn) conn:send(conn.user.id) end })";

fn token(claims: Value) -> String {
    SECRET.sign(json!({"alg": "HS256"}), &claims)
}

fn claims_are_checked(io: Io) {
    let mut server = start(io, json!({}), SOURCE, &[]);
    let ask = |path: &str, token: &str| server.dial().ask(bearer(&format!("GET {path}"), token));
    let good = token(json!({"sub": "ann", "id": "root", "roles": [], "n": u64::MAX}));
    assert_eq!(ask("/", &good).json(), json!({"sub": "ann", "id": "ann", "roles": [], "n": u64::MAX}));
    assert_eq!(ask("/", &token(json!({"sub": 12}))).json()["id"], "12");
    for (path, claims, status) in [
        ("/", json!({"sub": "a", "exp": now() + 600.0, "nbf": now()}), 200),
        ("/", json!({"sub": "a", "exp": i64::MAX}), 200),
        ("/", json!({"sub": "a", "exp": i64::MIN}), 401),
        ("/", json!({"sub": "a", "exp": now() - 1.0}), 401),
        ("/", json!({"sub": "a", "exp": "never"}), 401),
        ("/", json!({"sub": "a", "exp": null}), 401),
        ("/", json!({"sub": "a", "nbf": now() + 600.0}), 401),
        ("/", json!({"sub": "a", "aud": "another service"}), 401),
        ("/", json!({"sub": "a", "nbf": "now"}), 401),
        ("/", json!({"sub": "a", "aud": ["another service"]}), 401),
        ("/", json!({"sub": "a", "aud": 1}), 401),
        ("/", json!({"sub": "a", "aud": []}), 200),
        ("/", json!({"sub": "a", "aud": ""}), 200),
        ("/", json!({"sub": "a", "aud": null}), 200),
        ("/strict", json!({"sub": "a", "aud": [], "iss": "i"}), 401),
        ("/", json!({"id": "a"}), 401),
        ("/", json!({"sub": ""}), 401),
        ("/", json!({"sub": {}}), 401),
        ("/", json!(["a"]), 401),
        ("/strict", json!({"sub": "a", "aud": ["x", "b"], "iss": "i"}), 200),
        ("/strict", json!({"sub": "a", "aud": "x", "iss": "i"}), 401),
        ("/strict", json!({"sub": "a", "aud": "a", "iss": "x"}), 401),
        ("/strict", json!({"sub": "a", "aud": "a"}), 401),
        ("/strict", json!({"sub": "a", "iss": "i"}), 401),
    ] {
        case((path, &claims));
        ask(path, &token(claims)).is(status);
    }
    let (plain, strict) = (json!({"sub": "a"}), json!({"sub": "a", "aud": "a", "iss": "i"}));
    ask("/", &SECRET.sign(json!({"alg": "HS512", "kid": "any"}), &plain)).is(200);
    ask("/strict", &SECRET.sign(json!({"alg": "HS512"}), &strict)).is(401);
    let unsigned = SECRET.sign(json!({"alg": "none"}), &plain);
    for bad in [
        &unsigned[..=unsigned.rfind('.').unwrap()],
        &good[..=good.rfind('.').unwrap()],
        &Signer::Secret("another").sign(json!({"alg": "HS256"}), &plain),
        &SECRET.sign(json!({"alg": "HS256", "crit": ["x"], "x": "y"}), &plain),
        &Signer::ec().sign(json!({"alg": "ES256"}), &plain),
        "é",
    ] {
        ask("/", bad).is(401).has("WWW-Authenticate", "Bearer error=\"invalid_token\"");
    }

    server.visit(&format!("/?access_token={good}")).is(401).has("WWW-Authenticate", "Bearer");
    assert_eq!(server.connect(&format!("/live?access_token={good}")).say("who?"), "ann");
    server.dial().ask(request(&format!("/live?access_token={good}x"))).is(401);
    server.dial().ask(request(&format!("/nowhere?access_token={good}"))).is(404);
    server
        .dial()
        .ask(head("GET /", &format!("Authorization: bearer {good}\r\n")))
        .is(200)
        .lacks("WWW-Authenticate");
    for (statement, complaint) in [
        ("app.jwt { secret = os.getenv('UNSET') }", "either `secret` or `jwks`"),
        ("app.jwt { secret = '' }", "is empty"),
        ("app.jwt { secret = '-----BEGIN PUBLIC KEY-----' }", "use `jwks`"),
        ("app.jwt { secret = secret, algorithms = { 'RS256' } }", "no algorithm for `secret`"),
        ("app.jwt { secret = secret, audience = {} }", "a string or a list"),
        ("app.jwt { jwks = 'keys.json' }", "the URL is not valid"),
    ] {
        assert_mentions(&server.misuse(statement), &[complaint]);
    }
    assert_keeps_secret(&mut server, &good[good.rfind('.').unwrap()..]);
}

fn a_socket_closes_at_expiry(io: Io) {
    let server = start(io, json!({}), SOURCE, &[]);
    // On a busy machine, a token may expire before it arrives.
    wait_until("a token to be in time", || {
        let (exp, mut client) = (now() + 0.3, server.dial());
        let target = format!("/live?access_token={}", token(json!({"sub": "ann", "exp": exp})));
        let is_open = client.ask(request(&target)).status == 101;
        if is_open {
            client.expect_close(4401);
            assert!(now() >= exp);
        }
        is_open
    });
}

fn a_token_is_refreshed(io: Io) {
    let server = start(io, json!({}), SOURCE, &[]);
    let (exp, first) = (now() as u64 + 600, token(json!({"sub": "ann"})));
    let mut client = server.connect(&format!("/api?access_token={first}"));
    let mut refresh =
        |token: &str| client.exchange(&json!({"lapps": 1, "method": "_refresh", "params": [token]}));
    assert_eq!(refresh(&format!("{first}x"))["error"]["code"], 401);
    assert_eq!(refresh(&token(json!({"sub": "ann", "exp": exp})))["result"][0]["exp"], exp);
    server.visit("/gates/next").lacks("WWW-Authenticate");
}

fn keys_rotate_and_outlast_an_outage(io: Io) {
    // What the issuer answers, and how often it was asked.
    let issuer = Arc::new(Mutex::new((Vec::new(), 0)));
    let url = upstream({
        let issuer = issuer.clone();
        move |_| {
            let mut issuer = issuer.lock().unwrap();
            issuer.1 += 1;
            issuer.0.clone()
        }
    });
    let publish = |fields: &str, keys: &[Value]| {
        issuer.lock().unwrap().0 = response(200, fields, json!({"keys": keys}).to_string());
    };
    let fetches = || issuer.lock().unwrap().1;
    let source = "for _, name in ipairs({ '/a', '/b', '/c', '/d' }) do \
                  app.get(name, { auth = app.jwt { jwks = os.getenv('URL') .. name } }, function() return 'in' end) end";
    let server = start(io, json!({"workers": {"workers": 2}}), source, &[("URL", &url)]);
    let status = |path: &str, signer: &Signer, algorithm: &str, id: &str| {
        let token = signer.sign(json!({"alg": algorithm, "kid": id}), &json!({"sub": "ann"}));
        server.dial().ask(bearer(&format!("GET {path}"), &token)).status
    };
    let (rsa, ec, ed) = (Signer::rsa(), Signer::ec(), Signer::ed());

    publish("", &[json!({"kty": "novel"}), SECRET.jwk("s"), rsa.jwk("1"), ed.jwk("2")]);
    assert_eq!([status("/a", &rsa, "RS256", "1"), status("/a", &ed, "EdDSA", "2")], [200, 200]);
    assert_eq!(status("/a", &SECRET, "HS256", "s"), 401);
    assert_eq!(fetches(), 1);

    publish("", &[rsa.jwk("1"), ec.jwk("3")]);
    let rotation = Instant::now();
    assert_eq!(status("/a", &ec, "ES256", "3"), 200);
    assert_eq!(status("/a", &ed, "EdDSA", "2"), 401);
    assert_eq!(status("/a", &rsa, "PS256", "1"), 401);
    assert_eq!(status("/a", &Signer::ec(), "ES256", "3"), 401);
    for id in 10..40 {
        assert_eq!(status("/a", &ec, "ES256", &id.to_string()), 401);
    }
    assert!(fetches() <= 2 + rotation.elapsed().as_secs() / 5);

    publish("Cache-Control: public, max-age=0\r\n", &[ec.jwk("3")]);
    assert_eq!([status("/b", &ec, "ES256", "3"), status("/c", &ec, "ES256", "3")], [200, 200]);
    publish("", &[]);
    assert_eq!(status("/b", &ec, "ES256", "3"), 401, "the key was withdrawn");

    issuer.lock().unwrap().0 = response(500, "", "");
    assert_eq!([status("/c", &ec, "ES256", "3"), status("/c", &ec, "ES256", "3")], [200, 200]);
    server.wait_for_stderr("the old ones stay");
    assert_eq!(status("/d", &ec, "ES256", "3"), 503);
}

/// Each document has the route of its number. Gives the status for a token there.
fn serve_key_sets(io: Io, documents: Vec<String>) -> (Server, impl Fn(&Server, usize, &Signer, &str) -> u16) {
    let source = format!(
        "for number = 0, {} do \
         app.get('/' .. number, {{ auth = app.jwt {{ jwks = os.getenv('URL') .. '/' .. number }} }}, function() return 'in' end) end",
        documents.len() - 1
    );
    let url = upstream(move |request| {
        let number: usize = request.split(' ').nth(1).unwrap()[1..].parse().unwrap();
        response(200, "Cache-Control: max-age=0\r\n", &documents[number])
    });
    let status = |server: &Server, number: usize, signer: &Signer, algorithm: &str| {
        let token = signer.sign(json!({"alg": algorithm, "kid": "k"}), &json!({"sub": "ann"}));
        server.dial().ask(bearer(&format!("GET /{number}"), &token)).status
    };
    (start(io, json!({}), &source, &[("URL", &url)]), status)
}

fn changed_key(signer: &Signer, changes: &Value) -> Value {
    let mut key = signer.jwk("k");
    key.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    key
}

fn member(signer: &Signer, name: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(signer.jwk("k")[name].as_str().unwrap()).unwrap()
}

fn keys_work_as_issuers_write_them(io: Io) {
    let (rsa, ed) = (Signer::rsa(), Signer::ed());
    let ec = std::iter::repeat_with(Signer::ec).find(|it| member(it, "x")[0] == 0).unwrap();
    let with_sign = |signer, name| BASE64_URL_SAFE_NO_PAD.encode([vec![0], member(signer, name)].concat());
    let cases = [
        (&rsa, "RS256", json!({"n": with_sign(&rsa, "n"), "e": "AAEAAQ"})),
        (&rsa, "RS256", json!({"n": BASE64_URL_SAFE.encode(member(&rsa, "n"))})),
        (&rsa, "RS256", json!({"n": BASE64_STANDARD.encode(member(&rsa, "n"))})),
        (&rsa, "RS256", json!({"key_ops": []})),
        (&rsa, "PS256", json!({"alg": "", "use": null, "kid": null, "x5c": "", "crv": ""})),
        (
            &ec,
            "ES256",
            json!({"x": BASE64_URL_SAFE.encode(&member(&ec, "x")[1..]), "y": with_sign(&ec, "y")}),
        ),
        (&ed, "EdDSA", json!({"alg": "Ed25519"})),
        (&ed, "Ed25519", json!({"alg": "Ed25519"})),
        (&ed, "Ed25519", json!({"alg": "EdDSA"})),
    ];
    let for_encryption = changed_key(&rsa, &json!({"use": "enc", "alg": "RSA-OAEP"}));
    let documents = cases.iter().map(|(signer, _, changes)| {
        format!("\u{feff}{}", json!({"keys": [for_encryption, changed_key(signer, changes)]}))
    });
    let (mut server, status) = serve_key_sets(io, documents.collect());
    for (number, (signer, algorithm, changes)) in cases.iter().enumerate() {
        case(changes);
        assert_eq!(status(&server, number, signer, algorithm), 200);
    }
    assert_eq!(status(&server, 7, &Signer::ed(), "Ed25519"), 401);
    server.stop();
    assert!(!server.stderr().contains("app.jwt: "), "there is nothing to warn of");
}

fn a_warning_says_why_a_key_is_of_no_use(io: Io) {
    let (rsa, ec) = (Signer::rsa(), Signer::ec());
    let only = |signer, changes| json!({"keys": [changed_key(signer, &changes)]});
    let short = BASE64_URL_SAFE.encode(&member(&rsa, "n")[..128]);
    let cases = [
        (json!({"keys": []}), "RS256", "`keys` is empty"),
        (only(&rsa, json!({"n": short})), "RS256", "every token gets 401: the key \"k\" has 1024 bits"),
        (only(&rsa, json!({"n": "?"})), "RS256", "`n` that is not base64"),
        (only(&rsa, json!({"key_ops": ["encrypt"]})), "RS256", "is not for signatures"),
        (
            only(&rsa, json!({"alg": "ES256"})),
            "RS256",
            "`alg` \"ES256\", which is not supported for its type",
        ),
        (only(&ec, json!({"y": "AQ"})), "ES256", "not on its curve"),
        (only(&ec, json!({"crv": "P-521"})), "ES512", "`crv` \"P-521\", which is not supported"),
        (json!({"keys": [ec.jwk("k"), 7]}), "RS256", "some keys get 401: key number 2 has the `kty` null"),
    ];
    let documents =
        cases.iter().map(|it| it.0.to_string()).chain([json!({"jwks_uri": "elsewhere"}).to_string()]);
    let (mut server, status) = serve_key_sets(io, documents.collect());
    for (number, (_, algorithm, warning)) in cases.iter().enumerate() {
        assert_eq!([(); 2].map(|()| status(&server, number, &rsa, algorithm)), [401, 401]);
        server.wait_for_stderr(warning);
    }
    assert_eq!(status(&server, cases.len(), &rsa, "RS256"), 503);
    server.wait_for_stderr("the URL that it has as `jwks_uri`");
    server.stop();
    assert_eq!(server.stderr().matches("app.jwt: ").count(), cases.len(), "each is logged once");
}
