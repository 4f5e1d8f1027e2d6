//! A throwaway hostgate home, and the real binary run on it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::awx::FakeAwx;
use super::database::Database;
use super::eventually;

pub const BINARY: &str = env!("CARGO_BIN_EXE_hostgate");

/// The first line of a config whose store is in PostgreSQL.
pub const STORE_URL: &str = "store.url = \"env:DATABASE_URL\"\n";

/// Longer than any command of the tests and the benchmarks, some of which wait for many real jobs.
const LONGEST_COMMAND: Duration = Duration::from_secs(600);

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// Checks the exit code, and that the output or the errors say `words`.
    #[track_caller]
    pub fn expect(self, code: i32, words: &str) -> Self {
        assert!(
            self.code == code && (self.out.contains(words) || self.err.contains(words)),
            "wanted exit {code} and {words:?}: {self:#?}"
        );
        self
    }
}

pub fn finish(command: &mut Command, input: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that fails early never reads its input.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    wait_for_end(child)
}

/// Waits for the command to end. After `LONGEST_COMMAND` it kills the command and panics. Otherwise a `serve` that starts when
/// it should have refused would hang the whole run.
#[track_caller]
pub fn wait_for_end(mut child: Child) -> Ran {
    let deadline = Instant::now() + LONGEST_COMMAND;
    let [out, err] = [read_to_end(child.stdout.take()), read_to_end(child.stderr.take())].map(|text| {
        text.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .ok()
    });
    let (Some(out), Some(err)) = (out, err) else {
        child.kill().unwrap();
        child.wait().unwrap();
        panic!("the command had not ended after {LONGEST_COMMAND:?}");
    };
    let code = child.wait().unwrap().code().unwrap_or(-1);
    Ran { code, out, err }
}

/// Gives the text once the pipe has closed. With no pipe, the text is empty.
fn read_to_end(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    receiver
}

pub struct Site {
    folder: tempfile::TempDir,
    /// The whole environment of every command: no session bus, proxy or real home leaks in.
    pub env: BTreeMap<String, String>,
    /// `HOSTGATE_UNDER_TEST` puts another build in the place of `BINARY`, such as an installed one.
    pub program: String,
    /// Under `tests/live/with-postgres`, the store of each config that `configure` writes.
    pub database: Option<Database>,
}

impl Site {
    /// The config starts with a `[listener]` table on a free port, so `config` may begin with more of its keys.
    pub fn new(config: &str) -> Self {
        let site = Self::without_config();
        site.configure(config);
        site
    }

    pub fn without_config() -> Self {
        Self::in_folder(tempfile::tempdir().unwrap())
    }

    pub fn in_folder(folder: tempfile::TempDir) -> Self {
        let home = folder.path().display().to_string();
        let path = if cfg!(windows) {
            // With `true` and `false`, and without any other Unix tools that this machine may have.
            let system = std::env::var("SystemRoot").unwrap();
            format!(
                r"{}/tests/support/windows;{system}\System32",
                env!("CARGO_MANIFEST_DIR")
            )
        } else {
            std::env::var("PATH").unwrap()
        };
        let env = [
            ("PATH", path.as_str()),
            ("HOME", &home),
            ("HOSTGATE_HOME", &home),
            ("USER", "tester"),
            ("LANG", "C.UTF-8"),
            ("TZ", "UTC"),
            // No test may reach a cloud's metadata service or this machine's TPM.
            ("HOSTGATE_METADATA_URL", "http://127.0.0.1:9"),
            ("TPM2TOOLS_TCTI", "swtpm:path=/nonexistent"),
        ];
        let mut env: BTreeMap<_, _> = env
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        env.insert("DBUS_SESSION_BUS_ADDRESS".into(), format!("unix:path={home}/no-bus"));
        // No program can use the network on Windows without the first, and none finds `cmd` as `cmd.exe` without the last.
        for name in ["SystemRoot", "TEMP", "PATHEXT"] {
            env.extend(std::env::var(name).map(|value| (name.to_owned(), value)));
        }

        let database = Database::if_wanted();
        env.extend(database.iter().map(|database| ("DATABASE_URL".into(), database.url())));
        Self {
            folder,
            env,
            database,
            program: std::env::var("HOSTGATE_UNDER_TEST").unwrap_or_else(|_| BINARY.into()),
        }
    }

    /// Logged in to the stand-in, with type RHEL mapped to its default template. `more` goes on from `[types.RHEL]`.
    pub fn on_awx(awx: &FakeAwx, more: &str) -> Self {
        let site = Self::without_config();
        site.write("awx-token", &awx.token());
        site.configure(&format!(
            "[awx]\nurl = \"{}\"\ntoken = \"file:awx-token\"\n\n\
             [types.RHEL]\ntemplate = \"Provision Linux\"\ncredentials = [\"Linux Default Root\"]\n{more}",
            awx.url()
        ));
        site
    }

    pub fn configure(&self, config: &str) {
        self.write(
            "config.toml",
            &format!("[listener]\nbind = \"127.0.0.1:0\"\n{config}\n"),
        );
        if self.env.contains_key("DATABASE_URL") {
            self.use_database();
        }
    }

    /// Has the config name the database at `DATABASE_URL`.
    pub fn use_database(&self) {
        self.write("config.toml", &format!("{STORE_URL}{}", self.read("config.toml")));
    }

