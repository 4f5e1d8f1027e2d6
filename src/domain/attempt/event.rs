//! What can happen to an attempt, and what follows from it.

use std::time::Duration;

use jiff::Timestamp;

use super::{Attempt, Cause, Step};
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::backoff::Backoff;
use crate::domain::callback::Callback;
use crate::domain::host::PendingRemoval;
use crate::domain::job::{JobId, Verdict};
use crate::domain::lasting_host::HandedOver;
use crate::domain::plan::Plan;
use crate::domain::provision::HostName;
use crate::domain::variables::Variables;

/// The delay before a retry stops growing at this many times the first.
const LONGEST_RETRY_FACTOR: u32 = 64;

/// Something that has happened to an attempt. It carries every fact that the next step depends on.
#[derive(Debug, Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// A process has a free slot for it, and has reserved its host name.
    Claimed {
        owner: String,
    },
    /// Its process has gone, and another goes on with it.
    TakenOver {
        owner: String,
    },
    /// Its temporary host is about to be added.
    AddingHost,
    /// The host was added while the plan was being checked, and the check failed.
    HostAdded {
        host_id: String,
    },
    /// Everything is ready for the launch. This is the last moment at which anything can stop it.
    Prepared {
        host_id: Option<String>,
        /// The name of the token that it was approved automatically for, if that has been revoked.
        revoked_token: Option<String>,
        is_paused: bool,
    },
    /// It cannot launch now, and certainly has no job, so it goes back to the queue.
    Postponed {
        reason: Option<String>,
        delay: Duration,
    },
    /// The token that it was approved automatically for has been revoked.
    TokenRevoked {
        token: String,
    },
    /// The launch was answered with a job, or the job was found later by its marker.
    JobFound {
        job: JobId,
        /// Why the job must be stopped at once, if it is not what was asked for.
        fault: Option<String>,
        /// How many of the callback's earlier attempts have a job.
        earlier_jobs: usize,
    },
    /// The name that its jobs chose has been checked and reserved.
    Named(HostName),
    /// An operator asks for it to be canceled.
    CancelRequested {
        by: String,
        reason: String,
    },
    /// The backend has answered the request to cancel its job.
    CancelAnswered(Result<()>),
    /// Its job was canceled while the store could not be written, so the request is not on record.
    CanceledUnrecorded {
        by: String,
        reason: String,
    },
    Ended {
        ending: Ending,
        retries: RetryPolicy,
    },
    /// Nobody waits any longer for the job of a launch that got no answer.
    Abandoned,
    /// No job showed up for an abandoned attempt, and none is expected any more.
    SearchEnded,
    /// The backend has answered the request to cancel a job that showed up after its attempt was abandoned.
    LateJobCanceled(Result<()>),
    /// The store was restored from a backup, so what was being prepared must wait for an operator to resume.
    Restored,
}

impl Event {
    /// The legal moves: at which steps each event can happen.
    pub fn is_possible_at(&self, step: Step) -> bool {
        match self {
            Self::Claimed { .. } => step == Step::Waiting,
            Self::TakenOver { .. } => step.is_under_way(),
            Self::AddingHost | Self::HostAdded { .. } | Self::Prepared { .. } => step == Step::Preparing,
            Self::Restored => matches!(step, Step::Preparing | Step::HandingOver),
            Self::Named(_) => step == Step::HandingOver,
            Self::Postponed { .. } => matches!(step, Step::Preparing | Step::Launching | Step::HandingOver),
            Self::TokenRevoked { .. } => matches!(step, Step::Waiting | Step::Preparing | Step::HandingOver),
            Self::JobFound { .. } => !matches!(step, Step::Waiting | Step::Preparing | Step::HandingOver),
            Self::CancelRequested { .. } => step.is_open(),
            Self::CancelAnswered(_) | Self::CanceledUnrecorded { .. } => true,
            Self::Ended { ending, .. } => match ending {
                Ending::Unknown => step == Step::Launching,
                Ending::Done { .. } | Ending::Verdict(Verdict::Done) => step == Step::Following,
                Ending::HandedOver(_) | Ending::NameRefused(_) => step == Step::HandingOver,
                Ending::Verdict(_) => step.is_open(),
            },
            Self::Abandoned => step == Step::Unknown,
            Self::SearchEnded | Self::LateJobCanceled(_) => step == Step::Abandoned,
        }
    }
}

#[derive(Debug, Clone)]
pub enum Ending {
    Verdict(Verdict),
    /// The job did its work on the machine. The remarks are what an operator should know about it all the same.
    Done {
        remarks: Vec<String>,
        /// For the later steps.
        artifacts: Variables,
    },
    HandedOver(HandedOver),
    /// The lasting name cannot be used, for this reason. No host was made under it.
    NameRefused(String),
    /// The launch may have been sent, and no job was found.
    Unknown,
}

/// How a machine that was unreachable is tried again.
#[derive(Debug, Clone, Copy)]
pub struct RetryPolicy {
    pub max_retries: u32,
    pub first_delay: Duration,
}

impl RetryPolicy {
    pub const NEVER: Self = Self {
        max_retries: 0,
        first_delay: Duration::ZERO,
    };

    pub(super) fn delay(self, retries_so_far: u32) -> Duration {
        let longest = self.first_delay.saturating_mul(LONGEST_RETRY_FACTOR);
        Backoff::new(self.first_delay, longest).delay(retries_so_far)
    }
}

/// Something that must be saved in the same transaction as the attempt.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Writes an entry on the callback's timeline.
    Audit {
        by: String,
        action: AuditAction,
        reason: String,
    },
    /// Schedules the removal of the attempt's temporary host.
    RemoveHost(Box<PendingRemoval>),
    /// Schedules the removal of the hosts that the callback's earlier attempts left in other inventories.
    RemoveEarlierHosts,
    /// Queues another attempt at the same plan.
    Retry {
        cause: Cause,
        not_before: Timestamp,
    },
    /// Starts an attempt at this plan, which is at the next step.
    TakeNextStep(Box<Plan>),
    /// The lasting inventory has the name now, so it need not stay reserved.
    MarkNameAsUsed,
    ReleaseName,
    /// Tells the webhook that the callback has failed.
    NotifyFailure(String),
    /// Counts a failure of the server type, which may pause it.
    CountFailure,
    ResetFailureCount,
    /// Shows an alert for a day.
    RaiseIncident(String),
}

/// An attempt and its callback after an event, with what else must be saved.
#[derive(Debug, Clone, PartialEq)]
pub struct Transition {
    pub attempt: Attempt,
    pub effects: Vec<Effect>,
    callback: Callback,
    has_changed_callback: bool,
}

impl Transition {
    pub(super) fn new(attempt: Attempt, callback: Callback) -> Self {
        Self {
            attempt,
            effects: Vec::new(),
            callback,
            has_changed_callback: false,
        }
    }

    pub fn callback(&self) -> &Callback {
        &self.callback
    }

    /// Whether the callback must be saved too.
    pub fn has_changed_callback(&self) -> bool {
        self.has_changed_callback
    }

    pub(super) fn callback_mut(&mut self) -> &mut Callback {
        self.has_changed_callback = true;
        &mut self.callback
    }

    pub(super) fn audit_by(&mut self, by: &str, action: AuditAction, reason: impl Into<String>) {
        self.effects.push(Effect::Audit {
            by: by.into(),
            action,
            reason: reason.into(),
        });
    }

    /// An audit entry for something that the engine does by itself.
    pub(super) fn audit(&mut self, action: AuditAction, reason: impl Into<String>) {
        self.audit_by(ENGINE, action, reason);
    }
}
