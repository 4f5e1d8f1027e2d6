//! The demo's scenery: a config, some stale hosts, and sample machines that call in over real HTTP.

mod job;

use std::time::Duration;

use jiff::Timestamp;
pub use job::run as run_job;
use serde_json::json;

use crate::backends::local::HostFiles;
use crate::config::Home;
use crate::domain::attempt::Marker;
use crate::domain::time::earlier;
use crate::domain::{Problem, Result};
use crate::files;
use crate::net::client;
use crate::secrets::{ExposeSecret, Secret};

const CONFIG: &str = include_str!("../../assets/demo.toml");
const HOUR: Duration = Duration::from_secs(3600);
/// After the opening scene, a new machine calls this often, up to a limit.
const LATECOMER_EVERY: Duration = Duration::from_secs(45);
const LATECOMERS: u8 = 100;

/// Seconds to wait, then a machine's type, address and MAC. All addresses are on loopback.
const OPENING: [(f32, &str, &str, &str); 9] = [
    (0.0, "web", "127.0.7.14", "52:54:00:ab:cd:ef"),
    (0.1, "db", "127.0.7.15", "52:54:00:12:34:56"),
    // In a network that is approved automatically: one that works, one whose job fails, and a slow one.
    (0.1, "web", "127.0.9.2", "52:54:00:aa:00:01"),
    (0.1, "legacy", "127.0.9.3", "52:54:00:aa:00:02"),
    (0.1, "storage", "127.0.9.4", "52:54:00:aa:00:03"),
    // A machine and its clone.
    (0.2, "web", "127.0.7.31", "00-15-5D-0B-0C-0F"),
    (0.2, "web", "127.0.7.32", "00-15-5D-0B-0C-0F"),
    // A type that the config does not have.
    (0.2, "webb", "127.0.7.40", "52:54:00:77:10:02"),
    // A repeat, which joins its first call.
    (0.2, "web", "127.0.7.14", "52:54:00:ab:cd:ef"),
];

/// Name, last octet of the address, and hours idle.
const LEFT_BEHIND: [(&str, u8, u32); 4] = [
    ("prov_525400de0001", 101, 310),
    ("prov_525400de0002", 102, 96),
    ("prov_525400de0003", 103, 31),
    ("prov_525400de0004", 104, 2),
];

/// Writes the config, and the hosts that earlier runs might have left.
pub fn furnish(home: &Home) -> Result<()> {
    let program = std::env::current_exe()
        .map_err(|error| Problem::unavailable(format!("cannot find hostgate itself: {error}")))?;
    let program = toml_edit::Value::from(program.display().to_string()).to_string();
    files::replace(&home.config_file(), CONFIG.replace("\"hostgate\"", &program).as_bytes())?;
    let hosts = HostFiles::new(&home.state_dir());
    for (name, octet, hours) in LEFT_BEHIND {
        hosts.put(
            name,
            &std::net::IpAddr::from([127, 0, 5, octet]).into(),
            &Marker::from_random(octet.into()),
            earlier(Timestamp::now(), hours * HOUR),
        )?;
    }
    Ok(())
}

/// The sample machines, calling the listener at `url`.
pub fn machines(url: String, token: Secret) -> Result<impl Future<Output = ()>> {
    let http = client::finish(client::bare_builder().no_proxy())?;
    let call = move |token: &str, server_type: &str, ip: &str, mac: &str| {
        let body = json!({"server_type": server_type, "ipaddress": ip, "macaddress": mac});
        // Not every system has more loopback addresses to call from, so they come as if through a proxy.
        http.post(format!("{url}/v1/callbacks"))
            .bearer_auth(token)
            .header("x-forwarded-for", ip)
            .json(&body)
            .send()
    };
    // A call that fails only leaves the demo a machine short.
    Ok(async move {
        for (pause, server_type, ip, mac) in OPENING {
            tokio::time::sleep(Duration::from_secs_f32(pause)).await;
            let _ = call(token.expose_secret(), server_type, ip, mac).await;
        }
        let _ = call("from-an-old-image", "web", "127.0.7.66", "52:54:00:66:66:66").await;
        for number in 1..=LATECOMERS {
            tokio::time::sleep(LATECOMER_EVERY).await;
            let (ip, mac) = (format!("127.0.8.{number}"), format!("52:54:00:cc:00:{number:02x}"));
            let _ = call(token.expose_secret(), ["web", "db"][usize::from(number % 2)], &ip, &mac).await;
        }
    })
}
