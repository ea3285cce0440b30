//! Users, sign-ins, keys and the audit log.

use std::{
    fs::File,
    net::{IpAddr, Ipv4Addr},
};

use cookie::{Cookie, SameSite};
use fanfare::{
    Fanfare, Refusal,
    access::{self, Denied, SIGN_IN_LIFETIME},
    model::{Role, Scope},
};
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::{
    Db, Site, in_time, on_both,
    web::{PASSWORD, problem, success},
};

on_both!(
    a_sign_in_lasts_until_it_is_ended,
    guesses_are_limited_alike_for_every_name,
    there_is_always_an_admin,
    a_key_works_until_it_is_revoked,
    the_audit_log_names_who_did_what,
);

const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

async fn denial(fanfare: &Fanfare, name: &str, password: &str) -> Denied {
    access::sign_in(fanfare, name, password, HERE).await.err().unwrap().downcast().unwrap()
}

async fn a_sign_in_lasts_until_it_is_ended(db: Db) {
    let site = Site::new(db);
    let fanfare = &site.open().await;
    access::add_user(fanfare, "root", None, PASSWORD).await.unwrap();
    access::add_user(fanfare, "Amna", None, PASSWORD).await.unwrap();

    for ending in ["sign out", "expire", "revoke", "new password", "remove"] {
        let secret = access::sign_in(fanfare, " AMNA", PASSWORD, HERE).await.unwrap().secret;
        assert_eq!(access::signed_in(fanfare, &secret).await.unwrap().unwrap().role, Role::Viewer);
        match ending {
            "sign out" => access::sign_out(fanfare, &secret).await.unwrap(),
            "expire" => fanfare.store.shift_clock(SIGN_IN_LIFETIME.try_into().unwrap()),
            "revoke" => drop(site.run("user sign-out amna").await),
            "new password" => {
                drop(access::change_password(fanfare, "amna", PASSWORD, PASSWORD).await.unwrap())
            }
            _ => drop(site.run("user remove amna").await),
        }
        assert_eq!(access::signed_in(fanfare, &secret).await.unwrap(), None, "{ending}");
    }
}

async fn guesses_are_limited_alike_for_every_name(db: Db) {
    let site = Site::new(db);
    let fanfare = &site.open().await;
    access::add_user(fanfare, "amna", None, PASSWORD).await.unwrap();
    let is_limit = |denied: &Denied| matches!(denied, Denied::TooManyAttempts { .. });

    for name in ["amna", "nobody"] {
        let denials = join_all((0..12).map(|_| denial(fanfare, name, "a guess"))).await;
        assert_eq!(denials.into_iter().filter(is_limit).count(), 2, "{name}");
    }
    assert!(is_limit(&denial(fanfare, "amna", PASSWORD).await));
    access::set_password(fanfare, "amna", PASSWORD).await.unwrap();
    access::sign_in(fanfare, "amna", PASSWORD, HERE).await.unwrap();

    site.raw().await.run("UPDATE sign_in_attempts SET attempts = 100").await;
    assert!(is_limit(&denial(fanfare, "amna", PASSWORD).await), "the address has had its share");
    access::sign_in(fanfare, "amna", PASSWORD, [192, 0, 2, 1].into()).await.unwrap();
    fanfare.store.shift_clock(jiff::SignedDuration::from_hours(1));
    assert_eq!(denial(fanfare, "nobody", PASSWORD).await, Denied::Wrong);
}

