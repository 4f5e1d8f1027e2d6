//! Salt, against a stand-in. tests/live/salt has the real one.

mod busy;
#[cfg(target_os = "linux")]
mod keygen;
mod keys;
mod results;
mod states;

use serde_json::Value;

use crate::support::eventually;
use crate::support::salt::{FakeSalt, PENDING, public_key};
use crate::support::site::Site;

const WEB: &str = "[types.web]\nstate = \"web\"\nminions = [\"web*\"]\n";

/// `more` follows the `[salt]` table.
fn site_with_salt(more: &str) -> (FakeSalt, Site) {
    let (salt, site) = (FakeSalt::start(), Site::without_config());
    salt.serve(&site, more);
    (salt, site)
}

/// The newest record of a key under this id, once there is one.
fn record_of(site: &Site, minion: &str) -> Value {
    eventually(|| {
        let rows = site.json(&["callbacks", "--all"]);
        rows.as_array()
            .unwrap()
            .iter()
            .rfind(|row| row["host_name"] == minion)
            .cloned()
            .ok_or(format!("{rows:#}"))
    })
}

/// A minion comes to the master. Returns its callback's id.
fn arrive(salt: &FakeSalt, site: &Site, minion: &str) -> String {
    salt.master().put(PENDING, minion, public_key(minion));
    record_of(site, minion)["id"].as_str().unwrap().to_owned()
}
