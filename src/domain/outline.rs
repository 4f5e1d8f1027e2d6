//! What a plan does, step by step, in words.

use super::handover::Handover;
use super::plan::JobSpec;
use super::text::joined;

#[derive(Debug, Clone)]
enum Step {
    /// What a gate does once its request is approved.
    AtGate(String),
    AddHost(String),
    Run(String),
    RemoveHost,
    HandOver(String),
}

#[derive(Debug, Clone, Default)]
pub struct Outline {
    steps: Vec<Step>,
    lasting_name: Option<String>,
}

impl Outline {
    pub fn of<'a>(stages: impl Iterator<Item = &'a JobSpec>, handover: Option<&Handover>) -> Self {
        let stages = Vec::from_iter(stages);
        Self::new(
            stages
                .first()
                .and_then(|first| first.inventory.as_ref())
                .map(ToString::to_string),
            stages.iter().map(|stage| stage.action.to_string()),
            handover.map(|handover| handover.inventory.to_string()),
        )
    }

    /// The temporary host is mentioned only where adding and removing it is most of the plan.
    pub fn new(temporary: Option<String>, actions: impl Iterator<Item = String>, lasting: Option<String>) -> Self {
        let mut steps = Vec::from_iter(actions.map(Step::Run).chain(lasting.map(Step::HandOver)));
        if let (1, Some(inventory)) = (steps.len(), temporary) {
            steps.insert(0, Step::AddHost(inventory));
            steps.push(Step::RemoveHost);
        }
        Self {
            steps,
            lasting_name: None,
        }
    }

    pub fn after_gate(mut self, consequence: Option<&str>) -> Self {
        self.steps
            .splice(..0, consequence.map(|text| Step::AtGate(text.into())));
        self
    }

    pub fn with_lasting_name(self, lasting_name: Option<String>) -> Self {
        Self { lasting_name, ..self }
    }

    fn words(&self, step: &Step) -> String {
        match (step, &self.lasting_name) {
            (Step::AtGate(text), _) => text.clone(),
            (Step::AddHost(inventory), _) => format!("add a temporary host to {inventory}"),
            (Step::Run(action), _) => format!("run {action}"),
            (Step::RemoveHost, _) => "remove the temporary host".into(),
            (Step::HandOver(inventory), None) => format!("hand over to {inventory}"),
            (Step::HandOver(inventory), Some(name)) => format!("hand over to {inventory} as {name}"),
        }
    }

    pub fn steps(&self) -> Vec<String> {
        self.steps.iter().map(|step| self.words(step)).collect()
    }

    /// The short form in the JSON field `plan`, which scripts may compare.
    pub fn brief(&self) -> String {
        let brief = |step: &Step| match step {
            Step::AddHost(inventory) => format!("add to {inventory}"),
            Step::Run(action) => action.clone(),
            Step::RemoveHost => "remove".into(),
            other => self.words(other),
        };
        joined(self.steps.iter().map(brief), " → ")
    }
}

/// None if there are no steps. A single step needs no number.
pub fn numbered(steps: &[String]) -> Option<String> {
    match steps {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(joined(
            (1..).zip(steps).map(|(number, step)| format!("{number}. {step}")),
            "  ",
        )),
    }
}