    /// Replaces the first `old` in the config.
    #[track_caller]
    pub fn edit_config(&self, old: &str, new: &str) {
        let config = self.read("config.toml");
        super::assert_contains(&config, old);
        self.write("config.toml", &config.replacen(old, new, 1));
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a private, executable file in one step.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let (path, draft) = (self.path(name), self.path(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text).unwrap();
        #[cfg(unix)]
        fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.root());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, "")
    }

    /// `line` is split as a shell would split it.
    pub fn run_line(&self, line: &str) -> Ran {
        let words = shell_words::split(line).unwrap();
        self.run(&Vec::from_iter(words.iter().map(String::as_str)))
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Ran {
        finish(&mut self.command(args), input)
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).expect(0, "").json()
    }

    /// Makes a token: `args` are its name and any flags.
    #[track_caller]
    pub fn token(&self, args: &[&str]) -> String {
        self.run(&[&["token", "create"], args].concat())
            .expect(0, "hg_")
            .out
            .trim()
            .to_owned()
    }

    /// Starts `hostgate serve`, and returns once it answers. Its log is `serve.log`.
    pub fn serve(&self) -> Server {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("serve.log"))
            .unwrap();
        let child = self
            .command(&["serve"])
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Server {
            child,
            listener: Listener::at(String::new()),
        };
        server.listener = eventually(|| {
            assert!(
                server.child.try_wait().unwrap().is_none(),
                "serve ended:\n{}",
                self.read("serve.log")
            );
            self.listener().ok_or_else(|| self.read("serve.log"))
        });
        server
    }

    /// The listener of whichever process runs this home's engine.
    pub fn listener(&self) -> Option<Listener> {
        let status: Value = serde_json::from_str(&self.run(&["status", "--json"]).out).ok()?;
        let scheme = if status["listener"]["fingerprint"].is_null() {
            "http"
        } else {
            "https"
        };
        Some(Listener::at(format!(
            "{scheme}://{}",
            status["listener"]["bound"].as_str()?
        )))
    }

    pub fn callback(&self, id: &str) -> Value {
        self.json(&["show", id])
    }

    /// Waits until the callback's `field` holds `text`, and returns the callback.
    #[track_caller]
    pub fn wait_for(&self, id: &str, field: &str, text: &str) -> Value {
        eventually(|| {
            let callback = self.callback(id);
            let holds = callback[field].as_str().is_some_and(|value| value.contains(text));
            if holds {
                Ok(callback)
            } else {
                Err(format!("{field} should hold {text:?} in {callback:#}"))
            }
        })
    }
}

/// Sample machine `number`: its MAC, loopback address and temporary host name.
pub struct Machine {
    pub mac: String,
    pub ip: String,
    pub host: String,
}

pub fn machine(number: u16) -> Machine {
    let [high, low] = number.to_be_bytes();
    Machine {
        mac: format!("52:54:00:00:{high:02x}:{low:02x}"),
        ip: format!("127.1.{high}.{low}"),
        host: format!("prov_52540000{number:04x}"),
    }
}

/// A client that calls from the given loopback address.
pub fn client_at(ip: &str) -> Client {
    let from: std::net::IpAddr = ip.parse().unwrap();
    if let Err(error) = std::net::UdpSocket::bind((from, 0)) {
        panic!("this machine lacks the address {ip} ({error}); on macOS, run tests/support/macos-loopback first");
    }
    let builder = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .local_address(from);
    builder
        .tls_certs_only([])
        .tls_danger_accept_invalid_certs(true)
        .timeout(super::PATIENCE)
        .build()
        .unwrap()
}

/// The status, and the body as JSON or else as a string.
pub fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

#[derive(Clone)]
pub struct Listener {
    pub url: String,
}

impl Listener {
    pub fn at(url: String) -> Self {
        Self { url }
    }

    pub fn post_from(&self, ip: &str, path: &str) -> RequestBuilder {
        client_at(ip).post(format!("{}{path}", self.url))
    }

    /// Posts any JSON to `/v1/callbacks` from `ip`.
    pub fn post_callback(&self, ip: &str, token: &str, body: &Value) -> (u16, Value) {
        send(self.post_from(ip, "/v1/callbacks").bearer_auth(token).json(body))
    }

    /// A clean call from sample machine `number`. Returns the callback's id.
    #[track_caller]
    pub fn call(&self, token: &str, server_type: &str, number: u16) -> String {
        let Machine { mac, ip, .. } = machine(number);
        let (status, answer) = self.post_callback(
            &ip,
            token,
            &json!({"server_type": server_type, "ipaddress": ip, "macaddress": mac}),
        );
        assert_eq!(status, 202, "{answer}");
        answer["id"].as_str().unwrap().to_owned()
    }
}

/// A running `hostgate serve`. Dropping it is `kill -9`.
pub struct Server {
    child: Child,
    listener: Listener,
}

impl std::ops::Deref for Server {
    type Target = Listener;

    fn deref(&self) -> &Listener {
        &self.listener
    }
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[cfg(unix)]
    pub fn send_sigterm(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Stops the process where it is, as a paused virtual machine would be.
    #[cfg(unix)]
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    #[cfg(unix)]
    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    pub fn wait(mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
