//! Describes a callback in words, in the same way for the console and the commands.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{CallbackDetail, CallbackRow};
use crate::domain::approvals::Approval;
use crate::domain::audit::ENGINE;
use crate::domain::callback::{State, details_of_reason};
use crate::domain::facts::FactName;
use crate::domain::outline::numbered;
use crate::domain::text::{clipped, counted, joined};
use crate::domain::time::age;
use crate::domain::variables;
use crate::domain::warning::WarningCode;

/// A label and its text.
type Fact = (&'static str, String);

const MAX_HOST_KEY_CHARS: usize = 100;

impl CallbackRow {
    /// Its id, its host name, its state and the reason for that, as a command reports them.
    pub fn sentence(&self) -> String {
        let sentence = format!("{} {} {}", self.id, self.host_name, self.state_with_reason());
        match self.handover.as_ref().filter(|_| self.state == State::Queued) {
            Some(handover) => format!("{sentence}; it will be {handover}"),
            None => sentence,
        }
    }

    fn state_with_reason(&self) -> String {
        match &self.reason {
            Some(reason) => format!("{}: {reason}", self.state),
            None => self.state.to_string(),
        }
    }

    /// The best name that there is for the machine. One that rests on the machine's own word ends in a question mark.
    pub fn best_name(&self) -> Cow<'_, str> {
        let is_approved = self.decided_by.is_some() && self.state != State::Denied;
        let planned = self.handover.as_ref().and_then(|handover| handover.name.as_deref());
        if let Some(name) = planned.filter(|_| is_approved) {
            return name.into();
        }

        let listed = self.expected.as_ref().and_then(|row| row.name.as_deref());
        let has_conflict = self
            .warnings
            .iter()
            .any(|warning| warning.code == WarningCode::ExpectedConflict);
        if let Some(name) = listed.filter(|_| !has_conflict) {
            return name.into();
        }

        let claimed = listed
            .or(self.facts.hostname.as_deref())
            .or(self.facts.serial.as_deref());
        match claimed.filter(|_| self.source.is_call()) {
            Some(name) => format!("{name}?").into(),
            None => self.host_name.as_str().into(),
        }
    }

    /// None if the question does not arise, as when there are no lists.
    pub fn is_expected(&self) -> Option<bool> {
        (self.expected.is_some() || self.unexpected).then_some(!self.unexpected)
    }

    /// What it says about its hardware and system, as one labelled line.
    pub fn claims(&self) -> Option<Fact> {
        let describe = |(name, value): (FactName, &str)| match name {
            FactName::Hostname => format!("name {value}"),
            FactName::Serial => format!("serial {value}"),
            FactName::Uuid => format!("UUID {value}"),
            FactName::Vendor | FactName::Model | FactName::Os => value.to_owned(),
        };
        // The UUID is the longest, and says the least to a person.
        let mut facts = Vec::from_iter(self.facts.iter());
        facts.sort_by_key(|(name, _)| *name == FactName::Uuid);

        let has_more_than_name = facts.iter().any(|(name, _)| *name != FactName::Hostname);
        has_more_than_name.then(|| ("Claims", joined(facts.into_iter().map(describe), " · ")))
    }

    /// The row that it fits, or that it fits none, as one labelled line.
    pub fn expectation(&self) -> Option<Fact> {
        match &self.expected {
            Some(row) => Some(("Expected", row.to_string())),
            None => self
                .unexpected
                .then(|| ("Expected", "no: it matches no row of any list".into())),
        }
    }

    /// One line for each approval of a plan that needs two.
    pub fn approvers(&self, now: Timestamp) -> Vec<Fact> {
        if !self.needs_second_approver && self.approvals.len() < 2 {
            return Vec::new();
        }

        let line = |(label, approval): (&'static str, &Approval)| {
            (
                label,
                format!("by {}, {} ago: {}", approval.by, age(approval.at, now), approval.reason),
            )
        };
        ["Approved", "Seconded"]
            .into_iter()
            .zip(&self.approvals)
            .map(line)
            .collect()
    }

    /// Why the rules decided as they did, unless the line about its automatic approval says that.
    pub fn ruling(&self) -> Option<Fact> {
        let why = self
            .rule_reason
            .as_ref()
            .filter(|why| !self.auto_approval.contains(*why))?;
        Some(("Rule", why.clone()))
    }

    /// Who has seen its failure, and its latest note, as labelled lines.
    pub fn remarks_of_operators(&self, now: Timestamp) -> Vec<Fact> {
        let seen = self
            .acknowledged
            .iter()
            .map(|seen| ("Seen", format!("{} ago, {seen}", age(seen.at, now))));
        let note = self.last_note.iter().map(|note| {
            (
                "Note",
                format!("{} ({}, {} ago)", note.text, note.by, age(note.at, now)),
            )
        });
        seen.chain(note).collect()
    }

    /// An older engine sends no steps.
    pub fn plan_in_words(&self) -> Option<String> {
        numbered(&self.steps).or_else(|| self.plan.clone())
    }

    /// The person who decided it, if one did.
    pub fn decider(&self) -> Option<&str> {
        self.decided_by.as_deref().filter(|actor| *actor != ENGINE)
    }

    /// The NOTE column: while it is pending its warnings or notices, and otherwise the reason for its state.
    pub fn note(&self) -> String {
        if self.acknowledged.is_some() {
            return format!("acknowledged: {}", self.reason.as_deref().unwrap_or_default());
        }
        if self.state == State::Pending && !self.needs_second_approver {
            if !self.warnings.is_empty() {
                let labels = self.warnings.iter().map(|warning| warning.code.label());
                return format!("! {}", joined(labels, ", "));
            }
            if !self.notices.is_empty() {
                return joined(self.notices.iter().map(|notice| notice.code.label()), ", ");
            }
        }
        match (&self.workflow_step, &self.reason) {
            (Some(step), Some(reason)) => format!("step {}: {reason}", step.name),
            (Some(step), None) => format!("step {}", step.name),
            // The column is narrow, and where the machine is now matters most.
            (None, Some(reason)) if self.lasting_name().is_some() => details_of_reason(reason).to_owned(),
            (None, reason) => reason.clone().unwrap_or_default(),
        }
    }

    /// For a workflow's approval, what it is a step of, as one labelled line.
    pub fn step_of(&self) -> Option<Fact> {
        let step = self.workflow_step.as_ref()?;
        let workflow = step.jobs.last()?;
        let text = match step.callback {
            Some(machine) => format!("workflow {workflow}, which provisions callback {machine}"),
            None => format!("workflow {workflow}"),
        };
        Some(("Step of", text))
    }

    /// The name of its lasting host, once there is one.
    pub fn lasting_name(&self) -> Option<&str> {
        self.handover.as_ref()?.made_host()
    }

    /// Where the machine is, or where it will be, as one labelled line.
    pub fn lasting_host(&self) -> Option<Fact> {
        let handover = self.handover.as_ref()?;
        let label = self.lasting_name().map_or("Becomes", |_| "Is now");
        Some((label, handover.to_string()))
    }

    /// One line for each of its `details`.
    pub fn asks_for(&self) -> impl Iterator<Item = String> {
        self.details
            .iter()
            .map(|detail| format!("{}: {}", detail.label, detail.value))
    }

    /// What it claims beside what hostgate saw, as one labelled line.
    pub fn evidence(&self) -> Fact {
        if let Some(fingerprint) = &self.fingerprint {
            return ("Fingerprint", fingerprint.clone());
        }

        let mut address = self.address_evidence();
        if let Some(via) = self.via {
            address += &format!(" via {via}");
        }

        let mut parts = vec![address];
        if let Some(token) = &self.token {
            parts.push(format!("token {token}"));
        }
        parts.push(counted(usize::try_from(self.calls).unwrap_or(usize::MAX), "call"));
        ("Evidence", parts.join(" · "))
    }

    fn address_evidence(&self) -> String {
        let Some(observed) = self.observed_ip else {
            return match self.ip {
                Some(claimed) => format!("claims {claimed}"),
                None => "claims no address".to_owned(),
            };
        };

        match self.ip {
            Some(claimed) if self.ip_claimed => format!("claims {claimed}, seen from {observed}"),
            _ => format!("{observed} (the address it called from)"),
        }
    }

    /// The line for this callback in the details of another one with its MAC or address.
    fn as_related(&self, now: Timestamp) -> String {
        let Self {
            id, host_name, state, ..
        } = self;
        let place = self.ip.map(|ip| format!(" at {ip}")).unwrap_or_default();

        format!(
            "callback {id}: {host_name}{place}, {state}, {} ago",
            age(self.first_seen, now)
        )
    }
}

