//! `hostgate stack`, with a small script in place of OpenTofu. tests/live has the real tools.

mod hosts;
mod limits;
mod mistakes;
mod rendering;
mod running;
mod slips;

use serde_json::{Value, json};

use crate::support::site::Site;

const MODULE: &str = "modules:\n  - title: m\n    source: acme/box/cloud\n";
const APPLY: [&str; 4] = ["stack", "apply", "site.yml", "--yes"];

/// A home with the script as its tool, and `site.yml`, which goes on from `MODULE`.
fn site_with(config: &str, more: &str) -> Site {
    let mut site = Site::new(config);
    site.env.insert(
        "HOSTGATE_TERRAFORM".into(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stack/tofu").into(),
    );
    site.write("site.yml", &format!("{MODULE}{more}"));
    next_apply_gives(&site, json!({}));
    site
}

fn next_apply_gives(site: &Site, outputs: Value) {
    let marked = |(name, value): (&String, &Value)| (name.clone(), json!({"sensitive": true, "value": value}));
    site.write(
        "wanted",
        &outputs
            .as_object()
            .unwrap()
            .iter()
            .map(marked)
            .collect::<Value>()
            .to_string(),
    );
}

/// The tool's commands so far.
fn calls(site: &Site) -> Vec<String> {
    site.read("calls")
        .lines()
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .collect()
}
