//! The check before each launch. AWX drops a field whose prompt is off and starts the job anyway, on every host.

use futures_util::future::{BoxFuture, try_join_all};
use reqwest::StatusCode;

use super::Awx;
use super::answer::WRITE_SCOPE;
use super::names::Kind;
use super::wire::{CredentialUse, Node, Object, Prompts, Survey, WORKFLOW_JOB};
use crate::domain::health::{Finding, Level};
use crate::domain::plan::{Action, JobSpec, Named};
use crate::domain::text::{joined, quoted};
use crate::domain::variables::{self, RESERVED};
use crate::domain::{Problem, Result};

const DEEPEST_WORKFLOW: usize = 5;

/// A template that will do as it is told, and how to tell it.
pub struct Cleared {
    pub route: String,
    pub template: Object,
    pub prompts: Prompts,
    /// None when the template already uses ours and does not prompt.
    pub inventory: Option<u64>,
    /// The type's merged with the template's.
    pub credentials: Vec<CredentialUse>,
    pub sends_credentials: bool,
    /// The variables that may be sent, when a survey stands in for the prompt.
    pub survey: Option<Vec<String>>,
}

pub fn launchable(job_spec: &JobSpec) -> Result<(Kind, &Named, &[Named])> {
    match &job_spec.action {
        Action::Template { template, credentials } => Ok((Kind::Template, template, credentials)),
        Action::Workflow { workflow, .. } => Ok((Kind::Workflow, workflow, &[])),
        other => Err(Problem::invalid(format!("the controller cannot run {other}"))),
    }
}

fn unticked(field: &str, setting: &str) -> String {
    format!("tick \"Prompt on launch\" beside {field} ({setting})")
}

/// What would make a job of this template run anywhere but on our host, or pretend to run.
fn aim_faults(prompts: &Prompts, inventory: u64) -> Vec<String> {
    let (mut faults, defaults) = (Vec::new(), &prompts.defaults);
    if !prompts.ask_limit_on_launch {
        faults.push(format!(
            "it would run on every host: {}",
            unticked("Limit", "ask_limit_on_launch")
        ));
    }
    if !prompts.ask_inventory_on_launch && defaults.inventory.id != Some(inventory) {
        faults.push(format!(
            "it would use another inventory: {}",
            unticked("Inventory", "ask_inventory_on_launch")
        ));
    }
    if defaults.job_type.as_deref() == Some("check") {
        faults.push("it is in check mode, which changes nothing: set Job Type to Run".into());
    }
    if defaults.job_slice_count.is_some_and(|slices| slices > 1) {
        faults.push("it is sliced: set Job Slicing to 1".into());
    }
    faults
}

/// A job holds one credential of each kind. Vault ones are told apart by vault id.
fn slot(used: &CredentialUse) -> (u64, &str) {
    (used.credential_type, used.vault_id.as_deref().unwrap_or_default())
}

/// A launch must keep or replace each of the template's credentials.
fn merge(defaults: &[CredentialUse], named: Vec<CredentialUse>) -> Vec<CredentialUse> {
    let kept = defaults
        .iter()
        .filter(|default| named.iter().all(|used| slot(used) != slot(default)));
    let kept: Vec<_> = kept.cloned().collect();
    [named, kept].concat()
}

fn credential_use(object: Object) -> CredentialUse {
    let asks = object
        .inputs
        .iter()
        .filter(|(_, value)| *value == "ASK")
        .map(|(name, _)| name.clone());
    CredentialUse {
        id: object.id,
        credential_type: object.credential_type,
        vault_id: object
            .inputs
            .get("vault_id")
            .and_then(|id| id.as_str())
            .map(str::to_owned),
        passwords_needed: asks.collect(),
        name: object.name,
    }
}

impl Awx {
    pub(super) async fn clear(&self, job_spec: &JobSpec) -> Result<Cleared> {
        match self.clear_once(job_spec).await {
            Err(problem) if !problem.is_retryable() => {
                self.names.forget();
                self.clear_once(job_spec).await
            }
            result => result,
        }
    }

