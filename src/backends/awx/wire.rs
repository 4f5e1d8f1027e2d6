//! The parts of AWX's JSON that we read. Fields differ by version and by kind of job, so most are optional.
//!
//! Each row requires a few that every version has, so that some other JSON is never taken for an empty row.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::clock::ControllerClock;
use crate::domain::job::{Backend, Job, JobId, JobInputs, JobStatus, WORKFLOW_KIND};
use crate::domain::variables::Variables;
use crate::secrets::masking::mask;

#[derive(Deserialize)]
pub struct Page<T> {
    pub next: Option<String>,
    pub results: Vec<T>,
}

/// A related object, as `summary_fields` and launch defaults show it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Related {
    pub id: Option<u64>,
    pub name: Option<String>,
    pub username: Option<String>,
    pub status: Option<String>,
    pub finished: Option<Timestamp>,
    pub count: u64,
    /// The first few of a list, such as a host's groups.
    pub results: Vec<Related>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub unified_job_type: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub edit: Option<bool>,
    pub start: Option<bool>,
    #[serde(rename = "use")]
    pub use_it: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub organization: Related,
    pub inventory: Related,
    pub created_by: Related,
    pub last_job: Related,
    pub groups: Related,
    pub job: Related,
    pub unified_job_template: Related,
    pub source_workflow_job: Related,
    pub approved_or_denied_by: Related,
    pub credentials: Vec<Related>,
    pub credential_type: Related,
    pub user_capabilities: Capabilities,
}

/// An inventory, credential, template or group, as a list shows it.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Object {
    pub id: u64,
    pub name: String,
    pub kind: Option<String>,
    #[serde(default)]
    pub total_hosts: u64,
    #[serde(default)]
    pub credential_type: u64,
    /// Of a credential: whether its type is a cloud one, as every custom type is, or is for Kubernetes.
    pub cloud: Option<bool>,
    pub kubernetes: Option<bool>,
    #[serde(default)]
    pub inputs: Variables,
    #[serde(default)]
    pub allow_simultaneous: bool,
    #[serde(default)]
    pub summary_fields: Summary,
}

#[derive(Debug, Deserialize)]
pub struct HostRow {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub enabled: bool,
    #[serde(default)]
    pub variables: String,
    pub created: Timestamp,
    pub modified: Option<Timestamp>,
    #[serde(default)]
    pub summary_fields: Summary,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct JobRow {
    pub id: u64,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub name: String,
    pub status: String,
    #[serde(default)]
    pub launch_type: String,
    pub limit: Option<String>,
    pub inventory: Option<u64>,
    pub extra_vars: Option<String>,
    pub job_explanation: Option<String>,
    #[serde(default)]
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub canceled_on: Option<Timestamp>,
    pub event_processing_finished: Option<bool>,
    #[serde(default)]
    pub timed_out: bool,
    #[serde(default)]
    pub ignored_fields: Variables,
    #[serde(default)]
    pub summary_fields: Summary,
}

/// Read apart from `JobRow`, so that no playbook's artifacts can make a list of jobs unreadable.
#[derive(Deserialize)]
pub struct WithArtifacts {
    #[serde(default)]
    pub artifacts: Value,
}

/// The `type` of a job that runs a job template.
pub const PLAYBOOK_JOB: &str = "job";
pub const WORKFLOW_JOB: &str = WORKFLOW_KIND;
pub const WORKFLOW_APPROVAL: &str = "workflow_approval";
pub const AD_HOC_COMMAND: &str = "ad_hoc_command";
pub const ACTIVE_STATUSES: &str = "new,pending,waiting,running";

pub fn job_id(number: u64) -> JobId {
    JobId {
        backend: Backend::Awx,
        number,
    }
}

pub fn job_status(text: &str) -> JobStatus {
    match text {
        "running" => JobStatus::Running,
        "successful" => JobStatus::Successful,
        "failed" => JobStatus::Failed,
        "error" => JobStatus::Error,
        "canceled" => JobStatus::Canceled,
        // Counting an unknown status as active keeps clean-up away from its hosts.
        _ => JobStatus::Waiting,
    }
}

impl JobRow {
    pub fn status(&self) -> JobStatus {
        job_status(&self.status)
    }

    /// Only a job's own route gives all of them.
    pub fn inputs(&self) -> JobInputs {
        let credentials = self.summary_fields.credentials.iter();
        JobInputs {
            limit: self.limit().into(),
            credentials: credentials.filter_map(|credential| credential.name.clone()).collect(),
            variables: self.variables(),
        }
    }

    pub fn limit(&self) -> &str {
        self.limit.as_deref().unwrap_or_default()
    }

    pub fn variables(&self) -> Variables {
        parse_variables(self.extra_vars.as_deref().unwrap_or_default())
    }

