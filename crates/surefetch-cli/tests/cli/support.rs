//! A scratch folder, the binary, and servers for it to talk to.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
pub use surefetch_sandbox::replay::{Act, Replay};
pub use surefetch_sandbox::{Config, Sandbox};
use tokio::runtime::Runtime;

pub const KEY: &str = "k3y-that-must-not-leak";
pub const URL: &str = "https://shop.example/p/7";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn sandbox(config: Config) -> Sandbox {
    RUNTIME
        .block_on(Sandbox::start(Config {
            key: Some(KEY.into()),
            ..config
        }))
        .unwrap()
}

/// Answers take about this many milliseconds.
pub fn taking(ms: u64) -> Config {
    Config {
        latency: Duration::from_millis(ms),
        ..Config::default()
    }
}

pub fn replay(script: impl Into<Vec<Act>>) -> Replay {
    RUNTIME.block_on(Replay::start(script)).unwrap()
}

pub fn page(body: impl AsRef<[u8]>) -> Act {
    Act::answer(
        200,
        &[
            ("x-request-credits", "1"),
            ("x-request-cost", "0.001"),
            ("content-type", "text/plain"),
        ],
        body,
    )
}

pub fn urls(count: usize) -> Vec<String> {
    (0..count)
        .map(|n| format!("https://shop{}.example/p/{n}", n % 5))
        .collect()
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn until(mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(
            started.elapsed() < Duration::from_secs(90),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A user's folder and environment. Every provider's address is a loopback one.
pub struct User {
    folder: tempfile::TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl User {
    /// With a ZenRows account at this address.
    pub fn of(base: impl AsRef<str>) -> User {
        User::without_keys().with_account("zenrows", base)
    }

    pub fn without_keys() -> User {
        let folder = tempfile::tempdir().unwrap();
        User {
            env: vec![(
                "SUREFETCH_STATE_DIR".into(),
                folder.path().join("state").display().to_string(),
            )],
            folder,
        }
    }

    pub fn with_account(self, provider: &str, base: impl AsRef<str>) -> User {
        let name = provider.to_uppercase().replace('-', "_");
        let user = match provider {
            "brightdata" => self.with("BRIGHTDATA_UNLOCKER_ZONE", "zone"),
            "oxylabs" => self
                .with("OXYLABS_USERNAME", "user")
                .with("OXYLABS_PASSWORD", KEY),
            _ => self,
        };
        user.with(&format!("{name}_API_KEY"), KEY)
            .with(&format!("SUREFETCH_{name}_BASE_URL"), base.as_ref())
    }

    pub fn with(mut self, name: &str, value: &str) -> User {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn listing(self, urls: &[impl AsRef<str>]) -> User {
        self.write(
            "urls.txt",
            urls.iter()
                .map(|url| format!("{}\n", url.as_ref()))
                .collect::<String>(),
        );
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn records(&self, name: &str) -> Vec<Value> {
        json_lines(self.read(name).as_bytes())
    }

    pub fn outcomes(&self, name: &str) -> Vec<String> {
        self.records(name)
            .iter()
            .map(|record| record["outcome"].as_str().unwrap().into())
            .collect()
    }

    pub fn report(&self, job: &str) -> Value {
        self.run(&format!("report {job} --json")).expect(0).json()
    }

    /// Starts any program in this folder and environment.
    pub fn start_program<'a>(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Running {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .envs(self.env.clone())
            .current_dir(&self.folder);
        Running(Some(
            command
                .args(arguments)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    /// The arguments are split at spaces.
    pub fn start(&self, arguments: &str) -> Running {
        self.start_program(
            env!("CARGO_BIN_EXE_surefetch"),
            arguments.split_whitespace(),
        )
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments).wait()
    }

    /// Starts a server command, and returns it with its origin and the line that announced it.
    pub fn serve(&self, arguments: &str) -> (Running, String, String) {
        listening(self.start(&format!("{arguments} --listen 127.0.0.1:0")))
    }
}

pub fn listening(mut server: Running) -> (Running, String, String) {
    let lines = BufReader::new(server.child().stderr.as_mut().unwrap()).lines();
    let line = lines
        .map(Result::unwrap)
        .find(|line| line.contains("listening"))
        .expect("the server starts");
    let port: String = line
        .split("127.0.0.1:")
        .nth(1)
        .unwrap()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    (server, format!("http://127.0.0.1:{port}"), line)
}

/// A process that is killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn feed(mut self, bytes: impl AsRef<[u8]>) -> Running {
        self.child()
            .stdin
            .as_mut()
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
        self
    }

    pub fn signal(&mut self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child().id())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Reads standard error up to a line with this text.
    pub fn await_line(&mut self, text: &str) {
        let stderr = BufReader::with_capacity(1, self.child().stderr.as_mut().unwrap());
        assert!(
            stderr.lines().any(|line| line.unwrap().contains(text)),
            "it never said {text}"
        );
    }

    pub fn wait(mut self) -> Ran {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let ran = Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        };
        assert!(
            !ran.stderr.contains(KEY) && !ran.text().contains(KEY),
            "the key was shown: {}",
            ran.stderr
        );
        ran
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn expect(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(
            self.stderr.contains(text) || self.text().contains(text),
            "no `{text}` in:\n{}{}",
            self.stderr,
            self.text()
        );
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

pub fn json_lines(bytes: &[u8]) -> Vec<Value> {
    bytes
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
        .collect()
}

pub fn count(outcomes: &[String], outcome: &str) -> usize {
    outcomes.iter().filter(|found| *found == outcome).count()
}

/// An exact amount of whole credits.
pub fn credits(charge: &Value) -> u64 {
    charge["credits"].as_str().unwrap().parse().unwrap()
}

/// The status, headers and body of one HTTP call.
pub fn http(
    build: impl FnOnce(reqwest::Client) -> reqwest::RequestBuilder,
) -> (u16, reqwest::header::HeaderMap, Vec<u8>) {
    RUNTIME.block_on(async {
        let answer = build(
            reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
        )
        .send()
        .await
        .unwrap();
        (
            answer.status().as_u16(),
            answer.headers().clone(),
            answer.bytes().await.unwrap().into(),
        )
    })
}

/// A ZenRows request to a gateway.
pub fn through(gateway: &str, url: &str) -> String {
    url::Url::parse_with_params(&format!("{gateway}/v1/"), [("apikey", KEY), ("url", url)])
        .unwrap()
        .into()
}

/// An MCP session over the binary's standard input and output.
pub struct Mcp {
    pub server: Running,
    lines: std::io::Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Mcp {
    pub fn start(user: &User, flags: &str) -> Mcp {
        let mut server = user.start(&format!("mcp {flags}"));
        let lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
        let mut mcp = Mcp {
            server,
            lines,
            last_id: 0,
        };
        mcp.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}));
        mcp.write(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        mcp
    }

    pub fn write(&mut self, message: &Value) {
        writeln!(self.server.child().stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    /// The next message. Anything on standard output that is not JSON-RPC fails the test.
    pub fn next(&mut self) -> Value {
        let line = self.lines.next().unwrap().unwrap();
        let message: Value = serde_json::from_str(&line).unwrap();
        assert!(message["jsonrpc"] == "2.0" && !line.contains(KEY));
        message
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        std::iter::repeat_with(|| self.next())
            .find(|message| message["id"] == id)
            .unwrap()["result"]
            .take()
    }

    /// A tool's first block as JSON, and its whole result.
    pub fn call(&mut self, tool: &str, arguments: Value) -> (Value, Value) {
        let result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap();
        (
            serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            result,
        )
    }
}
