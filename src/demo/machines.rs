//! The demo's sample machines, which call the listener over real HTTP.

use std::time::Duration;

use serde_json::json;
use tokio::task::JoinHandle;

use crate::app::{Session, token};
use crate::domain::expected::csv_file;
use crate::domain::{Problem, Result};
use crate::net::client;
use crate::protocol::{Grant, ImportExpected};
use crate::secrets::{ExposeSecret, Secret};

/// After the first calls, a new machine calls this often, up to a limit.
const LATER_CALL_EVERY: Duration = Duration::from_secs(45);
const LATER_CALLS: u8 = 100;

struct Machine<'a> {
    server_type: &'a str,
    /// Always on loopback.
    ip: &'a str,
    mac: &'a str,
    serial: Option<&'a str>,
}

const fn machine<'a>(server_type: &'a str, ip: &'a str, mac: &'a str) -> Machine<'a> {
    Machine {
        server_type,
        ip,
        mac,
        serial: None,
    }
}

/// A machine of the order in `ORDER`.
const fn ordered<'a>(serial: &'a str, ip: &'a str, mac: &'a str) -> Machine<'a> {
    Machine {
        serial: Some(serial),
        ..machine("web", ip, mac)
    }
}

const ORDER: &str = include_str!("../../assets/demo-order.csv");

/// The machines that call when the demo opens, each after a delay in milliseconds.
const FIRST_CALLS: [(u64, Machine); 11] = [
    (0, machine("web", "127.0.7.14", "52:54:00:ab:cd:ef")),
    (100, machine("db", "127.0.7.15", "52:54:00:12:34:56")),
    // In a network that is approved automatically: one that works, one whose job fails, and a slow one.
    (100, machine("web", "127.0.9.2", "52:54:00:aa:00:01")),
    (100, machine("legacy", "127.0.9.3", "52:54:00:aa:00:02")),
    (100, machine("storage", "127.0.9.4", "52:54:00:aa:00:03")),
    // A machine and its clone.
    (200, machine("web", "127.0.7.31", "00-15-5D-0B-0C-0F")),
    (200, machine("web", "127.0.7.32", "00-15-5D-0B-0C-0F")),
    // A type that the config does not have.
    (200, machine("webb", "127.0.7.40", "52:54:00:77:10:02")),
    // Two of the three machines of the order. A rule approves them, and the third never calls.
    (100, ordered("G0WQJH1", "127.0.6.1", "52:54:00:ee:00:01")),
    (100, ordered("G0WQJH2", "127.0.6.2", "52:54:00:ee:00:02")),
    // A repeat, which joins its first call.
    (200, machine("web", "127.0.7.14", "52:54:00:ab:cd:ef")),
];
const WITH_WRONG_TOKEN: Machine = machine("web", "127.0.7.66", "52:54:00:66:66:66");

/// Imports the order, creates a token for the machines, and starts the task that makes their calls.
pub async fn start(session: &Session) -> Result<JoinHandle<()>> {
    let order = ImportExpected {
        list: "po-4711".parse()?,
        file: "order.csv".into(),
        server_type: Some("web".into()),
        rows: csv_file::read(ORDER, &[])?,
        reason: Some("the demo's order".into()),
    };
    session.ask(order).await?;

    let token = token::create(session, Grant::caller("rack-7")).await?;
    let Some(listener) = session.status().await?.listener else {
        return Err(Problem::unavailable("the demo's listener did not start"));
    };

    let caller = Caller {
        http: client::finish(client::bare_builder().no_proxy())?,
        url: format!("{}/v1/callbacks", listener.url),
    };
    Ok(tokio::spawn(caller.make_all_calls(token.secret)))
}

struct Caller {
    http: reqwest::Client,
    url: String,
}

impl Caller {
    async fn make_all_calls(self, token: Secret) {
        let token = token.expose_secret();
        for (delay, machine) in FIRST_CALLS {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            self.call(token, machine).await;
        }
        self.call("from-an-old-image", WITH_WRONG_TOKEN).await;

        for number in 1..=LATER_CALLS {
            tokio::time::sleep(LATER_CALL_EVERY).await;

            let server_type = if number % 2 == 0 { "web" } else { "db" };
            let ip = format!("127.0.8.{number}");
            let mac = format!("52:54:00:cc:00:{number:02x}");
            self.call(token, machine(server_type, &ip, &mac)).await;
        }
    }

    async fn call(&self, token: &str, machine: Machine<'_>) {
        let facts = machine
            .serial
            .map(|serial| json!({"serial": serial, "vendor": "Dell Inc.", "model": "PowerEdge R650"}));
        let body = json!({"server_type": machine.server_type, "ipaddress": machine.ip, "macaddress": machine.mac, "facts": facts});
        // Not every system has more loopback addresses to call from, so the calls come as if through a proxy.
        let request = self.http.post(&self.url).header("x-forwarded-for", machine.ip);

        // If a call fails, the demo only has one machine less.
        let _ = request.bearer_auth(token).json(&body).send().await;
    }
}
