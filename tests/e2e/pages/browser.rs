//! A headless Chromium, driven through chromedriver's WebDriver protocol.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::harness::{Daemon, eventually};
use crate::support::http;

/// The pages need nothing but loopback, so nothing else is within reach.
const FLAGS: [&str; 6] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

type Size = (u32, u32);
const WIDE: Size = (1280, 860);
const NARROW: Size = (390, 1500);

pub struct Browser {
    client: Client,
    session: String,
    _driver: Daemon,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let mut driver = Daemon::start(Command::new("chromedriver").arg("--port=0"), folder);
        let port = driver.wait_for_log(r"started successfully on port (\d+)\.");

        let client = http::client().timeout(Duration::from_secs(300)).build().unwrap();
        let mut browser =
            Browser { client, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.post("", &json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.emulate(WIDE, "light");
        browser.post("/url", &json!({"url": url}));
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: &Value) -> Value {
        let mut response: Value =
            self.client.post(format!("{}{path}", self.session)).json(body).send().unwrap().json().unwrap();
        assert!(response["value"]["error"].is_null(), "{path}: {}", response["value"]["message"]);
        response["value"].take()
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the first element that `selector` finds has `part` in its text, and gives the text.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, part: &str) -> String {
        eventually(&format!("{part:?} in {selector}"), || {
            let text = self.evaluate(&format!("document.querySelector({selector:?})?.textContent"));
            text.as_str().filter(|text| text.contains(part)).map(str::to_owned)
        })
    }

    /// The text of each element that `selector` finds and that is displayed.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        serde_json::from_value(
            self.evaluate(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)")),
        )
        .unwrap()
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: &Value) {
        let found = self.post("/element", &json!({"using": "css selector", "value": selector}));
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{element}/{action}"), body);
    }

    /// Presses keys at the end of an input's text.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", &json!({"text": text}));
    }

    /// Selects all of an input's text, and types over it.
    #[track_caller]
    pub fn type_over(&self, selector: &str, text: &str) {
        const SELECT_ALL: &str = "\u{e009}a\u{e000}";
        self.type_into(selector, &format!("{SELECT_ALL}{text}"));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", &json!({}));
    }

    pub fn reload(&self) {
        self.post("/refresh", &json!({}));
    }

    pub fn download_to(&self, folder: &Path) {
        self.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
    }

    /// The page as the print dialog's defaults give it, which leave backgrounds out.
    pub fn print(&self) -> Vec<u8> {
        let pdf = self.devtools("Page.printToPDF", json!({"printBackground": false}));
        BASE64_STANDARD.decode(pdf["data"].as_str().unwrap()).unwrap()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    fn emulate(&self, (width, height): Size, scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn use_a_phone(&self) {
        self.emulate(NARROW, "light");
    }

    /// Demands that the page fits both screens, follows both colour schemes and has logged no complaint.
    /// Leaves pictures in `target/tmp/screenshots`.
    #[track_caller]
    pub fn assert_presentable(&self, name: &str) {
        let pictures = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        std::fs::create_dir_all(&pictures).unwrap();
        for size in [NARROW, WIDE] {
            let [light, dark] = ["light", "dark"].map(|scheme| {
                self.emulate(size, scheme);
                let picture = self.devtools("Page.captureScreenshot", json!({}));
                let picture = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
                std::fs::write(pictures.join(format!("{name}-{}-{scheme}.png", size.0)), picture).unwrap();
                self.evaluate("getComputedStyle(document.body).backgroundColor")
            });
            assert_ne!(light, dark);
            let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
            assert_eq!(self.evaluate(overflow), 0, "{name} scrolls sideways at {size:?}");
        }
        assert_eq!(self.post("/se/log", &json!({"type": "browser"})), json!([]));
    }
}

impl Drop for Browser {
    /// Chromium would outlive its driver.
    fn drop(&mut self) {
        self.client.delete(&self.session).send().ok();
    }
}
