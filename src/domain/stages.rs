//! The steps of a plan: one job for each stage, and then the hand-over if the type has one.
//!
//! A plan is always at one step. Each step is an attempt of its own, which gets a copy of the plan at that step.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::handover::Handover;
use super::is_default;
use super::job::Backend;
use super::outline::Outline;
use super::plan::{JobSpec, Plan};
use super::variables::Variables;

/// The stages around a plan's current one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stages {
    pub earlier: Vec<JobSpec>,
    pub later: Vec<JobSpec>,
    /// The last stage is done too, and only the hand-over is left.
    #[serde(skip_serializing_if = "is_default")]
    pub are_all_done: bool,
    /// What the finished stages published.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: Variables,
}

/// Which of several stages a plan is at, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagePosition {
    pub number: usize,
    pub of: usize,
}

impl fmt::Display for StagePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.number, self.of)
    }
}

impl Plan {
    pub fn all_stages(&self) -> impl Iterator<Item = &JobSpec> {
        let Stages { earlier, later, .. } = &self.stages;
        earlier.iter().chain([&self.job_spec]).chain(later)
    }

    pub fn all_stages_mut(&mut self) -> impl Iterator<Item = &mut JobSpec> {
        let Stages { earlier, later, .. } = &mut self.stages;
        earlier.iter_mut().chain([&mut self.job_spec]).chain(later)
    }

    /// Every backend that one of its stages runs on.
    pub fn stage_backends(&self) -> impl Iterator<Item = Backend> {
        self.all_stages().map(|stage| stage.action.backend())
    }

    /// None for a plan with one stage.
    pub fn position(&self) -> Option<StagePosition> {
        let of = self.all_stages().count();
        let number = self.stages.earlier.len() + 1;
        (of > 1).then_some(StagePosition { number, of })
    }

    pub fn stages_done(&self) -> usize {
        self.stages.earlier.len() + usize::from(self.stages.are_all_done)
    }

    /// The hand-over, if that is the step that the plan is at.
    pub fn due_handover(&self) -> Option<&Handover> {
        self.handover.as_deref().filter(|_| self.stages.are_all_done)
    }

    pub fn has_next_step(&self) -> bool {
        !self.stages.later.is_empty() || (self.handover.is_some() && !self.stages.are_all_done)
    }

    /// Moves on to the next step. Returns false if there is none.
    pub fn advance(&mut self) -> bool {
        if !self.has_next_step() {
            return false;
        }

        if self.stages.later.is_empty() {
            self.stages.are_all_done = true;
            // A hand-over needs none of the keys that tie the jobs to one process.
            self.pinned_process = None;
        } else {
            let finished = std::mem::replace(&mut self.job_spec, self.stages.later.remove(0));
            self.stages.earlier.push(finished);
        }
        true
    }

    /// What a message calls the current step. None if the plan has only one.
    pub fn step_name(&self) -> Option<String> {
        if let Some(handover) = self.due_handover() {
            return Some(format!("hand-over to {}", handover.inventory));
        }
        Some(format!("stage {} ({})", self.position()?, self.job_spec.action))
    }

    /// The step at which a relaunch goes on. None if it starts with the first.
    pub fn goes_on_from(&self) -> Option<String> {
        let step = self.step_name().filter(|_| self.stages_done() > 0)?;
        Some(match self.due_handover() {
            Some(_) => format!("the {step}"),
            None => step,
        })
    }

    /// Every step in words, without the lasting name.
    pub fn outline(&self) -> Outline {
        Outline::of(self.all_stages(), self.handover.as_deref())
    }
}
