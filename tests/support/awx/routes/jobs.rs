//! Jobs that exist: reading, canceling and relaunching them, and deciding approvals.

use serde_json::json;

use super::launch;
use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::job::{Job, Kind};
use crate::support::awx::state::State;
use crate::support::awx::{Access, Act, USERNAME, job_rows, query, rows};

/// With no `kind` this is `unified_jobs/`, which omits approvals.
pub fn list(state: &State, request: &Request, kind: Option<Kind>) -> Answer {
    let model = match kind {
        Some(Kind::Job | Kind::AdHoc) => &job_rows::JOB,
        Some(Kind::Workflow) => &job_rows::WORKFLOW_JOB,
        Some(Kind::Approval) | None => &job_rows::UNIFIED_JOB,
    };
    let listed = |job: &&Job| kind.map_or(job.order.kind != Kind::Approval, |kind| job.order.kind == kind);
    let jobs = state
        .jobs
        .values()
        .filter(listed)
        .filter(|job| state.can_read(job) && !job.unlisted);
    query::list(model, request, jobs.map(|job| job_rows::listed(state, job)))
}

pub fn read(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(job_rows::detail(state, &state.jobs[&id])))
}

pub fn host_summaries(state: &mut State, request: &Request, id: u64) -> Answer {
    query::list(
        &job_rows::SUMMARY,
        request,
        job_rows::host_summaries(state, &state.jobs[&id]),
    )
}

pub fn nodes(state: &mut State, request: &Request, id: u64) -> Answer {
    query::list(&rows::NODE, request, job_rows::nodes(state, &state.jobs[&id]))
}

pub fn can_cancel(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(json!({ "can_cancel": state.jobs[&id].is_active() })))
}

/// Too late is 405 for a superuser, but 403 for anyone else.
pub fn cancel(state: &mut State, _: &Request, id: u64) -> Answer {
    let job = &state.jobs[&id];
    let is_admin = state
        .template_of(job)
        .is_some_and(|template| template.access == Access::Admin);
    permit(state.settings.superuser || (job.is_active() && (job.user == USERNAME || is_admin)))?;
    if !job.is_active() {
        return Err(Reply::not_allowed("POST"));
    }
    state.cancel(id);
    state.acts.push(Act::AcceptedCancel(id));
    Ok(Reply::empty(202))
}

/// Copies the launch, marker and all, and reads nothing from the body but `hosts`.
pub fn relaunch(state: &mut State, request: &Request, id: u64) -> Answer {
    let job = &state.jobs[&id];
    permit(
        state
            .template_of(job)
            .is_none_or(|template| template.access >= Access::Use),
    )?;
    let body = request.payload()?;
    let mut order = job.order.clone();
    if order.kind == Kind::Job && body["hosts"] == "failed" {
        order.limit = failed_hosts(state, job).map_err(|reason| Reply::json(400, json!({ "hosts": reason })))?;
    }
    Ok(Reply::json(201, launch::create(state, order, "relaunch", body)))
}

fn failed_hosts(state: &State, job: &Job) -> Result<String, &'static str> {
    if job.is_active() {
        return Err("Wait until job finishes before retrying on failed hosts.");
    }
    let recap = job
        .saved_recap()
        .ok_or("Cannot retry on failed hosts, playbook stats not available.")?;
    let remaining = job.targets.iter().filter_map(|target| state.hosts.get(&target.id));
    let names: Vec<&str> = remaining.map(|host| host.name.as_str()).collect();
    if names.is_empty() || !recap.failed() {
        return Err("Cannot relaunch because previous job had 0 failed hosts.");
    }
    Ok(names.join(","))
}

pub fn decide(state: &mut State, id: u64, approved: bool) -> Answer {
    let approval = &state.jobs[&id];
    permit(job_rows::can_decide(state, approval))?;
    if !approval.is_active() {
        return Err(Reply::json(
            400,
            json!({ "error": "This workflow step has already been approved or denied." }),
        ));
    }
    state.decide(id, approved, USERNAME);
    Ok(Reply::empty(204))
}