    async fn clear_once(&self, job_spec: &JobSpec) -> Result<Cleared> {
        let (kind, name, credential_names) = launchable(job_spec)?;
        let inventory_name = job_spec.require_inventory()?.named();
        let read_prompts = async {
            let template = self.names.find(&self.http, kind, name).await?;
            let route = format!("{}{}/", kind.route(), template.id);
            let prompts: Prompts = self.http.get(&format!("{route}launch/"), &[]).await?;
            Ok((template, route, prompts))
        };
        // The prompts show whether the template still has its name. Nothing shows that for the others.
        let ((template, route, prompts), inventory, named) = tokio::try_join!(
            read_prompts,
            self.names.find_afresh(&self.http, Kind::Inventory, &inventory_name),
            try_join_all(credential_names.iter().map(|name| self.names.find_afresh(
                &self.http,
                Kind::Credential,
                name
            ))),
        )?;

        let mut faults = aim_faults(&prompts, inventory.id);
        if prompts
            .job_template_data
            .name
            .as_ref()
            .is_some_and(|now| *now != name.name)
        {
            faults.push("it was renamed: put its new name in the config".into());
        }
        let lacks = |object: &Object, allowed: Option<bool>, kind: Kind| {
            (allowed == Some(false)).then(|| {
                format!(
                    "give the account the {} role on {kind} {}, {WRITE_SCOPE}",
                    kind.role(),
                    object.name
                )
            })
        };
        faults.extend(lacks(&template, template.summary_fields.user_capabilities.start, kind));
        // Repeating one of the template's own credentials needs no role.
        let substitutes = named
            .iter()
            .filter(|object| prompts.defaults.credentials.iter().all(|own| own.id != object.id));
        faults
            .extend(substitutes.filter_map(|c| lacks(c, c.summary_fields.user_capabilities.use_it, Kind::Credential)));
        let sends_credentials = !named.is_empty();
        if sends_credentials && !prompts.ask_credential_on_launch {
            faults.push(format!(
                "it would ignore the type's credentials: {}",
                unticked("Credentials", "ask_credential_on_launch")
            ));
        }
        let credentials = merge(
            &prompts.defaults.credentials,
            named.into_iter().map(credential_use).collect(),
        );
        for (place, used) in credentials.iter().enumerate() {
            if let Some(rival) = credentials[..place].iter().find(|rival| slot(rival) == slot(used)) {
                faults.push(format!(
                    "credentials {} and {} are of one kind: name only one",
                    rival.name, used.name
                ));
            }
        }
        for asking in credentials.iter().filter(|used| !used.passwords_needed.is_empty()) {
            faults.push(format!(
                "credential {} asks for a password at launch: store the password in it",
                asking.name
            ));
        }
        let survey = self.check_variables(&route, &prompts, job_spec, &mut faults).await?;
        if kind == Kind::Workflow {
            faults.extend(self.node_faults(template.id, inventory.id, 0).await?);
        }
        if !faults.is_empty() {
            return Err(Problem::refused(format!(
                "{kind} {} is not safe to launch; {}",
                quoted(&name.name),
                faults.join("; ")
            )));
        }
        let inventory = prompts.ask_inventory_on_launch.then_some(inventory.id);
        Ok(Cleared {
            route,
            template,
            prompts,
            inventory,
            credentials,
            sends_credentials,
            survey,
        })
    }

    /// Returns the survey's variables if they are all that the template takes.
    async fn check_variables(
        &self,
        route: &str,
        prompts: &Prompts,
        job_spec: &JobSpec,
        faults: &mut Vec<String>,
    ) -> Result<Option<Vec<String>>> {
        let is_ours = |name: &String| {
            name != variables::MARKER && (RESERVED.contains(&name.as_str()) || job_spec.extra_vars.contains_key(name))
        };
        let unanswered: Vec<_> = prompts
            .variables_needed_to_start
            .iter()
            .filter(|name| !is_ours(name))
            .collect();
        if !unanswered.is_empty() {
            faults.push(format!(
                "its survey requires {}: answer in the type's extra_vars",
                joined(unanswered, ", ")
            ));
        }
        if prompts.ask_variables_on_launch {
            return Ok(None);
        }
        let survey: Survey = if prompts.survey_enabled {
            self.http.get(&format!("{route}survey_spec/"), &[]).await?
        } else {
            Survey::default()
        };
        let asked: Vec<String> = survey
            .spec
            .into_iter()
            .map(|question| question.variable)
            .filter(is_ours)
            .collect();
        if asked.is_empty() {
            let prompt = unticked("Variables", "ask_variables_on_launch");
            faults.push(format!(
                "it would drop our variables: {prompt}, or add a survey that asks for server_type"
            ));
        }
        Ok(Some(asked))
    }