impl CallbackDetail {
    /// Everything that is known about it, as labelled lines.
    pub fn facts(&self, now: Timestamp) -> Vec<Fact> {
        let mut facts = self.call_facts(now);
        facts.extend(self.row.remarks_of_operators(now));
        facts.extend(self.machine_facts());
        facts.extend(self.decision_facts(now));

        for other in &self.related {
            facts.push(("Related", other.as_related(now)));
        }
        facts
    }

    /// Who called, and when.
    fn call_facts(&self, now: Timestamp) -> Vec<Fact> {
        let row = &self.row;
        let with_age = |time: Timestamp| format!("{time:.0} ({} ago)", age(time, now));

        let mut facts = vec![
            ("Callback", format!("{} (source: {})", row.id, row.source)),
            ("State", row.state_with_reason()),
            ("Host", row.host_name.clone()),
        ];
        if let Some(server_type) = &row.server_type {
            facts.push(("Type", server_type.clone()));
        }
        if let Some(mac) = &row.mac {
            facts.push(("MAC", mac.to_string()));
        }

        facts.extend(row.step_of());
        facts.push(row.evidence());
        facts.push(("First seen", with_age(row.first_seen)));
        facts.push(("Last seen", with_age(row.last_seen)));
        facts
    }

    /// What else the machine says about itself.
    fn machine_facts(&self) -> Vec<Fact> {
        let mut facts = Vec::new();

        for detail in self.row.asks_for() {
            facts.push(("Asks for", detail));
        }
        if let Some(name) = &self.row.reported_name {
            facts.push(("Own name", name.clone()));
        }
        for proof in &self.row.proofs {
            facts.push((
                "Proved",
                format!("{proof}; {}", proof.limits(!self.ssh_host_keys.is_empty())),
            ));
        }
        facts.extend(self.row.claims());
        facts.extend(self.row.expectation());
        if let Some(id) = &self.instance_id {
            facts.push(("Instance", id.clone()));
        }
        for key in &self.ssh_host_keys {
            facts.push(("Host key", clipped(key, MAX_HOST_KEY_CHARS)));
        }
        for (name, value) in &self.variables {
            facts.push(("Variable", format!("{name} = {}", variables::shown(value))));
        }
        facts
    }

    /// What bears on the decision, and what has followed from it.
    fn decision_facts(&self, now: Timestamp) -> Vec<Fact> {
        let row = &self.row;
        let mut facts = Vec::new();

        for warning in &row.warnings {
            facts.push(("Warning", format!("{}: {}", warning.code.label(), warning.message)));
        }
        facts.extend(row.notices.iter().map(|notice| ("Notice", notice.message.clone())));
        facts.extend(row.ruling());
        facts.push(("Approval", row.auto_approval.clone()));
        facts.extend(row.approvers(now));

        facts.extend(row.plan_in_words().map(|plan| ("Plan", plan)));
        facts.extend(row.lasting_host());
        for variable in &self.job_variables {
            facts.push(("Given", variable.to_string()));
        }
        if !row.jobs.is_empty() {
            facts.push(("Jobs", joined(&row.jobs, ", ")));
        }
        if let Some(cleanup) = row.cleanup {
            facts.push(("Cleanup", cleanup.to_string()));
        }
        facts
    }
}
