//! Stages, variables for one machine, and the hand-over to a lasting inventory.

#[cfg(unix)]
mod console;
mod hosts;
#[cfg(unix)]
mod local;
mod names;
mod remote;
#[cfg(unix)]
mod stages;
mod variables;

use serde_json::{Value, json};

use crate::support::awx::{FakeAwx, Host, PRODUCTION, PROVISIONING};
use crate::support::rig::{NO_HOSTS, Rig, text};
use crate::support::site::{machine, send};
use crate::support::{assert_contains, column};

/// It goes on from a type's own keys.
pub const TO_WEB: &str = "handover = { inventory = \"Production\", groups = [\"web\"], name = \"web{n:02}\" }\n";

/// An engine whose type RHEL goes on with `more`, and a controller whose Production has the group web and no host.
pub fn with_group_web(more: &str) -> (FakeAwx, Rig) {
    let (awx, rig) = Rig::on_awx(more);
    awx.remove_all_hosts(PRODUCTION);
    awx.add_group(PRODUCTION, "web");
    (awx, rig)
}

/// A machine calls, and says what it is called.
fn call_as(rig: &Rig, number: u16, hostname: &str) -> String {
    let own = machine(number);
    let path = format!("/v1/phone-home?type=RHEL&mac={}", own.mac);
    let request = rig.server().post_from(&own.ip, &path).basic_auth("", Some(&rig.token));
    text(&send(request.body(format!("hostname={hostname}"))).1["id"]).into()
}

fn actions(callback: &Value) -> Vec<String> {
    column(&callback["timeline"], "action")
}
