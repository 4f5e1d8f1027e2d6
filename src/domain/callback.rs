//! A callback is a new machine's request to be provisioned. This module has its record and its states.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::approvals::{Approval, PlanApproval};
pub use super::claims::{Claims, Detail, Evidence, ExpectedKey};
use super::expected::{ExpectedMachine, RowMatch};
use super::handover::Handover;
use super::job::{Backend, JobId};
use super::job_report::WorkflowStep;
use super::mac::Mac;
use super::machine_notice::MachineNotice;
use super::plan::Plan;
use super::provision::ProvisionSpec;
use super::ruling::{MatchedRule, Ruling};
use super::shift::{Acknowledgement, Note};
use super::text::{joined, quoted};
use super::time::elapsed;
use super::warning::Warning;
use super::{Code, Problem, Result, is_default, serde_as_text};

/// For how long a repeated call still counts towards a callback that is denied, or done, instead of opening a new one.
const REPEATS_JOIN_DENIED: Duration = Duration::from_secs(24 * 3600);
const REPEATS_JOIN_DONE: Duration = Duration::from_secs(10 * 60);

/// The note on a callback whose temporary host has gone.
pub const HOST_REMOVED: &str = "temporary host removed";

/// The first word of the reason of a callback that is done.
const PROVISIONED: &str = "provisioned";
const DETAIL_SEPARATOR: &str = "; ";

/// What `Callback::with_remarks` put after its first word. Any other reason is returned whole.
pub fn details_of_reason(reason: &str) -> &str {
    match reason.split_once(DETAIL_SEPARATOR) {
        Some((PROVISIONED, details)) => details,
        _ => reason,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallbackId(pub i64);

serde_as_text!(CallbackId);

impl fmt::Display for CallbackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for CallbackId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.parse::<i64>().map_err(|error| {
            let message = format!(
                "{} is not a callback id; `hostgate callbacks --all --filter TEXT` finds one by name",
                quoted(text)
            );
            Problem::invalid(message).caused_by(error)
        })?;
        Ok(Self(number))
    }
}

/// The way in which a request arrived.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumIter,
    strum::EnumCount,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Callback,
    AwxLaunch,
    AwxCallback,
    PhoneHome,
    AwxApproval,
    /// An operator ran `hostgate provision`, and the machine did not call.
    Provision,
    /// A minion's key.
    Salt,
    /// A certificate request.
    Puppet,
}

impl Source {
    /// Whether it is a gate of the controller, and so is down whenever the controller is.
    pub fn is_in_controller(self) -> bool {
        self == Self::AwxApproval
    }

    /// Whether the request waits in an outside system, which must be told of the decision.
    pub fn is_gate(self) -> bool {
        matches!(self, Self::AwxApproval | Self::Salt | Self::Puppet)
    }

    pub fn gate(self) -> Option<Self> {
        self.is_gate().then_some(self)
    }

    /// Whether the machine called the listener, itself or through a relay.
    pub fn is_call(self) -> bool {
        !self.is_gate() && self != Self::Provision
    }

    /// Whether any server type could run on a machine that came this way.
    pub fn takes_type(self) -> bool {
        Backend::iter().any(|backend| backend.gate() == self.gate())
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Pending,
    Queued,
    Running,
    Done,
    Failed,
    Canceled,
    Denied,
    Expired,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Queued | Self::Running)
    }

    /// The legal moves between states.
    pub fn may_become(self, next: Self) -> bool {
        use State::*;
        matches!(
            (self, next),
            (Pending, Queued | Denied | Expired)
                | (Queued, Running | Done | Failed | Canceled)
                // An automatic approval is withdrawn when its token is revoked.
                | (Queued, Pending)
                // Back to queued is the retry of a host that was unreachable.
                | (Running, Done | Failed | Canceled | Queued)
                | (Done | Failed | Canceled, Queued)
                // A launch of unknown outcome turned out to have made a job.
                | (Failed, Running)
        )
    }
}

/// An approval or a denial.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub by: String,
    pub at: Timestamp,
    pub reason: String,
    /// The plan is saved here, so that a reload of the config never changes what was approved. It is at the step that the
    /// callback has reached.
    pub plan: Option<Plan>,
}

