//! Joins jobs to what the queue knows: who asked for each, and which approval a workflow waits for.

use serde_json::Value;

use super::Queries;
use super::callback_rows::RowContext;
use crate::domain::Result;
use crate::domain::attempt::Attempt;
use crate::domain::audit::AuditAction;
use crate::domain::job_report::{JobReport, WorkflowNode};
use crate::domain::variables::{self, HIDDEN, Variables};
use crate::protocol::{DescribeJob, JobDetail, JobRow, ListJobs, NodeRow, Page};
use crate::secrets::masking::mask;
use crate::store::Db;

impl Queries {
    pub async fn list_jobs(&self, request: ListJobs) -> Result<Page<JobRow>> {
        let mut page = self.jobs.list(request).await?;
        self.read_approvals_if_unwatched(&mut page.rows).await;
        Ok(page)
    }

    pub async fn describe_job(&self, DescribeJob { id, all_hosts }: DescribeJob) -> Result<JobDetail> {
        let mut row = self.jobs.show(id).await?;
        self.read_approvals_if_unwatched(std::slice::from_mut(&mut row)).await;
        let config = self.config.get();
        let report = config.backends.runner(id.backend)?.report(&row.job, all_hosts).await?;

        self.read_with_context(move |db, context| detail(db, &context, row, report))
            .await
    }

    /// Only the leader keeps mirroring the approvals.
    async fn read_approvals_if_unwatched(&self, rows: &mut [JobRow]) {
        let may_wait = |row: &JobRow| row.job.is_workflow() && row.job.status.is_active();
        if !self.scope.is_serving() && rows.iter().any(may_wait) {
            self.gates.refresh_approvals().await;
            self.jobs.add_awaited_approvals(rows);
        }
    }
}

fn detail(db: &Db, context: &RowContext, row: JobRow, mut report: JobReport) -> Result<JobDetail> {
    for reason in report.hosts.iter_mut().filter_map(|host| host.reason.as_mut()) {
        *reason = mask(reason).into_owned();
    }
    let nodes = report.nodes.into_iter().map(|node| node_row(db, context, node));

    let mut detail = JobDetail {
        asked_by: row.job.started_by.clone(),
        approved_by: None,
        workflow: report.workflow,
        credentials: report.inputs.credentials,
        variables: without_secrets(report.inputs.variables),
        job_variables: Vec::new(),
        hosts: report.hosts,
        nodes: nodes.collect::<Result<_>>()?,
        row,
    };

    // A node's job is the machine's, or the operator's, as much as its workflow is.
    let launched_job = detail.workflow.unwrap_or(detail.row.job.id);
    let controller = context.config.backends.controller_url();
    if let Some(attempt) = context.config.attempt_of_job(db, launched_job)? {
        add_origin(db, &mut detail, &attempt)?;
    } else if let Some(launch) = db.launch_of_job(launched_job, controller.as_deref())? {
        detail.asked_by = Some(launch.by);
    }
    Ok(detail)
}

fn node_row(db: &Db, context: &RowContext, mut node: WorkflowNode) -> Result<NodeRow> {
    node.reason = node.reason.map(|reason| mask(&reason).into_owned());

    let callback = node
        .gate_key
        .as_deref()
        .map(|key| db.latest_with_key(key))
        .transpose()?;
    let approval = callback
        .flatten()
        .map(|callback| context.row(db, callback))
        .transpose()?;
    Ok(NodeRow { node, approval })
}

/// A callback keeps only its latest decision, so who stood behind an earlier job is read from its timeline.
fn add_origin(db: &Db, detail: &mut JobDetail, attempt: &Attempt) -> Result<()> {
    let mut timeline = db.timeline(attempt.callback)?;
    timeline.retain(|entry| attempt.launched_at.is_none_or(|launched_at| entry.at <= launched_at));

    let last_actor = |actions: [AuditAction; 2]| {
        let entry = timeline.iter().rfind(|entry| actions.contains(&entry.action));
        entry.map(|entry| entry.actor.clone())
    };
    detail.asked_by = last_actor([AuditAction::Call, AuditAction::Relaunch]);
    detail.approved_by = last_actor([AuditAction::Approve, AuditAction::Relaunch]);

    detail.row.callback = Some(attempt.callback);
    detail.job_variables = attempt.plan.job_variables();
    detail
        .job_variables
        .retain(|ours| detail.variables.contains_key(&ours.name));
    Ok(())
}

fn without_secrets(given: Variables) -> Variables {
    let mut shown = variables::redacted(given);
    for value in shown.values_mut() {
        let text = variables::shown(value);
        if mask(&text) != text {
            *value = Value::from(HIDDEN);
        }
    }
    shown
}
