//! The back office, as people use it in Chromium.
//!
//! With `SCREENSHOTS` naming a folder, each page on the way is saved there: light, dark and on a phone.

mod accidents;
mod admin;
mod day;
mod ended_sign_in;
mod imports;
mod look_up;
mod looks;
mod notices;
mod rules;
mod seen;
mod writing;

use std::{ops::Deref, process::Stdio};

use base64::prelude::*;
use fanfare::{access, model::Role};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{
    Db, Site,
    browser::{Browser, ENTER},
    in_time,
    rig::{Daemon, Rig},
    web::{PASSWORD, Server},
};

const MARKUP: &str = "<img class=injected src=x>";
const URDU: &str = "آج رات تک پانچ جی بی مفت";

/// A daemon with two users, and a browser pointed at it.
struct Office {
    browser: Browser,
    _server: Server,
    rig: Rig,
}

impl Deref for Office {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl Office {
    async fn start(rig: Rig) -> Self {
        for (name, role) in [("amina", Role::Admin), ("bilal", Role::Operator)] {
            access::add_user(&rig.fanfare, name, Some(role), PASSWORD).await.unwrap();
        }
        let server = rig.serve().await;
        Self { browser: Browser::start(&server.url).await, _server: server, rig }
    }

    async fn sign_in(&self, name: &str) {
        self.open("/").await;
        if self.read("location.pathname").await == "/" {
            self.click("Sign out").await;
        }
        self.fill("name", name).await;
        self.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        self.sees("h1", "Today").await;
    }

    async fn look_up(&self, number: &str) {
        self.open("/numbers").await;
        self.fill("number", &format!("{number}{ENTER}")).await;
        self.sees("#opt-out", "promotions").await;
    }

    /// What must hold of every page.
    async fn inspect(&self, name: &str) {
        assert_eq!(
            self.read("document.querySelector('.injected')").await,
            json!(null),
            "{name} has a user's markup"
        );
        let unlabelled = "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
            .filter((field) => field.labels.length === 0).map((field) => field.name)";
        assert_eq!(self.read(unlabelled).await, json!([]), "{name} has fields without a label");
        assert_eq!(self.complaints().await, [""; 0], "on {name}");

        for (look, width, scheme) in
            [("phone", 375, "light"), ("dark", 1280, "dark"), ("light", 1280, "light")]
        {
            let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
            self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
            let overflow = self.read("document.documentElement.scrollWidth - innerWidth").await;
            if let Ok(folder) = std::env::var("SCREENSHOTS") {
                let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
                self.devtools("Emulation.setEmulatedMedia", json!({"features": features})).await;
                let shot =
                    self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true})).await;
                let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::write(format!("{folder}/{name}-{look}.png"), png).unwrap();
            }
            assert!(overflow.as_i64().unwrap() <= 0, "{name} is wider than {width} pixels");
        }
    }
}

#[tokio::test]
async fn the_demo_says_how_to_sign_in_to_a_running_campaign() {
    let site = Site::new(Db::Sqlite);
    let mut command = site.command("demo --serve --recipients 600");
    let mut demo = Daemon(
        command.env("TMPDIR", site.path("")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines();
    let mut second_words = Vec::new();
    while second_words.len() < 3 {
        let line = in_time("the demo's welcome", lines.next_line()).await.unwrap().unwrap();
        second_words.extend(line.split_whitespace().nth(1).map(String::from));
    }
    let [address, name, password] = second_words.try_into().unwrap();

    let browser = Browser::start(&address).await;
    browser.open("/").await;
    browser.fill("name", &name).await;
    browser.fill("password", &format!("{password}{ENTER}")).await;
    browser.sees("#running", "Weekend bundle").await;
    assert!(demo.end(Signal::INT).await.success());
}