/// What became of the temporary host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cleanup {
    Pending,
    Removed,
    Kept,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub id: CallbackId,
    pub source: Source,
    /// The same for each repeat of one call. At a gate, it is the outside system's id for the request.
    pub key: String,
    pub claims: Claims,
    pub evidence: Evidence,
    #[serde(rename = "order", default, skip_serializing_if = "Option::is_none")]
    pub provision_spec: Option<ProvisionSpec>,
    pub warnings: Vec<Warning>,
    pub host_name: String,
    /// An earlier callback with the same MAC or address.
    pub previous: Option<CallbackId>,
    /// At a gate, what the outside system does once this is approved.
    pub consequence: Option<String>,
    pub state: State,
    /// Why it is in this state.
    pub reason: Option<String>,
    pub decision: Option<Decision>,
    /// A decision that is being sent to a gate. It is saved first, so that a crash loses neither who decided nor the
    /// plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deciding: Option<Decision>,
    pub jobs: Vec<JobId>,
    pub cleanup: Option<Cleanup>,
    pub closed_at: Option<Timestamp>,
    /// What an operator should know about the job that provisioned it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// An operator has freed the lasting name in its plan for other machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_released_name: bool,
    /// Set if it stands for an approval that a workflow waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow_step: Option<Box<WorkflowStep>>,
    /// The row of an expected list that its claims fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<Box<RowMatch>>,
    /// None if the config had no rules when it was decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ruling: Option<Box<Ruling>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<MachineNotice>,
    /// An approval that waits for a second person's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_approval: Option<Box<PlanApproval>>,
    /// Both approvals of its plan, if that needed two.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// Set while it is failed, once someone has seen that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<Box<Acknowledgement>>,
    /// The earlier ones are in its timeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_note: Option<Box<Note>>,
}

impl Callback {
    /// A new record. The store gives it its id.
    pub fn pending(source: Source, key: String, claims: Claims, evidence: Evidence, host_name: String) -> Self {
        Self {
            id: CallbackId(0),
            source,
            key,
            claims,
            evidence,
            provision_spec: None,
            warnings: Vec::new(),
            host_name,
            previous: None,
            consequence: None,
            state: State::Pending,
            reason: None,
            decision: None,
            deciding: None,
            jobs: Vec::new(),
            cleanup: None,
            closed_at: None,
            remarks: Vec::new(),
            has_released_name: false,
            workflow_step: None,
            expected: None,
            ruling: None,
            notices: Vec::new(),
            first_approval: None,
            approvals: Vec::new(),
            acknowledged: None,
            last_note: None,
        }
    }

    /// The address that a job connects to.
    pub fn address(&self) -> Option<IpAddr> {
        self.claims.addresses.first().copied().or(self.evidence.observed_ip)
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.decision.as_ref()?.plan.as_ref()
    }

    /// Records the step that it has reached.
    pub fn set_plan(&mut self, plan: Plan) {
        if let Some(decision) = &mut self.decision {
            decision.plan = Some(plan);
        }
    }

    /// The warnings that an approval must accept knowingly.
    pub fn warnings_to_accept(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.iter().filter(|warning| warning.code.can_be_accepted())
    }

    pub fn handover(&self) -> Option<&Handover> {
        self.plan()?.handover.as_deref()
    }

    /// Keeps the first warning of each kind, and returns whether this one was new.
    ///
    /// Whoever approved before it came has not accepted it, so their approval no longer counts.
    pub fn add_warning(&mut self, warning: Warning) -> bool {
        let is_new = self.warnings.iter().all(|known| known.code != warning.code);
        if is_new {
            self.warnings.push(warning);
            self.first_approval = None;
        }
        is_new
    }

    /// What its expected row gives it.
    pub fn expected_machine(&self) -> Option<&ExpectedMachine> {
        let usable = self.expected.as_ref().filter(|row| row.is_usable)?;
        Some(&usable.machine)
    }

    pub fn matched_rule(&self) -> Option<&MatchedRule> {
        self.ruling.as_ref()?.rule.as_ref()
    }

    /// The type that its rule gives, or else its expected row, or else the one that it claims.
    pub fn requested_type(&self) -> Option<&str> {
        let of_rule = self.matched_rule().and_then(|rule| rule.server_type.as_deref());
        of_rule.or(self.type_before_rules())
    }

    pub fn type_before_rules(&self) -> Option<&str> {
        let of_row = self.expected_machine().and_then(|row| row.server_type.as_deref());
        of_row.or(self.claims.server_type.as_deref())
    }

    /// The approved type, or before that the requested one.
    pub fn server_type(&self) -> Option<&str> {
        self.plan()
            .map(|plan| plan.server_type.as_str())
            .or(self.requested_type())
    }

    pub fn move_to(&mut self, next: State, reason: Option<String>, now: Timestamp) -> Result<()> {
        if !self.state.may_become(next) {
            return Err(Problem::refused(format!(
                "callback {} is {}, so it cannot become {next}",
                self.id, self.state
            )));
        }

        self.state = next;
        self.reason = reason;
        self.closed_at = (!next.is_open()).then_some(now);
        self.first_approval = None;
        self.acknowledged = None;
        Ok(())
    }

    /// The reason to show for a callback that is done: where the machine is, its remarks, and the state of its clean-up.
    pub fn with_remarks(&self, cleanup_note: Option<String>) -> Option<String> {
        let place = self.handover().map(|handover| format!("now {}", handover.place()));

        // Beside the lasting host's name, this note would read as if that host had been removed.
        let cleanup_note = cleanup_note.filter(|note| place.is_none() || note != HOST_REMOVED);

        let details = place
            .iter()
            .chain(&self.remarks)
            .chain(&cleanup_note)
            .map(String::as_str);
        Some(joined(std::iter::once(PROVISIONED).chain(details), DETAIL_SEPARATOR))
    }

