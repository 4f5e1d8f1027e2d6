//! What the tests of an attempt share: a callback with its attempt, and the events that can happen to it.

mod examples;
mod properties;

use std::time::Duration;

use super::*;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Cleanup, Decision, State};
use crate::domain::handover::{Handover, HandoverProgress};
use crate::domain::host::InventoryRef;
use crate::domain::job::{Backend, Verdict};
use crate::domain::lasting_host::HandedOver;
use crate::domain::plan::{Action, JobSpec};
use crate::domain::time::later;
use crate::domain::warning::WarningCode;
use crate::domain::{Problem, Result, callback};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TWO_RETRIES: RetryPolicy = RetryPolicy {
    max_retries: 2,
    first_delay: Duration::from_secs(30),
};

pub fn sample_job_spec() -> JobSpec {
    JobSpec {
        action: Action::Command {
            argv: vec!["true".into()],
            directory: "/".into(),
        },
        inventory: Some(InventoryRef::local()),
        extra_vars: Default::default(),
        timeout: Duration::from_secs(3600),
        controller: None,
        connection: Default::default(),
        logins: Default::default(),
    }
}

/// A queued attempt with its callback, and every effect so far.
#[derive(Debug, Clone)]
struct Run {
    attempt: Attempt,
    callback: Callback,
    effects: Vec<Effect>,
}

impl Run {
    fn queued(cause: Cause) -> Self {
        let callback = Callback {
            state: State::Queued,
            ..callback::tests::sample(1, "525400abcdef", "192.0.2.10")
        };
        let plan = Plan {
            server_type: "RHEL".into(),
            job_spec: sample_job_spec(),
            host_name: callback.host_name.clone(),
            address: callback.address().map(Into::into),
            fingerprint: None,
            mac: None,
            ssh_host_keys: Vec::new(),
            has_proved_host_key: false,
            provision_spec: None,
            pinned_process: None,
            stages: Default::default(),
            handover: None,
            given_variables: Default::default(),
        };
        let attempt = Attempt::new(Marker::from_random(1), callback.id, cause, plan, NOW);
        Self {
            attempt,
            callback,
            effects: Vec::new(),
        }
    }

    fn preparing() -> Self {
        Self::queued(Cause::Approval).then(claimed()).then(Event::AddingHost)
    }

    fn launching() -> Self {
        Self::preparing().then(prepared(None, false))
    }

    fn following() -> Self {
        Self::launching().then(job_found(7, None))
    }

    /// Preparing the first of two stages, which a hand-over follows.
    fn with_later_steps() -> Self {
        let mut run = Self::preparing();
        let plan = &mut run.attempt.plan;
        plan.stages.later.push(sample_job_spec());
        plan.handover = Some(Handover::new(InventoryRef::local(), "web07".parse().unwrap()).into());

        run.callback.decision = Some(Decision {
            approved: true,
            by: "operator".into(),
            at: NOW,
            reason: String::new(),
            plan: Some(plan.clone()),
        });
        run
    }

    /// The attempt at the next step, if the last event started one.
    fn successor(&self) -> Option<Self> {
        let Some(Effect::TakeNextStep(plan)) = self.effects.last() else {
            return None;
        };
        let attempt = self.attempt.successor(Marker::from_random(2), (**plan).clone(), NOW);
        Some(Self {
            attempt,
            ..self.clone()
        })
    }

    fn after_stage(self) -> Self {
        let following = self.then(prepared(None, false)).then(job_found(7, None));
        following.then(done()).successor().unwrap()
    }

    fn try_event(&self, event: Event) -> Result<Self> {
        let transition = next(self.attempt.clone(), self.callback.clone(), event, NOW)?;
        assert!(transition.has_changed_callback() || *transition.callback() == self.callback);

        Ok(Self {
            callback: transition.callback().clone(),
            effects: [self.effects.clone(), transition.effects].concat(),
            attempt: transition.attempt,
        })
    }

    fn then(self, event: Event) -> Self {
        self.try_event(event).unwrap()
    }

    fn trail(&self) -> Vec<AuditAction> {
        let action = |effect: &Effect| match effect {
            Effect::Audit { action, .. } => Some(*action),
            _ => None,
        };
        self.effects.iter().filter_map(action).collect()
    }

    fn times_audited(&self, action: AuditAction) -> usize {
        self.trail().into_iter().filter(|entry| *entry == action).count()
    }

    fn removes_host(&self) -> bool {
        self.effects
            .iter()
            .any(|effect| matches!(effect, Effect::RemoveHost(_)))
    }

    fn retry_at(&self) -> Option<Timestamp> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Retry { not_before, .. } => Some(*not_before),
            _ => None,
        })
    }
}

fn claimed() -> Event {
    Event::Claimed { owner: "first".into() }
}

fn prepared(revoked_token: Option<&str>, is_paused: bool) -> Event {
    Event::Prepared {
        host_id: Some("3".into()),
        revoked_token: revoked_token.map(Into::into),
        is_paused,
    }
}

fn postponed() -> Event {
    Event::Postponed {
        reason: None,
        delay: Duration::from_secs(5),
    }
}

fn job_found(number: u64, fault: Option<&str>) -> Event {
    Event::JobFound {
        job: JobId {
            backend: Backend::Local,
            number,
        },
        fault: fault.map(Into::into),
        earlier_jobs: 0,
    }
}

fn cancel_requested() -> Event {
    Event::CancelRequested {
        by: "operator".into(),
        reason: "wrong rack".into(),
    }
}

fn ended(ending: Ending) -> Event {
    Event::Ended {
        ending,
        retries: TWO_RETRIES,
    }
}

fn judged(verdict: Verdict) -> Event {
    ended(Ending::Verdict(verdict))
}

fn done() -> Event {
    ended(Ending::Done {
        remarks: Vec::new(),
        artifacts: Default::default(),
    })
}

fn handed_over() -> Event {
    ended(Ending::HandedOver(HandedOver {
        host_id: "awx:9".into(),
        remarks: Vec::new(),
    }))
}

fn unreachable() -> Event {
    judged(Verdict::Unreachable("no route".into()))
}
