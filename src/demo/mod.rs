//! The demo's sample data: a config, some stale temporary hosts, machines that call in, and the job that they get.

mod job;
mod machines;

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
pub use job::run as run_job;
pub use machines::start as start_machines;

use crate::app::session::{Holder, OnPortError};
use crate::app::{Context, Session};
use crate::backends::local::HostFiles;
use crate::config::{Config, Home};
use crate::domain::attempt::Marker;
use crate::domain::time::earlier;
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;
use crate::files;

const CONFIG: &str = include_str!("../../assets/demo.toml");
const HOUR: Duration = Duration::from_secs(3600);

/// Temporary hosts that earlier jobs have left: the name, the last octet of the address, and the hours idle.
const OLD_HOSTS: [(&str, u8, u32); 4] = [
    ("prov_525400de0001", 101, 310),
    ("prov_525400de0002", 102, 96),
    ("prov_525400de0003", 103, 31),
    ("prov_525400de0004", 104, 2),
];

/// Fills an empty home with the sample data, and starts its engine.
pub async fn start_engine(context: &Context, home: &Home) -> Result<Session> {
    write_config(home)?;
    add_old_hosts(home)?;

    let Some(lock) = HomeLock::take(home)? else {
        return Err(Problem::unavailable("the demo's home is in use"));
    };
    let config = Config::load(home)?;
    Session::hold(context, home.clone(), config, lock, Holder::Console, OnPortError::Fail).await
}

/// The config's types run this very binary, which may not be in `PATH`.
fn write_config(home: &Home) -> Result<()> {
    let program = std::env::current_exe()
        .map_err(|error| Problem::unavailable(format!("cannot find hostgate itself: {error}")).caused_by(error))?;
    let quoted = toml_edit::Value::from(program.display().to_string()).to_string();

    let config = CONFIG.replace("\"hostgate\"", &quoted);
    files::replace(&home.config_file(), config.as_bytes())
}

fn add_old_hosts(home: &Home) -> Result<()> {
    let state_dir = home.state_dir();
    let hosts = HostFiles(crate::backends::Files::OnDisk(&state_dir));
    for (name, octet, hours) in OLD_HOSTS {
        let address = IpAddr::from([127, 0, 5, octet]).into();
        let marker = Marker::from_random(octet.into());
        hosts.put(name, &address, &marker, earlier(Timestamp::now(), hours * HOUR))?;
    }
    Ok(())
}
