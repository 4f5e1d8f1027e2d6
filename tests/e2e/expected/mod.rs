//! Facts, expected lists, rules, notices and two-person approval.

#[cfg(unix)]
mod approvers;
#[cfg(unix)]
mod console;
#[cfg(unix)]
mod facts;
#[cfg(unix)]
mod importing;
#[cfg(unix)]
mod matching;
mod notices;
mod rules;
mod sources;

use serde_json::{Value, json};

use crate::support::rack::{self, RULE};
use crate::support::rig::{Rig, row, text};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, eventually};
use crate::team::shared::API;

/// A type whose job notes each run in the file `ran`, and fails while the file `broken` is there.
const WEB: &str = r#"
[types.web]
command = ["sh", "-c", "echo $HOSTGATE_NAME $HOSTGATE_VAR_RACK >> ran; test ! -e broken"]
allow_vars = ["rack"]
allow_groups = ["edge"]
handover = { inventory = "local:fleet", name = "node{n:02}" }
"#;

/// `more` goes on from `[types.web]`.
fn with_web(more: &str) -> Rig {
    Rig::new(Site::new(&format!("{API}{WEB}{more}")))
}

/// As the list `order`, of type web.
#[track_caller]
fn import(site: &Site, csv: &str) -> Value {
    site.write("order.csv", csv);
    site.json(&["expected", "import", "order.csv", "--list", "order", "--type", "web"])
}

fn listed(site: &Site, name: &str) -> Value {
    row(&site.json(&["expected"]), "name", name).clone()
}

fn warnings(site: &Site, id: &str) -> Vec<String> {
    column(&site.callback(id)["warnings"], "code")
}

fn fleet(site: &Site) -> Vec<String> {
    column(&site.json(&["hosts", "local:fleet"]), "name")
}
