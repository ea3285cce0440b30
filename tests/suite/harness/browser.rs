//! Headless Chromium, driven through chromedriver by what a person would read on the page.
//!
//! Pages change as they are watched, so every step looks its element up afresh and tries until it works.

use std::{
    path::Path,
    process::Stdio,
    sync::Mutex,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::in_time;

/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{e007}";

/// Only a page that will never be right takes this long.
const PATIENCE: Duration = Duration::from_secs(45);

/// The pages take two clicks on one spot within this time for a double click.
const DOUBLE_CLICK: Duration = Duration::from_millis(500);

/// Chromium is to talk to the site and to nothing else.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--window-size=1280,900",
];

pub struct Browser {
    driver: Child,
    http: reqwest::Client,
    session: String,
    site: String,
    /// Holds the profile and the downloads.
    folder: TempDir,
    clicked_at: Mutex<Instant>,
}

impl Browser {
    pub async fn start(site: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .env("TMPDIR", folder.path())
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("chromedriver is on the PATH; scripts/test installs it");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = in_time("chromedriver's port", lines.next_line()).await.unwrap().unwrap();
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let (http, session) =
            (super::web::http().build().unwrap(), format!("http://127.0.0.1:{port}/session"));
        let mut browser =
            Self { driver, http, session, site: site.into(), folder, clicked_at: Instant::now().into() };

        let flags: Vec<_> = FLAGS.into_iter().chain(geteuid().is_root().then_some("--no-sandbox")).collect();
        let options = json!({"args": flags, "prefs": {"download.default_directory": browser.folder.path()}});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, path: &str) {
        self.post("/url", json!({"url": format!("{}{path}", self.site)})).await.unwrap();
    }

    /// Clicks the link, button or label with this text, in the open dialog if there is one.
    pub async fn click(&self, text: &str) {
        self.click_on(&Self::control(text)).await;
    }

    /// Clicks it twice, with `between` for what happens meanwhile.
    pub async fn double_click(&self, text: &str, between: impl Future<Output = ()>) {
        let control = Self::control(text);
        self.until(&format!("{control} !== undefined")).await;
        self.wait_out_double_click().await;
        let place = self.read(&format!("{control}.getBoundingClientRect().toJSON()")).await;
        let [x, y] = ["right", "bottom"].map(|edge| place[edge].as_f64().unwrap() - 12.0);
        let click = async |count: u8| {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
                self.devtools("Input.dispatchMouseEvent", event).await;
            }
        };
        click(1).await;
        between.await;
        click(2).await;
    }

    /// Presses Enter on it.
    pub async fn press(&self, text: &str) {
        self.on(&Self::control(text), "value", json!({"text": ENTER})).await;
    }

    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await.unwrap();
    }

    /// Clicks a button that asks first, and then confirms.
    pub async fn confirm(&self, text: &str) {
        self.click(text).await;
        self.click_on("document.querySelector(':popover-open .primary')").await;
    }

    /// Replaces what is in the field with this id.
    pub async fn fill(&self, id: &str, text: &str) {
        let field = format!("document.getElementById({id:?})");
        self.on(&field, "clear", json!({})).await;
        self.on(&field, "value", json!({"text": text})).await;
    }

    /// Sets a field whose keystrokes depend on the browser's language: a list of options, or a date.
    pub async fn pick(&self, id: &str, value: &str) {
        let field = format!("document.getElementById({id:?})");
        self.until(&format!("{field} && ({field}.value = {value:?}) === {field}.value")).await;
        self.read(&format!("{field}.dispatchEvent(new Event('input', {{bubbles: true}}))")).await;
    }

    pub async fn upload(&self, file: &Path) {
        self.on("document.querySelector('[type=file]')", "value", json!({"text": file})).await;
    }

    /// Clicks, and returns the text of the file that is saved.
    pub async fn download(&self, text: &str) -> String {
        self.click(text).await;
        self.patiently("the download", async || {
            let mut files = std::fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
            let file = files.find(|file| file.extension().is_some_and(|extension| extension == "csv"))?;
            // The name may be taken before the content is moved there.
            let content = std::fs::read_to_string(&file).ok().filter(|content| !content.is_empty())?;
            std::fs::remove_file(file).ok().map(|()| content)
        })
        .await
    }

    /// Waits until the element shows this text, with each run of white space as one space.
    pub async fn sees(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector({selector:?})?.innerText.replace(/\\s+/g, ' ')");
        self.until(&format!("{shown}.includes({})", Value::from(text))).await;
    }

    /// Waits until a JavaScript expression is true.
    pub async fn until(&self, expression: &str) {
        self.patiently(expression, async || (self.once_loaded(expression).await? == true).then_some(()))
            .await;
    }

    pub async fn read(&self, expression: &str) -> Value {
        self.evaluate(expression).await.unwrap()
    }

    /// What the console has complained of since the last call, apart from the status of a refusal.
    pub async fn complaints(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"})).await.unwrap();
        let entries = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        entries.map(|entry| entry["message"].to_string()).collect()
    }

    /// Has the browser itself do something, such as emulate a phone.
    pub async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters})).await.unwrap()
    }

    fn control(text: &str) -> String {
        format!(
            "[...(document.querySelector(':popover-open') ?? document).querySelectorAll('a, button, label, summary')]
                .find((it) => it.checkVisibility() && !it.disabled && it.innerText.trim() === {})",
            Value::from(text)
        )
    }

    async fn click_on(&self, element: &str) {
        self.wait_out_double_click().await;
        self.on(element, "click", json!({})).await;
        *self.clicked_at.lock().unwrap() = Instant::now();
    }

    /// A test is quicker than a person who means to click again.
    async fn wait_out_double_click(&self) {
        let over = *self.clicked_at.lock().unwrap() + DOUBLE_CLICK;
        tokio::time::sleep_until(over.into()).await;
    }

    async fn on(&self, element: &str, action: &str, parameters: Value) {
        self.patiently(&format!("{action} on {element}"), async || {
            let found = self.once_loaded(element).await?;
            self.post(&format!("/element/{}/{action}", found[ELEMENT].as_str()?), parameters.clone())
                .await
                .ok()
        })
        .await;
    }

    /// Fails with the page's text, which usually says why.
    async fn patiently<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(done) = attempt().await {
                return done;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("never came: {what}\nthe page: {}", self.read("document.body.innerText").await);
    }

    /// A page shows before its script has run, and a test is quick enough to get in between.
    async fn once_loaded(&self, expression: &str) -> Option<Value> {
        self.evaluate(&format!("document.readyState === 'complete' && ({expression})")).await.ok()
    }

    async fn evaluate(&self, expression: &str) -> Result<Value, Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = self.http.post(format!("{}{path}", self.session)).json(&body).send().await.unwrap();
        let worked = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if worked { Ok(value) } else { Err(value) }
    }
}

impl Drop for Browser {
    /// The group has Chromium's own processes in it too.
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}
