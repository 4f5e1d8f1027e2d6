//! `hostgate types add`, and its form in the console.

mod config_file;
#[cfg(unix)]
mod console;
mod flags;
#[cfg(unix)]
mod questions;

use serde_json::Value;

use crate::support::awx::FakeAwx;
use crate::support::site::{Ran, Site};

/// Logged in to the stand-in, with no types. `more` goes on from `[awx]`.
fn logged_in(awx: &FakeAwx, more: &str) -> Site {
    let site = Site::new(&format!(
        "\n[awx]\nurl = \"{}\"\ntoken = \"file:awx-token\"\n{more}",
        awx.url()
    ));
    site.write("awx-token", &awx.token());
    site
}

fn add(site: &Site, line: &str) -> Ran {
    site.run_line(&format!("types add {line}"))
}

/// Checks the exit code and the message, and that the config is as it was.
#[track_caller]
fn refused(site: &Site, line: &str, code: i32, words: &str) -> Ran {
    let before = site.read("config.toml");
    let ran = add(site, line).expect(code, words);
    assert_eq!(site.read("config.toml"), before, "after {line}");
    ran
}

/// The config from its first type on.
fn type_tables(site: &Site) -> String {
    let config = site.read("config.toml");
    config[config.find("[types.").unwrap_or(config.len())..].to_owned()
}

/// The actor, action and target of each audit entry, oldest first.
fn trail(site: &Site) -> Vec<String> {
    let line = |entry: &Value| {
        ["actor", "action", "target"]
            .map(|key| entry[key].as_str().unwrap())
            .join(" ")
    };
    let mut entries = site.json(&["audit"]).as_array().unwrap().clone();
    entries.sort_by_key(|entry| entry["id"].as_str().unwrap().parse::<u64>().unwrap());
    entries.iter().map(line).collect()
}
