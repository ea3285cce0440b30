//! `fanfare serve` on a port of its own, and clients of it.

use std::{fs::File, net::Ipv4Addr};

use fanfare::{
    Fanfare, access,
    model::{Role, Scope},
};
use fanfare_sandbox::{Options, Sandbox};
use reqwest::{Method, RequestBuilder, StatusCode, header::HeaderName};
use serde_json::Value;

use super::{
    Site, eventually,
    rig::{Daemon, Rig},
};

pub const PASSWORD: &str = "correct horse battery";

pub struct Server {
    pub daemon: Daemon,
    pub url: String,
    pub fanfare: Fanfare,
    http: reqwest::Client,
    _sandbox: Option<Sandbox>,
}

/// Somebody who calls the server, with or without credentials.
pub struct Client<'a> {
    server: &'a Server,
    credentials: Option<(HeaderName, String)>,
}

/// Goes through no proxy, and follows no redirect.
#[expect(deprecated, reason = "ring is the workspace's one provider")]
pub fn http() -> reqwest::ClientBuilder {
    // Another test may have been first.
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none())
}

impl Site {
    /// Replaces the settings with a sandbox's, because a daemon does not start without keys.
    pub async fn serve(&self) -> Server {
        let sandbox = Sandbox::start(&self.path("sandbox"), Options::default()).await.unwrap();
        self.configure(&sandbox.config());
        let log = File::create(self.path("log")).unwrap();
        let daemon = Daemon(self.command("serve").stderr(log).spawn().unwrap());
        Server { _sandbox: Some(sandbox), ..Server::of(self, daemon).await }
    }
}

impl Rig {
    pub async fn serve(&self) -> Server {
        Server::of(self, self.start_as(self.command("serve"))).await
    }
}

impl Server {
    pub async fn of(site: &Site, daemon: Daemon) -> Self {
        Self {
            daemon,
            url: site.url().await,
            fanfare: site.open().await,
            http: http().build().unwrap(),
            _sandbox: None,
        }
    }

    pub fn stranger(&self) -> Client<'_> {
        Client { server: self, credentials: None }
    }

    /// A new key, named after its scope.
    pub async fn key(&self, scope: Scope) -> Client<'_> {
        self.bearer(&access::add_key(&self.fanfare, scope.into(), scope).await.unwrap().secret)
    }

    pub fn bearer(&self, secret: &str) -> Client<'_> {
        Client {
            server: self,
            credentials: Some((reqwest::header::AUTHORIZATION, format!("Bearer {secret}"))),
        }
    }

    /// A new user, signed in.
    pub async fn user(&self, name: &str, role: Role) -> Client<'_> {
        access::add_user(&self.fanfare, name, Some(role), PASSWORD).await.unwrap();
        let sign_in =
            access::sign_in(&self.fanfare, name, PASSWORD, Ipv4Addr::LOCALHOST.into()).await.unwrap();
        Client {
            server: self,
            credentials: Some((reqwest::header::COOKIE, format!("fanfare={}", sign_in.secret))),
        }
    }
}

impl Client<'_> {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.server.http.request(method, format!("{}{path}", self.server.url));
        self.credentials.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    /// A request such as `POST /campaigns`, under `/api/v1`.
    pub fn api(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.request(method.parse().unwrap(), &format!("/api/v1{path}"))
    }

    /// The answer to a request without a body, which must succeed.
    pub async fn call(&self, line: &str) -> Value {
        success(self.api(line)).await
    }

    pub async fn send(&self, line: &str, body: Value) -> Value {
        success(self.api(line).json(&body)).await
    }

    pub async fn refused(&self, line: &str, body: Value, status: u16) -> Value {
        problem(self.api(line).json(&body), status).await
    }

    pub async fn download(&self, path: &str) -> String {
        let response = self.api(&format!("GET {path}")).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/csv; charset=utf-8");
        response.text().await.unwrap()
    }

    /// Returns the upload's id.
    pub async fn upload(&self, file: impl Into<reqwest::Body>) -> Value {
        success(self.api("POST /uploads?name=file.csv").body(file)).await["id"].take()
    }

    /// Waits for a job to end, and returns it.
    pub async fn ended(&self, job: Value) -> Value {
        let show = format!("GET /jobs/{}", job["id"]);
        eventually("the job's end", async || {
            Some(self.call(&show).await).filter(|job| !job["ended_at"].is_null())
        })
        .await
    }
}

pub async fn success(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let status = response.status();
    let text = response.text().await.unwrap();
    assert!(status.is_success(), "{status}: {text}");
    if status == StatusCode::NO_CONTENT { Value::Null } else { serde_json::from_str(&text).unwrap() }
}

/// The problem+json that a request must be answered with.
pub async fn problem(request: RequestBuilder, status: u16) -> Value {
    let response = request.send().await.unwrap();
    let actual = response.status();
    let headers = response.headers().clone();
    let problem: Value = response.json().await.unwrap();
    assert_eq!((actual.as_u16(), &problem["status"]), (status, &status.into()), "{problem}");
    assert_eq!(headers["content-type"], "application/problem+json");
    assert_ne!(problem["detail"].as_str().unwrap(), "");
    problem
}
