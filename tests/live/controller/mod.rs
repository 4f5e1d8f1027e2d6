//! Scenarios on a real AWX, with hostgate logged in as an ordinary user.

mod cleanup;
mod expected;
mod fixture;
mod handover;
mod jobs;
mod launching;
mod lists;
mod proxied;
mod replicas;
mod shift;
mod templates;
mod workflows;

use fixture::RealAwx;
use serde_json::{Value, json};

use crate::support::site::Site;

const RHEL: &str = "[types.RHEL]\ntemplate = \"Provision Linux\"\n";

/// An organization, its template that runs `playbook`, and a home whose type RHEL maps to it.
/// `more` goes on from `[types.RHEL]`.
fn provisioning(playbook: &str, more: &str) -> (RealAwx, Value, Site) {
    let awx = RealAwx::set_up();
    let template = awx.add_template("Provision Linux", playbook, json!({}));
    let site = awx.site(&format!("{RHEL}{more}"));
    (awx, template, site)
}

/// Starts a job that is not hostgate's, and that runs until the organization is removed.
fn occupy(awx: &RealAwx, template: &Value, host: &str) -> Value {
    let job = awx.launch(template, host, json!({"hold_seconds": 900}));
    awx.wait_for_status(&job, "running");
    job
}

/// What hostgate calls this job.
fn job_id(job: &Value) -> String {
    format!("awx:{}", job["id"])
}