    /// A workflow hands its limit and inventory only to nodes that prompt for them.
    fn node_faults(&self, workflow: u64, inventory: u64, depth: usize) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            if depth > DEEPEST_WORKFLOW {
                return Ok(vec![format!(
                    "its workflows nest over {DEEPEST_WORKFLOW} deep: flatten them"
                )]);
            }
            let nodes: Vec<Node> = self
                .http
                .all(&format!("workflow_job_templates/{workflow}/workflow_nodes/"), &[])
                .await?;
            let mut faults = Vec::new();
            for node in nodes {
                let template = node.summary_fields.unified_job_template;
                let (kind, id) = match (template.unified_job_type.as_deref(), template.id) {
                    (Some("job"), Some(id)) => (Kind::Template, id),
                    (Some(WORKFLOW_JOB), Some(id)) => (Kind::Workflow, id),
                    // Approvals, syncs and management jobs run on no host.
                    _ => continue,
                };
                let answer = self.http.read(&format!("{}{id}/launch/", kind.route()), &[]).await?;
                let mut found = if answer.refusal() == Some(StatusCode::FORBIDDEN) {
                    vec!["it cannot be checked: give the account the Read role on its template".to_owned()]
                } else {
                    let mut prompts: Prompts = answer.json(StatusCode::OK)?;
                    prompts.defaults.job_type = node.job_type.or(prompts.defaults.job_type);
                    prompts.defaults.job_slice_count = node.job_slice_count.or(prompts.defaults.job_slice_count);
                    if node.inventory.is_some_and(|own| own != inventory) {
                        faults.push(format!(
                            "node {}: it names another inventory: clear that",
                            quoted(template.name.as_deref().unwrap_or_default())
                        ));
                    }
                    aim_faults(&prompts, inventory)
                };
                if kind == Kind::Workflow {
                    found.extend(self.node_faults(id, inventory, depth + 1).await?);
                }
                let name = quoted(&template.name.unwrap_or_default());
                faults.extend(found.into_iter().map(|fault| format!("node {name}: {fault}")));
            }
            Ok(faults)
        })
    }

    pub(super) async fn diagnose_recipe(&self, job_spec: &JobSpec) -> Result<Vec<Finding>> {
        let (kind, name, _) = launchable(job_spec)?;
        self.names.find_afresh(&self.http, kind, name).await?;
        let cleared = self.clear(job_spec).await?;
        let how = if cleared.survey.is_some() {
            "takes its variables by survey"
        } else {
            "prompts for all that hostgate sends"
        };
        let mut findings = vec![Finding::new(Level::Ok, "template", format!("{} {how}", name.name))];
        if !cleared.credentials.is_empty() {
            findings.push(Finding::new(
                Level::Ok,
                "credentials",
                joined(cleared.credentials.iter().map(|c| &c.name), ", "),
            ));
        }
        if !cleared.template.allow_simultaneous {
            let why = format!(
                "{} runs one machine at a time; tick \"Concurrent Jobs\" (allow_simultaneous)",
                name.name
            );
            findings.push(Finding::new(Level::Warning, "concurrency", why));
        }
        if cleared
            .prompts
            .defaults
            .limit
            .is_none_or(|limit| limit.trim().is_empty())
        {
            let tip = "the default limit is empty; one that matches nothing, such as no_such_host, \
                       keeps a launch harmless if the prompt is ever switched off";
            findings.push(Finding::new(Level::Ok, "default limit", tip));
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_credential_replaces_only_the_default_in_its_slot() {
        let used = |id, credential_type, vault_id: Option<&str>| CredentialUse {
            id,
            credential_type,
            vault_id: vault_id.map(str::to_owned),
            ..CredentialUse::default()
        };
        let defaults = [used(3, 1, None), used(4, 3, None), used(5, 3, Some("prod"))];
        let merged = merge(&defaults, vec![used(9, 1, None), used(8, 3, Some("prod"))]);
        assert_eq!(merged.iter().map(|used| used.id).collect::<Vec<_>>(), [9, 8, 4]);
    }
}
