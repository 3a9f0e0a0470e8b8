//! examples/orders, and the examples of docs/clients.md.

use std::path::Path;

use super::tokens::{Signer, bearer};
use super::upstream::{response, upstream};
use super::*;

on_both_reactors!(the_orders_example_works, the_examples_of_the_page_work);

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn the_orders_example_works(io: Io) {
    let (postgres, folder, home) =
        (Postgres::start(), Path::new(PROJECT).join("examples/orders"), Installation::empty(io));
    postgres.sql(&fs::read_to_string(folder.join("schema.sql")).unwrap());
    let variables = [("DATABASE_URL", postgres.url()), ("JWT_SECRET", "s".repeat(32))];
    let [ann, bob] = ["ann", "bob"].map(|name| {
        let token = Process::finish(Command::new(folder.join("token")).arg(name).envs(variables.clone()), 0);
        token.stdout().trim().to_owned()
    });
    let mut command = home.command();
    let server =
        home.launch(command.arg("run").arg(folder).args(["--listen", "127.0.0.1:0"]).envs(variables));
    let read = |token: &str, path: &str| server.dial().ask(bearer(&format!("GET {path}"), token));
    let order = |token: &str, body: Value| {
        let (mut client, body) = (server.dial(), body.to_string());
        let fields = format!("Authorization: Bearer {token}\r\nContent-Length: {}\r\n", body.len());
        client.write(head("POST /orders", &fields) + &body);
        client
    };

    server.visit("/orders").is(401);
    let mut live = server.connect(&format!("/live?access_token={ann}"));
    live.send(&Frame::new(PING, [])).expect(&Frame::new(PONG, []));
    let placed =
        order(&ann, json!({"sku": "tea", "quantity": 3})).reply().is(201).has("Location", "/orders/1").json();
    assert_eq!((&placed["total"], &placed["customer"]), (&json!("12.30"), &json!("ann")));
    assert_eq!(serde_json::from_str::<Value>(&live.hear()).unwrap(), placed);
    assert_eq!(read(&ann, "/orders/1").json(), placed);
    assert_eq!(read(&ann, "/orders").json(), json!([placed]));
    assert_eq!(read(&ann, "/orders?before=1").json(), json!([]));
    assert_eq!(read(&bob, "/orders").json(), json!([]));
    for path in ["/orders/1", "/orders/x", "/orders/99999999999999999999"] {
        read(&bob, path).is(404);
    }
    for body in [json!(1), json!({"sku": "none", "quantity": 1}), json!({"sku": "tea", "quantity": -1})] {
        order(&bob, body).reply().is(422);
    }

    let rush: Vec<_> = (0..8).map(|_| order(&bob, json!({"sku": "teapot", "quantity": 1}))).collect();
    let mut statuses: Vec<_> = rush.into_iter().map(|mut client| client.reply().status).collect();
    statuses.sort();
    assert_eq!(statuses, [201, 201, 201, 409, 409, 409, 409, 409]);
    assert_eq!(postgres.sql("select stock from products order by sku"), "97\n0");
}

fn the_examples_of_the_page_work(io: Io) {
    let source = examples_of("clients.md");
    let (postgres, redis, signer) = (Postgres::start(), Redis::start(&[]), Signer::ec());
    postgres.sql("create table users (id serial, name text unique); create table events (data jsonb)");
    let keys = json!({"keys": [signer.jwk("1")]}).to_string();
    let variables = [
        ("WEATHER_URL", &*upstream(|request| response(200, "Content-Type: text/plain\r\n", request))),
        ("MODEL_URL", &upstream(|_| response(200, "", "data: Hel\n\ndata: lo\n\n"))),
        ("CACHE_PORT", &redis.address.port().to_string()),
        ("CACHE_HOST", &redis.address.ip().to_string()),
        ("JWKS_URL", &upstream(move |_| response(200, "", &keys))),
        ("DATABASE_URL", &postgres.url()),
        ("REDIS_URL", &redis.url()),
    ];
    let server = start(io, json!({}), &source, &variables);

    assert_mentions(&server.visit("/weather/New%20York").text(), &["GET /?city=New+York "]);
    server.dial().ask(post("/ask", "Hi")).says("Hello");
    server.visit("/ping").says("+PONG");
    assert_eq!(server.dial().ask(post("/users/ann", "")).is(201).json(), json!({"id": 1, "name": "ann"}));
    server.dial().ask(post("/users/ann", "")).is(409);
    assert_eq!(postgres.sql("select data from events"), r#"{"joined": 1}"#);
    assert_eq!(server.dial().ask(post("/visits/home", "")).json(), json!({"visits": 1}));
    let claims =
        json!({"sub": "ann", "email": "ann@example.com", "aud": "shop", "iss": "https://login.example"});
    let me = server.dial().ask(bearer("GET /me", &signer.sign(json!({"alg": "ES256"}), &claims)));
    assert_eq!(me.json(), json!({"id": "ann", "email": "ann@example.com"}));
}
