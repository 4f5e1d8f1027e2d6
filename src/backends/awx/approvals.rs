//! Shows AWX's workflow approvals as a gate, for sites that hold new machines inside AWX.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::outcome::DEEPEST_WORKFLOW;
use super::wire::{JobRow, WORKFLOW_JOB, job_id};
use crate::backends::{Gate, GatePace, GateState, Voucher, Waiting};
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::job::{JobId, JobStatus};
use crate::domain::job_report::WorkflowStep;
use crate::domain::mac::Mac;
use crate::domain::warning::Warning;
use crate::domain::{Problem, ProblemKind, Result, address, variables};

/// An approval has no variables of its own. What the machine claimed is in those of its workflow.
fn claims_of(workflow: &JobRow) -> Claims {
    let given = workflow.variables();
    let text = |name: &str| given.get(name).and_then(|value| value.as_str());

    Claims {
        server_type: text(variables::SERVER_TYPE).map(str::to_owned),
        mac: text(variables::MAC_ADDRESS).and_then(|mac| Mac::from_claim(mac).ok()),
        addresses: Vec::from_iter(text(variables::IP_ADDRESS).and_then(address::parse)),
        variables: variables::redacted(given.clone()),
        ..Claims::default()
    }
}

impl Awx {
    /// Ids belong to one controller, so the key names it too.
    pub(super) fn approval_key(&self, id: u64) -> String {
        format!("{} approval {id}", self.http.settings.url)
    }

    fn approval_route(&self, key: &str) -> Result<String> {
        let last_word = key.rsplit(' ').next().unwrap_or_default();
        match last_word.parse() {
            Ok(id) if self.approval_key(id) == key => Ok(format!("workflow_approvals/{id}/")),
            _ => Err(Problem::not_found(
                "the approval is on another controller than awx.url now names",
            )),
        }
    }

    async fn approval(&self, key: &str) -> Result<JobRow> {
        self.http.get(&self.approval_route(key)?, &[]).await
    }

    /// An approval is still shown if the account may not read its workflow. The row is then empty.
    async fn workflow_if_readable(&self, id: u64) -> Result<JobRow> {
        match self.detail(WORKFLOW_JOB, id).await {
            Err(problem) if problem.is_retryable() => Err(problem),
            result => Ok(result.unwrap_or_default()),
        }
    }

    /// The workflow, and then each one that it is a node of.
    async fn with_outer_workflows(&self, id: u64, workflow: &JobRow) -> Result<Vec<JobId>> {
        let mut jobs = vec![job_id(id)];
        let mut outer = workflow.summary_fields.source_workflow_job.id;

        while let Some(id) = outer.filter(|_| jobs.len() <= DEEPEST_WORKFLOW) {
            jobs.push(job_id(id));
            outer = self
                .workflow_if_readable(id)
                .await?
                .summary_fields
                .source_workflow_job
                .id;
        }
        Ok(jobs)
    }
}

#[async_trait]
impl Gate for Awx {
    fn source(&self) -> Source {
        Source::AwxApproval
    }

    fn pace(&self) -> GatePace {
        GatePace {
            poll_every: Duration::from_secs(8),
            list_timeout: Duration::from_secs(2),
        }
    }

    /// Approvals use the controller's connection, which `diagnose_link` checks.
    async fn diagnose(&self) -> Vec<Finding> {
        Vec::new()
    }

    async fn waiting(&self) -> Result<Vec<String>> {
        let rows: Vec<JobRow> = self.http.all("workflow_approvals/", &[("status", "pending")]).await?;
        Ok(rows.iter().map(|row| self.approval_key(row.id)).collect())
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let approval = self.approval(key).await?;
        let source = approval.summary_fields.source_workflow_job;
        let workflow_id = source.id.unwrap_or_default();
        let workflow_name = source.name.unwrap_or_default();

        let workflow = self.workflow_if_readable(workflow_id).await?;
        let limit = match workflow.limit() {
            "" => "no limit".into(),
            limit => format!("limit {limit}"),
        };

        Ok(Waiting {
            consequence: format!(
                "pass \"{}\" in workflow {workflow_name} (awx:{workflow_id}, {limit})",
                approval.name
            ),
            name: approval.name.clone(),
            claims: claims_of(&workflow),
            workflow_step: Some(WorkflowStep {
                name: approval.name,
                jobs: self.with_outer_workflows(workflow_id, &workflow).await?,
                callback: None,
            }),
            warnings: Vec::new(),
            voucher: Voucher::None("an AWX approval always needs a person".into()),
        })
    }

    async fn current_warnings(&self, _: &str) -> Result<Vec<Warning>> {
        Ok(Vec::new())
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let row = match self.approval(key).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => return Ok(GateState::Gone(problem.message)),
            result => result?,
        };

        let decider = row.summary_fields.approved_or_denied_by.username.as_deref();
        let by = format!("{} (in AWX)", decider.unwrap_or("someone"));
        Ok(match row.status() {
            JobStatus::Waiting | JobStatus::Running => GateState::Waiting,
            JobStatus::Successful => GateState::Approved { by },
            JobStatus::Failed if row.timed_out => GateState::Gone("the approval timed out in AWX".into()),
            JobStatus::Failed => GateState::Denied { by },
            JobStatus::Canceled | JobStatus::Error => GateState::Gone("its workflow was canceled in AWX".into()),
        })
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let action = if approve { "approve/" } else { "deny/" };
        let route = self.approval_route(key)? + action;

        let answer = self.http.post(&route, &json!({})).await?;
        match answer.refusal() {
            // The approval has already been decided.
            Some(StatusCode::BAD_REQUEST) => Ok(false),
            Some(StatusCode::FORBIDDEN) => {
                Err(answer.forbidden("the controller's account needs the Approve role on this workflow"))
            }
            _ => answer.empty(StatusCode::NO_CONTENT).map(|()| true),
        }
    }
}
