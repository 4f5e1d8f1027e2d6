//! The JSON of jobs of every kind, and of their summaries and nodes.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::job::{Job, Kind};
use super::query::Model;
use super::rows::{self, extend, summary};
use super::state::State;
use super::{Access, Node, USERNAME};

/// Its rows show `limit` and `inventory`, but it cannot be filtered on them.
pub const UNIFIED_JOB: Model = Model {
    name: "UnifiedJob",
    fields: "name status failed launch_type started finished created_by unified_job_template",
    default_order: "id",
};
pub const JOB: Model = Model {
    name: "Job",
    fields: "name status failed launch_type started finished created_by unified_job_template \
             job_template inventory limit !extra_vars",
    default_order: "id",
};
pub const WORKFLOW_JOB: Model = Model {
    name: "WorkflowJob",
    // A workflow keeps its limit among its prompts and not in a column, so there is no filter on it.
    fields: "name status failed launch_type started finished created_by unified_job_template \
             workflow_job_template inventory !extra_vars",
    default_order: "id",
};
pub const SUMMARY: Model = Model {
    name: "JobHostSummary",
    fields: "host host_name failed",
    default_order: "-id",
};
pub const EVENT: Model = Model {
    name: "JobEvent",
    fields: "counter event failed changed host host_name task stdout",
    default_order: "id",
};

/// The row in a list, which lacks `event_processing_finished` and `host_status_counts`.
pub fn listed<'a>(state: &State, job: &'a Job) -> Cow<'a, Value> {
    if job.is_active() {
        Cow::Owned(row(state, job))
    } else {
        Cow::Borrowed(job.final_row.get_or_init(|| row(state, job)))
    }
}

pub fn detail(state: &State, job: &Job) -> Value {
    let mut row = row(state, job);
    if job.order.kind != Kind::Workflow {
        row["event_processing_finished"] = job.events_saved.into();
    }
    if job.order.kind.runs_on_hosts() {
        row["host_status_counts"] = job.saved_recap().map_or(Value::Null, |recap| {
            // Each host counts once, under the first of these that applies.
            let counts = [
                ("dark", recap.dark),
                ("failures", recap.failures),
                ("changed", recap.changed),
                ("ok", recap.ok),
            ];
            let state = counts
                .into_iter()
                .find(|(_, count)| *count > 0)
                .map_or("skipped", |(name, _)| name);
            if job.targets.is_empty() {
                json!({})
            } else {
                json!({ state: job.targets.len() })
            }
        });
    }
    row
}

fn row(state: &State, job: &Job) -> Value {
    let (order, kind) = (&job.order, job.order.kind);
    let elapsed = job
        .started
        .map(|started| job.finished.unwrap_or_else(Timestamp::now).duration_since(started));
    let time = |at| state.time(at);
    let workflow = job.workflow.map(|id| &state.jobs[&id]);
    let mut related = json!({ "created_by": user(&job.user), "source_workflow_job": workflow.map(brief) });
    let mut row = json!({
        "id": job.id,
        "type": kind.name(),
        "url": format!("{}{}s/{}/", state.root(), kind.name(), job.id),
        "name": order.name,
        "status": job.status,
        "failed": job.failed(),
        "launch_type": job.launch_type,
        "created": time(job.created),
        // The real field does not move when a job ends.
        "modified": time(job.started.unwrap_or(job.created)),
        "started": job.started.map(time),
        "finished": job.finished.map(time),
        "canceled_on": job.canceled_on.map(time),
        "elapsed": elapsed.unwrap_or_default().as_secs_f64(),
        "job_explanation": job.explanation,
    });
    let template = order.template.map(|id| rows::template_summary(state, id));
    if kind == Kind::Approval {
        extend(
            &mut row,
            json!({ "can_approve_or_deny": job.is_active() && can_decide(state, job), "timed_out": false }),
        );
        related["workflow_job"] = json!(workflow.map(brief));
        related["workflow_job_template"] = json!(template);
        related["approved_or_denied_by"] = json!(job.decided_by.as_deref().map(user));
    } else {
        row["inventory"] = json!(order.inventory);
        row["limit"] = rows::limit(&order.limit, kind == Kind::Workflow);
        row["extra_vars"] = json!(order.extra_vars).to_string().into();
        related["inventory"] = json!(rows::inventory_summary(state, order.inventory));
    }
    if matches!(kind, Kind::Job | Kind::Workflow) {
        let own_field = format!("{}_template", kind.name());
        extend(
            &mut row,
            json!({ "unified_job_template": order.template, &own_field: order.template }),
        );
        extend(
            &mut related,
            json!({ "unified_job_template": template, own_field: template }),
        );
    }
    if kind == Kind::Job {
        let artifacts = job.artifacts();
        row["artifacts"] = if artifacts.contains_key("_ansible_no_log") {
            "$hidden due to Ansible no_log flag$".into()
        } else {
            artifacts.into()
        };
        row["job_type"] = rows::job_type(order.check_mode).into();
        related["credentials"] = rows::credential_summaries(state, &order.credentials);
    }
    row["summary_fields"] = summary(related);
    row
}

pub fn can_decide(state: &State, approval: &Job) -> bool {
    state
        .template_of(approval)
        .is_some_and(|workflow| workflow.access >= Access::Use)
}

pub fn user(name: &str) -> Value {
    json!({ "id": if name == USERNAME { 1 } else { 2 }, "username": name })
}

fn brief(job: &Job) -> Value {
    let kind = job.order.kind.name();
    json!({ "id": job.id, "name": job.order.name, "status": job.status, "failed": job.failed(), "type": kind })
}

pub fn host_summaries(state: &State, job: &Job) -> Vec<Value> {
    let Some(recap) = job.saved_recap() else {
        return Vec::new();
    };
    let rows = job.targets.iter().zip(job.id * 100_000..).map(|(host, id)| {
        json!({
            "id": id,
            "type": "job_host_summary",
            "job": job.id,
            "host": state.hosts.contains_key(&host.id).then_some(host.id),
            "host_name": host.name,
            "ok": recap.ok,
            "changed": recap.changed,
            "dark": recap.dark,
            "failures": recap.failures,
            "skipped": recap.skipped,
            "ignored": recap.ignored,
            "rescued": 0,
            "processed": 1,
            "failed": recap.failed(),
        })
    });
    rows.collect()
}

pub fn nodes(state: &State, workflow: &Job) -> Vec<Value> {
    let mut rows = rows::nodes(state, workflow.id, &workflow.order.nodes);
    for (index, row) in rows.iter_mut().enumerate() {
        let child = workflow.children.get(index).copied().flatten();
        let is_passed = index < workflow.children.len() || !workflow.is_active();
        let do_not_run = is_passed && child.is_none() && !matches!(workflow.order.nodes[index], Node::ProjectSync(_));
        extend(
            row,
            json!({ "type": "workflow_job_node", "workflow_job": workflow.id, "job": child, "do_not_run": do_not_run }),
        );
        if let Some(child) = child {
            row["summary_fields"]["job"] = brief(&state.jobs[&child]);
        }
    }
    rows
}
