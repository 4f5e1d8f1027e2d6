//! An attempt is one try at one stage of a plan, or at its hand-over.
//!
//! Each step is saved before it is taken, so that a restart knows what may have happened. [`next`] is the only
//! function that moves an attempt from one step to another.

mod ending;
mod event;
mod machine;
mod pause;
mod success;
#[cfg(test)]
pub mod tests;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::event::{Effect, Ending, Event, RetryPolicy, Transition};
pub use self::machine::next;
pub use self::pause::{Pause, automatic_pause_reason};
use super::callback::CallbackId;
use super::is_default;
use super::job::{Job, JobId};
use super::plan::Plan;
use super::time::elapsed;

/// A random id that tells one attempt's job and host from all others. It is safe in a limit and in a description.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marker(String);

impl Marker {
    pub fn random() -> Self {
        Self::from_random(fastrand::u64(..))
    }

    pub fn from_random(bits: u64) -> Self {
        Self(format!("hostgate-{bits:016x}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix("hostgate-")?, 16)
            .ok()
            .map(Self::from_random)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// In the queue; it holds no slot.
    Waiting,
    /// Checking the template and adding the host. Both are safe to repeat.
    Preparing,
    /// The launch may have been sent, so it is never sent again.
    Launching,
    /// The job exists, and is followed to its end.
    Following,
    /// Making the lasting host, which is safe to repeat. An attempt at a hand-over has this one step, and no job.
    HandingOver,
    /// Ended with no job found after a launch that may have been sent. The host name stays reserved.
    Unknown,
    /// Its job is no longer waited for, and the host name is free. If the job still shows up, it is canceled.
    Abandoned,
    Finished,
}

impl Step {
    /// Whether an attempt at this step holds one of the `max_running` slots.
    pub fn is_under_way(self) -> bool {
        matches!(
            self,
            Self::Preparing | Self::Launching | Self::Following | Self::HandingOver
        )
    }

    /// Whether an attempt at this step has yet to end.
    pub fn is_open(self) -> bool {
        self == Self::Waiting || self.is_under_way()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Approval,
    /// An operator's relaunch, which an automatic pause does not hold back.
    Relaunch,
    /// The nth automatic retry of a host that was unreachable.
    Retry(u32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub marker: Marker,
    pub callback: CallbackId,
    pub cause: Cause,
    pub plan: Plan,
    pub step: Step,
    /// The process that drives it.
    pub owner: Option<String>,
    pub not_before: Timestamp,
    /// Set before the host is added, since a lost reply may hide that it was.
    pub may_have_host: bool,
    pub host_id: Option<String>,
    /// When the launch was about to be sent.
    pub launched_at: Option<Timestamp>,
    pub job: Option<JobId>,
    pub canceled_by: Option<String>,
    /// The reason given for a cancel, until its result is in the audit trail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed_cancel: Option<String>,
    /// Who asked for a cancel that got no answer, and that the backend may have acted on all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maybe_canceled_by: Option<String>,
    /// Why the job was stopped at once, if the controller did not launch what we asked for.
    pub fault: Option<String>,
    /// Why it failed.
    pub result: Option<String>,
    /// Who asked for a cancel during a stage that is not the last. The next step is not taken, even if the job succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<String>,
    /// It took the plan's last step, and scheduled the removal of every temporary host of that run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_completed_plan: bool,
}

impl Attempt {
    pub fn new(marker: Marker, callback: CallbackId, cause: Cause, plan: Plan, not_before: Timestamp) -> Self {
        Self {
            marker,
            callback,
            cause,
            plan,
            step: Step::Waiting,
            owner: None,
            not_before,
            may_have_host: false,
            host_id: None,
            launched_at: None,
            job: None,
            canceled_by: None,
            unconfirmed_cancel: None,
            maybe_canceled_by: None,
            fault: None,
            result: None,
            stopped_by: None,
            has_completed_plan: false,
        }
    }

    /// The attempt at the next step, whose `plan` is given. It takes over this one's slot, so it does not queue.
    pub fn successor(&self, marker: Marker, plan: Plan, now: Timestamp) -> Self {
        let cause = match self.cause {
            Cause::Relaunch => Cause::Relaunch,
            Cause::Approval | Cause::Retry(_) => Cause::Approval,
        };
        let mut successor = Self::new(marker, self.callback, cause, plan, now);
        successor.step = successor.first_step();
        successor.owner.clone_from(&self.owner);
        successor
    }

    /// The step that it takes once it has a slot.
    fn first_step(&self) -> Step {
        match self.plan.due_handover() {
            Some(_) => Step::HandingOver,
            None => Step::Preparing,
        }
    }

    /// Whether it has left its temporary host in place: for inspection, or for the steps that follow it.
    pub fn has_kept_host(&self) -> bool {
        let is_one_of_several = self.plan.has_next_step() || self.plan.stages_done() > 0;
        let has_not_succeeded = self.result.is_some() || self.canceled_by.is_some();

        if self.job.is_some() {
            return is_one_of_several || has_not_succeeded;
        }
        self.plan.stages_done() > 0 && self.host_id.is_some()
    }

    /// Counted from the job's start, so that time spent waiting in the controller does not count.
    pub fn is_overdue(&self, job: &Job, now: Timestamp) -> bool {
        job.status.is_active()
            && job
                .started_at
                .is_some_and(|start| elapsed(start, now) > self.plan.job_spec.timeout)
    }

    /// Whether one of `pauses` keeps this attempt from launching.
    pub fn is_held_by(&self, pauses: &[Pause]) -> bool {
        let is_relaunch = self.cause == Cause::Relaunch;
        pauses
            .iter()
            .any(|pause| pause.holds(&self.plan.server_type, is_relaunch))
    }

    pub fn retries_so_far(&self) -> u32 {
        match self.cause {
            Cause::Retry(count) => count,
            Cause::Approval | Cause::Relaunch => 0,
        }
    }
}
