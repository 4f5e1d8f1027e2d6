//! Decides which templates and variables a launch may use, and checks `[awx] launchable` for `doctor`.

use wildmatch::WildMatch;

use crate::config::Config;
use crate::config::sections::Awx;
use crate::domain::access::Actor;
use crate::domain::health::{Finding, Level};
use crate::domain::launch::{LaunchSpec, Step, Template};
use crate::domain::text::{joined, nearest, quoted};
use crate::domain::{Code, Problem, Result};
use crate::engine::approvers::refuse_guarded_template;
use crate::engine::services::LoadedConfig;

/// Whether an entry of `launchable` covers the template. Another organization's template of that name is not meant.
fn covers(awx: &Awx, glob: &str, template: &Template) -> bool {
    let organizations = awx.organization.as_ref().zip(template.organization.as_ref());
    WildMatch::new(glob).matches(&template.name) && organizations.is_none_or(|(ours, its)| ours == its)
}

/// The settings that bind this actor. They do not bind whoever can edit them.
fn limits_for<'a>(config: &'a Config, actor: &Actor) -> Option<&'a Awx> {
    config.awx.as_ref().filter(|_| actor.remote)
}

fn missing_role(template: &Template) -> String {
    format!("the controller's account may not start {template}; give it the Execute role, and a token that may write")
}

pub(super) fn require_template(config: &Config, actor: &Actor, template: &Template) -> Result<()> {
    if let Some(awx) = limits_for(config, actor)
        && !awx.launchable.iter().any(|glob| covers(awx, glob, template))
    {
        let message =
            format!("{template} cannot be launched over the network; add it to `awx.launchable` on the server");
        return Err(Problem::forbidden(message).with_code(Code::NotLaunchable));
    }

    if !template.executable {
        return Err(Problem::refused(missing_role(template)).with_code(Code::BackendPermissionMissing));
    }
    Ok(())
}

/// Refuses a template of a type that needs two approvers, also as a node of a workflow.
pub(super) fn refuse_guarded_steps(config: &Config, step: &Step) -> Result<()> {
    refuse_guarded_template(config, &step.template.name, step.template.organization.as_deref())?;
    step.nodes
        .iter()
        .try_for_each(|node| refuse_guarded_steps(config, node))
}

pub(super) fn require_variables(config: &Config, actor: &Actor, template: &Template, spec: &LaunchSpec) -> Result<()> {
    let Some(awx) = limits_for(config, actor) else {
        return Ok(());
    };

    let is_allowed = |name: &str| {
        template.question(name).is_some() || awx.launch_vars.iter().any(|glob| glob.matches_variable(name))
    };
    let Some(name) = spec
        .variables
        .keys()
        .chain(spec.secrets.keys())
        .find(|name| !is_allowed(name))
    else {
        return Ok(());
    };

    let message = format!(
        "the variable {} is not in the survey of {template}, so it cannot be set over the network; \
         add it to `awx.launch_vars` on the server",
        quoted(name)
    );
    Err(Problem::forbidden(message).with_code(Code::NotLaunchable))
}

/// One finding for each entry of `launchable`.
pub async fn diagnose_launchable(config: &LoadedConfig) -> Vec<Finding> {
    let (Some(awx), Ok(launcher)) = (&config.awx, config.backends.launcher()) else {
        return Vec::new();
    };
    if awx.launchable.is_empty() {
        return Vec::new();
    }

    match launcher.templates().await {
        Ok(templates) => awx
            .launchable
            .iter()
            .map(|glob| diagnose_entry(awx, glob, &templates))
            .collect(),
        Err(problem) => vec![Finding::from_result("launchable", Err(problem))],
    }
}

fn diagnose_entry(awx: &Awx, glob: &str, templates: &[Template]) -> Finding {
    let check = format!("launchable {glob}");
    let covered: Vec<&Template> = templates
        .iter()
        .filter(|template| covers(awx, glob, template))
        .collect();

    if covered.is_empty() {
        let others = templates
            .iter()
            .map(|template| template.name.as_str())
            .filter(|name| *name != glob);
        let guess = nearest(glob, others).map(|name| format!("did you mean {}? Otherwise ", quoted(name)));
        let fix = "check the name and `awx.organization`, or give the account the Execute role on it";
        let message = format!(
            "the controller shows no such template; {}{fix}",
            guess.unwrap_or_default()
        );
        return Finding::new(Level::Error, check, message);
    }
    if let Some(template) = covered.iter().find(|template| !template.executable) {
        return Finding::new(Level::Error, check, missing_role(template));
    }
    Finding::new(
        Level::Ok,
        check,
        format!("remote operators may launch {}", joined(covered, ", ")),
    )
}