    /// Converts the times to our clock, so that ages and timeouts are right however the controller's clock is set.
    pub fn to_job(&self, clock: &ControllerClock) -> Job {
        Job {
            id: job_id(self.id),
            name: self.name.clone(),
            kind: self.kind.clone(),
            status: self.status(),
            limit: self.limit().into(),
            inventory: self.summary_fields.inventory.name.clone(),
            started_by: self.summary_fields.created_by.username.clone(),
            created_at: clock.to_ours(self.created),
            started_at: self.started.map(|at| clock.to_ours(at)),
            finished_at: self.finished.map(|at| clock.to_ours(at)),
            reason: self.failure_reason(),
            task: None,
        }
    }

    fn failure_reason(&self) -> Option<String> {
        let explanation = self.job_explanation.as_deref()?;

        // A canceled job's explanation is a misleading parse error.
        if explanation.is_empty() || !self.status().is_failure() {
            return None;
        }
        Some(mask(explanation).into())
    }
}

/// AWX keeps variables as a string of JSON or YAML. A string that does not parse counts as no variables.
pub fn parse_variables(text: &str) -> Variables {
    serde_json::from_str(text)
        .ok()
        .or_else(|| serde_saphyr::from_str(text).ok())
        .unwrap_or_default()
}

#[derive(Debug, Default, Deserialize)]
pub struct Event {
    pub counter: u64,
    #[serde(default)]
    pub event: String,
    pub stdout: Option<String>,
    pub task: Option<String>,
    pub host_name: Option<String>,
    #[serde(default)]
    pub event_data: Value,
}

#[derive(Debug, Default, Deserialize)]
pub struct HostSummaryRow {
    pub host_name: String,
    pub ok: u32,
    #[serde(default)]
    pub changed: u32,
    #[serde(default)]
    pub failures: u32,
    #[serde(default)]
    pub dark: u32,
    #[serde(default)]
    pub ignored: u32,
}

/// A node of a workflow template, or of a workflow job.
#[derive(Debug, Default, Deserialize)]
pub struct Node {
    pub id: u64,
    /// In a workflow job, true if the workflow took a path that leaves this node out.
    pub do_not_run: Option<bool>,
    pub job: Option<u64>,
    pub inventory: Option<u64>,
    pub job_type: Option<String>,
    pub job_slice_count: Option<u32>,
    /// The ids of the nodes that follow it.
    #[serde(default)]
    pub success_nodes: Vec<u64>,
    #[serde(default)]
    pub failure_nodes: Vec<u64>,
    #[serde(default)]
    pub always_nodes: Vec<u64>,
    #[serde(default)]
    pub summary_fields: Summary,
}

/// What `GET …/launch/` says of a template.
#[derive(Debug, Default, Deserialize)]
pub struct Prompts {
    #[serde(default)]
    pub ask_limit_on_launch: bool,
    #[serde(default)]
    pub ask_variables_on_launch: bool,
    #[serde(default)]
    pub ask_inventory_on_launch: bool,
    #[serde(default)]
    pub ask_credential_on_launch: bool,
    #[serde(default)]
    pub survey_enabled: bool,
    #[serde(default)]
    pub variables_needed_to_start: Vec<String>,
    #[serde(alias = "workflow_job_template_data")]
    #[serde(default)]
    pub job_template_data: Related,
    pub defaults: Defaults,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Defaults {
    pub inventory: Related,
    pub limit: Option<String>,
    pub job_type: Option<String>,
    pub job_slice_count: Option<u32>,
    pub credentials: Vec<LaunchCredential>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LaunchCredential {
    pub id: u64,
    pub name: String,
    pub credential_type: u64,
    pub vault_id: Option<String>,
    pub passwords_needed: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub spec: Vec<Question>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Question {
    pub variable: String,
}

/// The answer to a bulk delete.
#[derive(Debug, Deserialize)]
pub struct Deleted {
    /// By id.
    pub hosts: Variables,
}

/// The body of a 409 from a delete, which lists the jobs that lock the inventory.
#[derive(Debug, Deserialize)]
pub struct Lock {
    pub active_jobs: Vec<LockHolder>,
}

#[derive(Debug, Deserialize)]
pub struct LockHolder {
    pub id: u64,
    #[serde(rename = "type")]
    pub kind: String,
}

/// Error bodies have no one shape: a message may stand under any key, in a string, a list or a map.
pub fn error_text(body: &Value) -> String {
    let parts: Vec<String> = match body {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().map(error_text).collect(),
        Value::Object(map) => {
            let labelled = |(key, value): (&String, &Value)| match key.as_str() {
                "detail" | "details" | "error" | "msg" | "ERROR" | "__all__" => error_text(value),
                _ => format!("{key}: {}", error_text(value)),
            };
            map.iter().map(labelled).collect()
        }
        other => return other.to_string(),
    };
    parts.join("; ")
}
