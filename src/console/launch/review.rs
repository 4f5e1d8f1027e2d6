//! Says what a launch would do: under its form while that is filled in, and in full before it is confirmed.

use crate::console::form::Form;
use crate::console::style::{Fact, Tone, fact, plain};
use crate::domain::launch::Template;
use crate::domain::text::{clipped, counted};
use crate::domain::variables;
use crate::protocol::{LaunchPreview, LaunchTarget};

/// The summary under a form stays in place, so it must leave room for the fields.
const MAX_SUMMARY_TARGETS: usize = 2;
const MAX_SUMMARY_LENGTH: usize = 110;

fn target_fact(target: &LaunchTarget, max_length: usize) -> Fact {
    let tone = if target.limit.is_some() {
        Tone::Plain
    } else {
        Tone::Attention
    };
    fact("Runs on", tone.text(clipped(&target.sentence(), max_length)))
}

pub fn summary(targets: &[LaunchTarget]) -> Vec<Fact> {
    let shown = targets.iter().take(MAX_SUMMARY_TARGETS);
    let mut facts: Vec<Fact> = shown.map(|target| target_fact(target, MAX_SUMMARY_LENGTH)).collect();
    if targets.len() > facts.len() {
        let more = counted(targets.len() - facts.len(), "more target");
        facts.push(fact("", Tone::Quiet.text(format!("and {more}"))));
    }
    facts
}

pub fn confirmation(template: &Template, preview: &LaunchPreview, reason: &str, site: &str) -> Form {
    let mut facts: Vec<Fact> = preview
        .targets
        .iter()
        .map(|target| target_fact(target, usize::MAX))
        .collect();
    facts.extend(preview.limit.as_ref().map(|limit| fact("Limit", plain(limit))));
    facts.extend(preview.tags.as_ref().map(|tags| fact("Tags", plain(tags))));
    if preview.check {
        facts.push(fact("Mode", plain("check, which changes nothing")));
    }
    for (name, value) in &preview.variables {
        facts.push(fact("Variable", plain(format!("{name}={}", variables::shown(value)))));
    }
    facts.push(fact(
        "Reason",
        if reason.is_empty() {
            Tone::Quiet.text("none")
        } else {
            plain(reason)
        },
    ));

    let mut form = Form::new(format!("Launch {} on {site}?", template.name), "launch", Vec::new());
    form.intro = facts;
    form
}
