//! A real HAProxy, with the config that the manual shows.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde_json::json;

use super::NOTE;
use crate::programs::{Daemon, installed, program, source};
use crate::support::eventually;
use crate::support::ports::free_address;
use crate::support::replicas::Replicas;
use crate::support::rig::text;
use crate::support::site::{Listener, Site, client_at, machine, send};

/// The keys of `[listener]` that replicas behind it need.
pub const BEHIND_HAPROXY: &str = "tls = true\ntrusted_proxies = [\"127.0.0.1\"]\n";

pub struct Haproxy {
    pub listener: Listener,
    pub api_url: String,
    statistics: PathBuf,
    _daemon: Daemon,
    _files: Site,
}

impl Haproxy {
    pub fn in_front_of(replicas: &Replicas) -> Self {
        let manual = std::fs::read_to_string(source("docs/operations.md")).unwrap();
        let shown = manual
            .split("```haproxy\n")
            .nth(1)
            .and_then(|rest| rest.split("```").next());
        let files = Site::without_config();
        let certificate = files.write("listener.pem", &replicas[0].read("state/listener-tls.pem"));
        let [machines, operators] = [(); 2]
            .map(|()| free_address())
            .map(|(ip, port)| format!("{ip}:{port}"));

        let statistics = files.path("statistics");
        let mut config = format!("global\n    stats socket {}\n", statistics.display());
        for line in shown.expect("the manual shows a config").lines() {
            let of_each = replicas.all.iter().map(|replica| {
                let address = if line.contains(":8470") {
                    &replica.listener_address
                } else {
                    &replica.api_address
                };
                format!("    server {} {address}\n", replica.name)
            });
            match line.trim_start() {
                first if first.starts_with("server gate1") => config.extend(of_each),
                other if other.starts_with("server ") => {}
                _ => config += &format!("{line}\n"),
            }
        }
        let config = config
            .replace("/etc/haproxy/listener-tls.pem", certificate.to_str().unwrap())
            .replace("bind :8470", &format!("bind {machines}"))
            .replace("bind :8471", &format!("bind {operators}"));

        let mut haproxy = program(&files, installed("proxies/usr/sbin/haproxy"));
        let daemon = Daemon::start(
            &files,
            haproxy.args(["-db", "-f"]).arg(files.write("haproxy.cfg", &config)),
            "log",
        );
        let listener = Listener::at(format!("https://{machines}"));
        let ready = || {
            client_at("127.0.0.1")
                .get(format!("{}/readyz", listener.url))
                .send()?
                .error_for_status()
        };
        eventually(|| ready().map_err(|error| format!("{error}\n{}", files.read("log"))));

        Self {
            listener,
            api_url: format!("https://{operators}"),
            statistics,
            _daemon: daemon,
            _files: files,
        }
    }

    fn wait_until_all_are_up(&self) {
        eventually(|| {
            let (mut socket, mut table) = (UnixStream::connect(&self.statistics).unwrap(), String::new());
            socket.write_all(b"show stat\n").unwrap();
            socket.read_to_string(&mut table).unwrap();
            if table.contains(",DOWN") { Err(table) } else { Ok(()) }
        });
    }
}

#[test]
fn behind_haproxy_a_pin_and_the_callers_address_hold_while_replicas_restart_one_at_a_time() {
    let mut replicas = Replicas::start(&Site::new(&format!("{BEHIND_HAPROXY}{NOTE}")), 2);
    let haproxy = Haproxy::in_front_of(&replicas);
    let mut laptop = replicas.laptop();
    laptop.env.insert("HOSTGATE_SERVER".into(), haproxy.api_url.clone());

    let pin = replicas[0].json(&["status"])["listener"]["fingerprint"].take();
    let caller = Site::without_config();
    let ini = format!(
        "[provision]\nhostname={}\ntoken={}\nserver_type=note\nfingerprint={}\n",
        haproxy.listener.url,
        replicas.token,
        text(&pin)
    );
    caller.write("provision.ini", &ini);

    for index in 0..2 {
        replicas.all[index].stop();
        caller.json(&["call", "--ini", "provision.ini"]);

        let own = machine(index as u16 + 1);
        let forged = haproxy
            .listener
            .post_from(&own.ip, "/v1/callbacks")
            .header("x-forwarded-for", "192.0.2.1");
        let (status, answer) = send(
            forged
                .bearer_auth(&replicas.token)
                .json(&json!({"server_type": "note"})),
        );
        assert_eq!(status, 202, "{answer}");
        assert_eq!(laptop.callback(text(&answer["id"]))["observed_ip"], own.ip);
        laptop
            .run(&["approve", text(&answer["id"]), "--wait"])
            .expect(0, "done");

        replicas.all[index].start();
        haproxy.wait_until_all_are_up();
    }
}
