//! examples/orders, and the examples of docs/reference/clients.md.

use std::path::Path;

use super::tokens::{Signer, bearer};
use super::upstream::{response, upstream};
use super::*;

on_both_reactors!(the_orders_example_works, the_examples_of_the_page_work);

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn the_orders_example_works(io: Io) {
    let postgres = Postgres::start();
    for url in [None, Some(postgres.url())] {
        case(&url);
        let home = Installation::empty(io);
        let folder = Path::new(PROJECT).join("examples/orders");
        Process::finish(Command::new("cp").arg("-r").arg(folder).arg(home.path("shop")), 0);
        let _ = fs::remove_dir_all(home.path("shop/.lapps"));
        let mut command = home.command();
        command.args(["run", "shop", "--listen=127.0.0.1:0"]).env("WEBHOOK_SECRET", "sesame");
        try_shop(&home.launch(command.envs(url.map(|it| ("DATABASE_URL", it)))));
    }
    assert_eq!(postgres.sql("select stock from products order by sku"), "40\n97\n0");
}

fn try_shop(server: &Server) {
    let send = |line: &str, fields: &str, body: &str| {
        let mut client = server.dial();
        client.write(head(line, &format!("{fields}Content-Length: {}\r\n", body.len())) + body);
        client
    };
    let enter = |path: &str, name: &str, password: &str| {
        send(&format!("POST {path}"), "", &json!({"name": name, "password": password}).to_string()).reply()
    };
    let cookie = |reply: Reply| {
        format!("Cookie: {}\r\n", reply.is(200).header("Set-Cookie").unwrap().split(';').next().unwrap())
    };
    let order = |who: &str, body: Value| send("POST /orders", who, &body.to_string());

    server.visit("/orders").is(401);
    let bob = cookie(enter("/signup", "bob", "battery staple"));
    enter("/signup", "ann", "correct horse").is(200);
    enter("/signup", "ann", "another horse").is(409);
    enter("/login", "ann", "another horse").is(401);
    let ann = cookie(enter("/login", "ann", "correct horse"));
    let placed = order(&ann, json!({"sku": "tea", "quantity": 3})).reply().is(201).json();
    assert_eq!((&placed["total"], &placed["customer"]), (&json!(1230), &json!("ann")));
    assert_eq!(send("GET /orders", &ann, "").reply().json(), json!([placed]));
    assert_eq!(send("GET /orders", &bob, "").reply().json(), json!([]));
    for body in [json!(1), json!({"sku": "tea", "quantity": -1})] {
        order(&bob, body).reply().is(422);
    }

    let path = format!("/orders/{}/attachment", placed["id"].as_str().unwrap());
    let form =
        "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"../a.txt\"\r\n\r\nnote\r\n--b--";
    send(&format!("GET {path}"), &ann, "").reply().is(404);
    send(&format!("POST {path}"), &format!("{ann}Content-Type: multipart/form-data; boundary=b\r\n"), form)
        .reply()
        .is(200);
    send(&format!("GET {path}"), &ann, "").reply().says("note");
    send(&format!("GET {path}"), &bob, "").reply().is(404);
    send("POST /webhooks/paid", "X-Signature: 00\r\n", "{}").reply().is(401);
    send("POST /logout", &ann, "").reply().is(204);
    send("GET /orders", &ann, "").reply().is(401);

    let rush: Vec<_> = (0..8).map(|_| order(&bob, json!({"sku": "teapot", "quantity": 1}))).collect();
    let mut statuses: Vec<_> = rush.into_iter().map(|mut client| client.reply().status).collect();
    statuses.sort();
    assert_eq!(statuses, [201, 201, 201, 409, 409, 409, 409, 409]);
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