async fn there_is_always_an_admin(db: Db) {
    let site = Site::new(db);
    let fanfare = &site.open().await;
    let password = File::open(site.write("password", format!("{PASSWORD}\n"))).unwrap();
    assert!(
        site.command("user add amna --password-stdin")
            .stdin(password)
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    assert_eq!(access::sign_in(fanfare, "amna", PASSWORD, HERE).await.unwrap().user.role, Role::Admin);
    for command in ["user remove amna", "user role amna operator"] {
        assert!(site.refuse(command).await.contains("the last admin"));
    }

    access::add_user(fanfare, "bilal", Some(Role::Admin), PASSWORD).await.unwrap();
    let (removal, demotion) =
        tokio::join!(access::remove_user(fanfare, "amna"), access::set_role(fanfare, "bilal", Role::Viewer));
    assert_ne!(removal.is_ok(), demotion.is_ok());
}

#[tokio::test]
async fn names_and_passwords_are_checked() {
    let site = Site::new(Db::Sqlite);
    let fanfare = &site.open().await;
    let field = |error: anyhow::Error| match error.downcast().unwrap() {
        Refusal::Invalid { field, .. } => field,
        other => panic!("{other}"),
    };
    for name in ["", "system:root", "fanfare", "..", "<b>", &"a".repeat(65)] {
        assert_eq!(field(access::add_user(fanfare, name, None, PASSWORD).await.unwrap_err()), "name");
    }
    assert_eq!(field(access::add_user(fanfare, "amna", None, "short").await.unwrap_err()), "password");
    access::add_user(fanfare, "amna", None, PASSWORD).await.unwrap();
    assert_eq!(
        field(access::change_password(fanfare, "amna", "a guess", PASSWORD).await.unwrap_err()),
        "current"
    );
}

async fn a_key_works_until_it_is_revoked(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let secret = site.run("key add reports --scope view").await;
    let client = server.bearer(secret.trim());
    client.call("GET /campaigns").await;

    assert!(site.refuse("key add reports --scope admin").await.contains("already"));
    let kept = format!("SELECT COUNT(*) FROM api_keys WHERE digest = '{}'", secret.trim());
    assert_eq!(site.raw().await.number(&kept).await, 0);
    for command in ["key list --json", "audit export"] {
        let output = site.run(command).await;
        assert!(output.contains("reports") && !output.contains(secret.trim()), "{output}");
    }
    site.run("key revoke reports").await;
    problem(client.api("GET /campaigns"), 401).await;
}

async fn the_audit_log_names_who_did_what(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let amna = server.user("amna", Role::Admin).await;
    let key = server.key(Scope::Admin).await;
    key.send("POST /users", json!({"name": "bilal", "role": "viewer", "password": PASSWORD})).await;
    amna.send("PUT /users/bilal/role", json!({"role": "operator"})).await;
    site.command("user remove bilal").env("SUDO_USER", "chand").output().await.unwrap();

    let mut page = amna.call("GET /audit?subject=user+bilal").await;
    assert_eq!(page["items"], site.json("audit list --subject 'user bilal'").await);
    let brief = |entry: &Value| json!([entry["actor"], entry["action"], entry["old"], entry["new"]]);
    assert_eq!(
        Vec::from_iter(page["items"].take().as_array().unwrap().iter().map(brief)),
        [
            json!(["system:chand", "user.remove", "operator", null]),
            json!(["amna", "user.role", "viewer", "operator"]),
            json!(["key:admin", "user.add", null, "viewer"]),
        ]
    );
    let filters = [
        ("action=key", 1),
        ("action=ke", 0),
        ("action=user.add", 2),
        ("actor=amna", 2),
        ("until=2020-01-01T00:00:00Z", 0),
    ];
    for (filter, entries) in filters {
        let export = amna.download(&format!("/audit/export?{filter}")).await;
        assert_eq!(export.lines().count(), 1 + entries, "{filter}: {export}");
    }
    assert!(!site.run("audit export").await.contains(PASSWORD));
}

#[tokio::test]
async fn another_site_cannot_act_with_a_users_cookie() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let amna = server.user("amna", Role::Operator).await;
    let pause = |header, value: &str| amna.api("POST /campaigns/pause").header(header, value);

    problem(pause("sec-fetch-site", "cross-site"), 403).await;
    problem(pause("sec-fetch-site", "same-site"), 403).await;
    problem(pause("origin", "http://other.example"), 403).await;
    assert_eq!(site.json("audit list --action campaign").await, json!([]));
    success(pause("sec-fetch-site", "same-origin")).await;
    success(pause("origin", &server.url)).await;

    let response = amna.api("GET /campaigns").send().await.unwrap();
    assert!(
        response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'")
    );
    assert_eq!(response.headers()["cache-control"], "no-store");
}

#[tokio::test]
async fn a_client_that_goes_silent_is_cut_off() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let key = site.run("key add uploads --scope operate").await;
    let answer_to = async |request: &str| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        in_time("the server's hanging up", stream.read_to_string(&mut answer)).await.unwrap();
        answer
    };

    let head =
        format!("POST /api/v1/uploads HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n", key.trim());
    let half_a_body = format!("{head}content-length: 24\r\n\r\n03001234567\n");
    let (in_head, in_body) = tokio::join!(answer_to(&head), answer_to(&half_a_body));
    assert_eq!(in_head, "");
    assert!(in_body.contains("the upload stalled"), "{in_body}");
    assert_eq!(site.raw().await.number("SELECT COUNT(*) FROM uploads").await, 0);
}

#[tokio::test]
async fn the_cookie_is_kept_from_scripts_and_from_plain_http_behind_tls() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    access::add_user(&server.fanfare, "amna", None, PASSWORD).await.unwrap();

    for scheme in ["http", "https"] {
        let form = server.stranger().request(Method::POST, "/sign-in").header("x-forwarded-proto", scheme);
        let response = form.form(&[("name", "amna"), ("password", PASSWORD)]).send().await.unwrap();
        let cookie = Cookie::parse(response.headers()["set-cookie"].to_str().unwrap()).unwrap();
        assert_eq!((cookie.http_only(), cookie.same_site()), (Some(true), Some(SameSite::Lax)));
        assert_eq!(cookie.secure().unwrap_or_default(), scheme == "https");
        success(
            server
                .stranger()
                .api("GET /users")
                .header("cookie", format!("theme=dark; {}", cookie.stripped())),
        )
        .await;
    }
}
