//! A hand-over, as replies carry it and `--json` prints it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::callback::{Callback, State};
use crate::domain::handover::Handover;
use crate::domain::plan::Plan;
use crate::domain::text::{clipped, joined};
use crate::domain::variables;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandoverState {
    Planned,
    Done,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HandoverRow {
    pub inventory: String,
    /// None until it is known, and after it has been released.
    pub name: Option<String>,
    /// What the name will be made from, while it is not known.
    pub pattern: Option<String>,
    pub groups: Vec<String>,
    pub state: HandoverState,
    /// Whether an existing host is to be taken over.
    pub adopts: bool,
}

impl HandoverRow {
    pub fn planned(handover: &Handover) -> Self {
        let name = handover.name.finished();
        Self {
            inventory: handover.inventory.to_string(),
            pattern: name.is_none().then(|| handover.name.to_string()),
            name,
            groups: handover.groups().iter().map(ToString::to_string).collect(),
            state: HandoverState::Planned,
            adopts: handover.adopts(),
        }
    }

    /// For a callback that has been approved.
    pub fn of(callback: &Callback) -> Option<Self> {
        let plan = callback.plan()?;
        let mut row = Self::planned(plan.handover.as_ref()?);

        row.state = match callback.state {
            State::Done => HandoverState::Done,
            State::Failed if plan.due_handover().is_some() => HandoverState::Failed,
            _ => HandoverState::Planned,
        };
        row.name.take_if(|_| callback.has_released_name);
        Some(row)
    }

    pub fn name_or_pattern(&self) -> Option<&str> {
        self.name.as_deref().or(self.pattern.as_deref())
    }

    /// The host's name, once the inventory has the host.
    pub fn made_host(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| self.state == HandoverState::Done)
    }
}

/// Such as `web07 in Production, group web`.
impl fmt::Display for HandoverRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name_or_pattern() {
            Some(name) => write!(f, "{name} in {}", self.inventory)?,
            None => write!(f, "{}; its name was released", self.inventory)?,
        }

        match self.groups.as_slice() {
            [] => {}
            [group] => write!(f, ", group {group}")?,
            groups => write!(f, ", groups {}", groups.join(", "))?,
        }
        if self.adopts {
            f.write_str("; adopts the existing host")?;
        }
        Ok(())
    }
}

impl Plan {
    /// The type, and all that is particular to this machine, for the audit trail.
    pub fn particulars(&self) -> String {
        /// In characters. The callback's plan has the whole of them.
        const MAX_VARIABLES: usize = 2000;
        let mut parts = vec![format!("as {}", self.server_type)];

        if let Some(handover) = &self.handover {
            parts.push(format!("to be {}", HandoverRow::planned(handover)));
        }
        if !self.given_variables.is_empty() {
            let given = self
                .job_variables()
                .into_iter()
                .filter(|variable| variable.by.is_some());
            let assignments = given.map(|variable| format!("{}={}", variable.name, variables::shown(&variable.value)));
            parts.push(format!("with {}", clipped(&joined(assignments, " "), MAX_VARIABLES)));
        }
        if let Some(step) = self.goes_on_from() {
            parts.push(format!("from {step}"));
        }
        parts.join(", ")
    }
}
