//! Workflow approvals, for sites that hold new machines inside AWX.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::wire::{JobRow, WORKFLOW_JOB};
use crate::backends::{Gate, GatePace, GateState, Voucher, Waiting};
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::job::{Backend, JobId, JobStatus};
use crate::domain::mac::Mac;
use crate::domain::warning::Warning;
use crate::domain::{Problem, ProblemKind, Result, address, variables};

impl Awx {
    /// Ids belong to one controller, so the key names it too.
    fn approval_key(&self, id: u64) -> String {
        format!("{} approval {id}", self.http.settings.url)
    }

    fn approval_route(&self, key: &str) -> Result<String> {
        let id = key
            .rsplit(' ')
            .next()
            .and_then(|id| id.parse().ok())
            .filter(|id| self.approval_key(*id) == key);
        id.map(|id| format!("workflow_approvals/{id}/"))
            .ok_or_else(|| Problem::not_found("it waits on another controller"))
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
            patience: Duration::from_secs(2),
        }
    }

    /// Approvals use the controller's own link, which has its checks.
    async fn diagnose(&self) -> Vec<Finding> {
        Vec::new()
    }

    async fn waiting(&self) -> Result<Vec<String>> {
        let rows: Vec<JobRow> = self.http.all("workflow_approvals/", &[("status", "pending")]).await?;
        Ok(rows.iter().map(|row| self.approval_key(row.id)).collect())
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let approval: JobRow = self.http.get(&self.approval_route(key)?, &[]).await?;
        // The approval has no variables; the caller's are on its workflow.
        let source = approval.summary_fields.source_workflow_job;
        let workflow = match self.detail(WORKFLOW_JOB, source.id.unwrap_or_default()).await {
            Err(problem) if problem.is_retryable() => return Err(problem),
            result => result.unwrap_or_default(),
        };
        let given = workflow.variables();
        let text = |name: &str| given.get(name).and_then(|value| value.as_str());
        let claims = Claims {
            server_type: text(variables::SERVER_TYPE).map(str::to_owned),
            mac: text(variables::MAC_ADDRESS).and_then(|mac| Mac::from_claim(mac).ok()),
            addresses: text(variables::IP_ADDRESS)
                .and_then(address::parse)
                .into_iter()
                .collect(),
            variables: variables::redacted(given.clone()),
            ..Claims::default()
        };
        let limit = if workflow.limit().is_empty() {
            "no limit".into()
        } else {
            format!("limit {}", workflow.limit())
        };
        let (name, id) = (source.name.unwrap_or_default(), source.id.unwrap_or_default());
        let consequence = format!("pass \"{}\" in workflow {name} (awx:{id}, {limit})", approval.name);
        let job = source.id.map(|number| JobId {
            backend: Backend::Awx,
            number,
        });
        let voucher = Voucher::None("only a person passes this gate".into());
        Ok(Waiting {
            name: approval.name,
            claims,
            consequence,
            job,
            warnings: Vec::new(),
            voucher,
        })
    }

    async fn current_warnings(&self, _: &str) -> Result<Vec<Warning>> {
        Ok(Vec::new())
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        let read = async { self.http.get::<JobRow>(&self.approval_route(key)?, &[]).await };
        let row = match read.await {
            Err(problem) if problem.kind == ProblemKind::NotFound => return Ok(GateState::Gone(problem.message)),
            result => result?,
        };
        let decider = row.summary_fields.approved_or_denied_by.username.clone();
        let by = format!("{} (in AWX)", decider.as_deref().unwrap_or("someone"));
        Ok(match row.status() {
            JobStatus::Waiting | JobStatus::Running => GateState::Waiting,
            JobStatus::Successful => GateState::Approved { by },
            JobStatus::Failed if row.timed_out => GateState::Gone("the approval timed out in AWX".into()),
            JobStatus::Failed => GateState::Denied { by },
            JobStatus::Canceled | JobStatus::Error => GateState::Gone("its workflow was canceled in AWX".into()),
        })
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        let route = format!(
            "{}{}/",
            self.approval_route(key)?,
            if approve { "approve" } else { "deny" }
        );
        let answer = self.http.post(&route, &json!({})).await?;
        match answer.refusal() {
            Some(StatusCode::BAD_REQUEST) => Ok(false),
            Some(StatusCode::FORBIDDEN) => {
                Err(answer.forbidden("the controller's account needs the Approve role on this workflow"))
            }
            _ => answer.empty(StatusCode::NO_CONTENT).map(|()| true),
        }
    }
}