    /// Refuses a second decision, and says who made the first.
    pub fn require_pending(&self) -> Result<()> {
        let Self { id, state, .. } = self;
        if *state == State::Pending {
            return Ok(());
        }

        let message = match &self.decision {
            Some(decision) if decision.approved => {
                format!("callback {id} was already approved by {} and is {state}", decision.by)
            }
            Some(decision) => {
                let advice = self.advice_after_denial().map(|advice| format!("; {advice}"));
                format!(
                    "callback {id} was already denied by {}{}",
                    decision.by,
                    advice.unwrap_or_default()
                )
            }
            None => format!("callback {id} is {state}; have the machine call again"),
        };
        Err(Problem::refused(message).with_code(Code::CallbackNotPending))
    }

    /// Advice on how to provision a machine whose call was denied by mistake.
    pub fn advice_after_denial(&self) -> Option<&'static str> {
        let advice = "the machine's calls are denied for a day; to provision it now, \
                      run `hostgate provision --type TYPE --host ADDRESS`";
        (self.state == State::Denied && !self.source.is_gate()).then_some(advice)
    }

    /// A note for an operator who is about to relaunch a callback that is done.
    pub fn relaunch_note(&self) -> Option<String> {
        let job = self.jobs.last().filter(|_| self.state == State::Done)?;
        Some(format!("{job} has already provisioned it"))
    }

    /// Whether the same call, made again now, belongs to this record.
    pub fn accepts_repeat(&self, now: Timestamp) -> bool {
        let closed_for = self.closed_at.map(|closed| elapsed(closed, now)).unwrap_or_default();
        match self.state {
            State::Denied => closed_for < REPEATS_JOIN_DENIED,
            State::Done => closed_for < REPEATS_JOIN_DONE,
            state => state.is_open(),
        }
    }
}

/// The temporary host's name. It is safe in a limit, because it has no colon, comma or pattern character.
pub fn host_name(prefix: &str, mac: Option<&Mac>, address: IpAddr) -> String {
    match mac {
        Some(mac) => format!("{prefix}{}", mac.hex()),
        None => format!("{prefix}ip-{}", address.to_string().replace(['.', ':'], "-")),
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::time::later;

    pub fn sample(id: i64, mac: &str, ip: &str) -> Callback {
        let mac: Mac = mac.parse().unwrap();
        let ip: IpAddr = ip.parse().unwrap();
        let name = host_name("prov_", Some(&mac), ip);
        let claims = Claims {
            server_type: Some("RHEL".into()),
            mac: Some(mac),
            addresses: vec![ip],
            ..Claims::default()
        };
        let evidence = Evidence {
            observed_ip: Some(ip),
            ..Evidence::first_seen_at(Timestamp::UNIX_EPOCH)
        };
        Callback {
            id: CallbackId(id),
            ..Callback::pending(Source::Callback, id.to_string(), claims, evidence, name)
        }
    }

    #[test]
    fn repeats_join_closed_records_only_for_their_window() {
        let joins = |state, seconds| {
            let record = Callback {
                state,
                closed_at: Some(Timestamp::UNIX_EPOCH),
                ..sample(1, "525400abcdef", "::2")
            };
            record.accepts_repeat(later(Timestamp::UNIX_EPOCH, Duration::from_secs(seconds)))
        };
        assert!(joins(State::Done, 599) && !joins(State::Done, 600));
        assert!(joins(State::Denied, 86_399) && !joins(State::Denied, 86_400));
        assert!(!joins(State::Failed, 0) && !joins(State::Canceled, 0) && !joins(State::Expired, 0));
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn nothing_runs_without_being_queued_and_a_refusal_is_final(
            moves in prop::collection::vec(prop::sample::select(State::iter().collect::<Vec<_>>()), 0..30)
        ) {
            let mut record = sample(1, "525400abcdef", "192.0.2.10");
            let mut was_queued = false;
            for next in moves {
                let before = record.clone();
                if record.move_to(next, None, Timestamp::UNIX_EPOCH).is_err() {
                    prop_assert_eq!(&record, &before);
                    continue;
                }
                was_queued |= next == State::Queued;
                prop_assert!(!matches!(before.state, State::Denied | State::Expired));
                prop_assert!(was_queued || matches!(next, State::Denied | State::Expired));
                prop_assert_eq!(record.closed_at.is_none(), next.is_open());
            }
        }

        #[test]
        fn a_name_from_any_address_is_safe_in_a_limit(address: IpAddr) {
            let name = host_name("prov_", None, address);
            prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'));
        }
    }
}
