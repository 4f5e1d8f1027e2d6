//! The record of one job of any kind.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::behavior::Saving;
use super::{Behavior, Host, Node};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Job,
    Workflow,
    AdHoc,
    Approval,
}

impl Kind {
    /// The `type` of a row. With an `s` it is also the route.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::Workflow => "workflow_job",
            Self::AdHoc => "ad_hoc_command",
            Self::Approval => "workflow_approval",
        }
    }

    pub(super) fn model(self) -> &'static str {
        match self {
            Self::Job => "Job",
            Self::Workflow => "WorkflowJob",
            Self::AdHoc => "AdHocCommand",
            Self::Approval => "WorkflowApproval",
        }
    }

    /// Only these read an inventory, and so only these lock it.
    pub(super) fn runs_on_hosts(self) -> bool {
        matches!(self, Self::Job | Self::AdHoc)
    }
}

/// What a launch fixes, and so what a relaunch copies.
#[derive(Clone, Default)]
pub struct Order {
    pub kind: Kind,
    pub name: String,
    pub template: Option<u64>,
    pub inventory: Option<u64>,
    pub limit: String,
    pub extra_vars: Map<String, Value>,
    pub credentials: Vec<u64>,
    pub check_mode: bool,
    pub nodes: Vec<Node>,
    pub hidden: bool,
}

/// The counts of a play recap. They are the same for every host of a job.
#[derive(Clone, Copy, Default)]
pub struct Recap {
    pub ok: u32,
    pub changed: u32,
    pub dark: u32,
    pub failures: u32,
    pub skipped: u32,
    pub ignored: u32,
}

impl Recap {
    pub fn failed(self) -> bool {
        self.dark + self.failures > 0
    }
}

#[derive(Default)]
pub struct Job {
    pub id: u64,
    pub order: Order,
    pub behavior: Behavior,
    pub launch_type: &'static str,
    pub user: String,
    /// The body of the launch or relaunch, if the job came through the API.
    pub request: Option<Value>,
    pub status: &'static str,
    pub explanation: String,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// When a cancel reached it, if it was running then.
    pub canceled_on: Option<Timestamp>,
    pub cancel_at: Option<Timestamp>,
    /// Left out of every list, though its own route still has it.
    pub unlisted: bool,
    /// The hosts as they were when the job started.
    pub targets: Vec<Host>,
    /// Rows in counter order, saved or not.
    pub events: Vec<Value>,
    pub events_saved: bool,
    /// Absent if the playbook never reached its recap.
    pub recap: Option<Recap>,
    pub workflow: Option<u64>,
    /// The job of each node that a workflow has reached.
    pub children: Vec<Option<u64>>,
    pub decided_by: Option<String>,
    /// A finished job's list row never changes, and tests list thousands of them in an unoptimised build.
    pub final_row: OnceLock<Value>,
}

impl Job {
    pub fn is_active(&self) -> bool {
        self.finished.is_none()
    }

    pub fn failed(&self) -> bool {
        matches!(self.status, "failed" | "error" | "canceled")
    }

    /// They come with the recap, and are saved with the final status.
    pub fn artifacts(&self) -> Map<String, Value> {
        let given = self.behavior.artifacts.as_ref().and_then(Value::as_object);
        let saved = given.filter(|_| !self.is_active() && self.recap.is_some());
        saved.cloned().unwrap_or_default()
    }

    /// The events that a client can see. A job that saves them late has a hole near the start, and no recap.
    pub fn saved_events(&self) -> impl Iterator<Item = &Value> {
        let complete = self.events_saved || self.behavior.saving == Saving::AtOnce;
        self.events
            .iter()
            .filter(move |row| complete || (row["counter"] != 3 && row["event"] != "playbook_on_stats"))
    }

    /// Summaries are made from the recap event, so they appear only once that is saved.
    pub fn saved_recap(&self) -> Option<Recap> {
        self.recap.filter(|_| self.events_saved)
    }
}
