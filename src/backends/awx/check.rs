//! Checks a template before each launch.
//!
//! AWX drops a field whose prompt is switched off and starts the job anyway. Without its limit, it runs on every host.

use futures_util::future::{BoxFuture, try_join_all};
use reqwest::StatusCode;
use tokio::sync::Notify;

use super::Awx;
use super::answer::WRITE_SCOPE;
use super::names::Kind;
use super::offered::Offered;
use super::wire::{LaunchCredential, Node, Object, PLAYBOOK_JOB, Prompts, Survey, WORKFLOW_JOB};
use crate::domain::plan::{Action, JobSpec, Named};
use crate::domain::text::{joined, quoted};
use crate::domain::{Code, Problem, Result};

const DEEPEST_WORKFLOW: usize = 5;

/// The job template or workflow template that a job spec names.
pub struct Target<'a> {
    pub kind: Kind,
    pub name: &'a Named,
    pub credentials: &'a [Named],
}

impl<'a> Target<'a> {
    pub fn of(job_spec: &'a JobSpec) -> Result<Self> {
        match &job_spec.action {
            Action::Template { template, credentials } => Ok(Self {
                kind: Kind::Template,
                name: template,
                credentials,
            }),
            Action::Workflow { workflow, .. } => Ok(Self {
                kind: Kind::Workflow,
                name: workflow,
                credentials: &[],
            }),
            other => Err(Problem::invalid(format!("the controller cannot run {other}"))),
        }
    }
}

/// A template that will use all that a launch sends, and what the launch must send.
pub struct CheckedTemplate {
    pub route: String,
    pub template: Object,
    pub prompts: Prompts,
    /// The inventory to send. `None` if the template does not prompt for one, and already uses ours.
    pub inventory: Option<u64>,
    /// The server type's credentials, merged with the template's.
    pub credentials: Vec<LaunchCredential>,
    pub sends_credentials: bool,
    /// The only variables that may be sent, if the template takes them by survey and not by prompt.
    pub survey_variables: Option<Vec<String>>,
}

pub(super) fn template_route(kind: Kind, id: u64) -> String {
    format!("{}{id}/", kind.route())
}

pub(super) fn tick_prompt(field: &str, setting: &str) -> String {
    format!("tick \"Prompt on launch\" beside {field} ({setting})")
}

/// The settings that would make a job run anywhere but on our host, or only pretend to run.
pub(super) fn targeting_faults(prompts: &Prompts, inventory: u64) -> Vec<String> {
    let defaults = &prompts.defaults;
    let mut faults = Vec::new();

    if !prompts.ask_limit_on_launch {
        let fix = tick_prompt("Limit", "ask_limit_on_launch");
        faults.push(format!("it would run on every host: {fix}"));
    }
    if !prompts.ask_inventory_on_launch && defaults.inventory.id != Some(inventory) {
        let fix = tick_prompt("Inventory", "ask_inventory_on_launch");
        faults.push(format!("it would use another inventory: {fix}"));
    }
    if defaults.job_type.as_deref() == Some("check") {
        faults.push("it is in check mode, which changes nothing: set Job Type to Run".into());
    }
    if defaults.job_slice_count.is_some_and(|slices| slices > 1) {
        faults.push("it is sliced: set Job Slicing to 1".into());
    }
    faults
}

/// The id of a template may come from the cache, so the template may have another name by now.
fn rename_fault(prompts: &Prompts, configured: &Named) -> Option<String> {
    let current = prompts.job_template_data.name.as_ref()?;
    (*current != configured.name).then(|| "it was renamed: put its new name in the config".into())
}

/// The roles that the account lacks on the template and on the server type's credentials.
pub(super) fn role_faults(kind: Kind, template: &Object, prompts: &Prompts, credentials: &[Object]) -> Vec<String> {
    let give_role = |kind: Kind, object: &Object| {
        format!(
            "give the account the {} role on {kind} {}, {WRITE_SCOPE}",
            kind.role(),
            object.name
        )
    };
    let mut faults = Vec::new();

    if template.summary_fields.user_capabilities.start == Some(false) {
        faults.push(give_role(kind, template));
    }
    for credential in credentials {
        // Sending one of the template's own credentials needs no role.
        let is_templates_own = prompts.defaults.credentials.iter().any(|own| own.id == credential.id);
        if !is_templates_own && credential.summary_fields.user_capabilities.use_it == Some(false) {
            faults.push(give_role(Kind::Credential, credential));
        }
    }
    faults
}

/// A job takes one credential of each type, but one vault credential for each vault id.
fn slot(credential: &LaunchCredential) -> (u64, &str) {
    (
        credential.credential_type,
        credential.vault_id.as_deref().unwrap_or_default(),
    )
}

/// Adds the template's credentials that `named` does not replace. A launch must keep or replace each of them.
fn merge(defaults: &[LaunchCredential], named: Vec<LaunchCredential>) -> Vec<LaunchCredential> {
    let is_replaced = |default: &LaunchCredential| named.iter().any(|credential| slot(credential) == slot(default));
    let kept = defaults
        .iter()
        .filter(|default| !is_replaced(default))
        .cloned()
        .collect();
    [named, kept].concat()
}

fn launch_credential(object: Object) -> LaunchCredential {
    let vault_id = object.inputs.get("vault_id").and_then(|id| id.as_str());
    let prompted_inputs = object.inputs.iter().filter(|(_, value)| *value == "ASK");

    LaunchCredential {
        id: object.id,
        credential_type: object.credential_type,
        vault_id: vault_id.map(str::to_owned),
        passwords_needed: prompted_inputs.map(|(name, _)| name.clone()).collect(),
        name: object.name,
    }
}

pub(super) fn credential_faults(
    prompts: &Prompts,
    credentials: &[LaunchCredential],
    sends_credentials: bool,
) -> Vec<String> {
    let mut faults = Vec::new();
    if sends_credentials && !prompts.ask_credential_on_launch {
        let fix = tick_prompt("Credentials", "ask_credential_on_launch");
        faults.push(format!("it would ignore the type's credentials: {fix}"));
    }

    for (position, credential) in credentials.iter().enumerate() {
        let earlier = &credentials[..position];
        if let Some(other) = earlier.iter().find(|other| slot(other) == slot(credential)) {
            faults.push(format!(
                "credentials {} and {} are of the same type: name only one",
                other.name, credential.name
            ));
        }
    }

    for credential in credentials {
        if !credential.passwords_needed.is_empty() {
            let name = &credential.name;
            faults.push(format!(
                "credential {name} asks for a password at launch: store the password in it"
            ));
        }
    }
    faults
}

fn variable_faults(prompts: &Prompts, offered: &Offered, survey_variables: Option<&[String]>) -> Vec<String> {
    let mut faults = Vec::new();

    let required = prompts.variables_needed_to_start.iter();
    let unanswered: Vec<_> = required.filter(|variable| !offered.can_answer(variable)).collect();
    if !unanswered.is_empty() {
        let unanswered = joined(unanswered, ", ");
        faults.push(format!(
            "its survey requires {unanswered}: answer in the type's extra_vars"
        ));
    }

    if survey_variables.is_some_and(<[_]>::is_empty) {
        let fix = tick_prompt("Variables", "ask_variables_on_launch");
        faults.push(format!(
            "it would drop our variables: {fix}, or add a survey that asks for server_type"
        ));
    }

    let is_ignored = |name: &&String| survey_variables.is_some_and(|asked| !asked.contains(name));
    let ignored = joined(offered.from_operator.iter().filter(is_ignored), ", ");
    if !ignored.is_empty() {
        let fix = tick_prompt("Variables", "ask_variables_on_launch");
        faults.push(format!(
            "it would ignore the operator's {ignored}: {fix}, or ask for each in its survey"
        ));
    }
    faults
}

impl Awx {
    /// `inventory_found` is notified as soon as the inventory's current id is known.
    pub(super) async fn check_template(
        &self,
        job_spec: &JobSpec,
        offered: &Offered,
        inventory_found: Option<&Notify>,
    ) -> Result<CheckedTemplate> {
        match self.check_template_once(job_spec, offered, inventory_found).await {
            // The cause may be an id from the cache that is out of date.
            Err(problem) if !problem.is_retryable() => {
                self.names.forget();
                self.check_template_once(job_spec, offered, None).await
            }
            result => result,
        }
    }

    async fn check_template_once(
        &self,
        job_spec: &JobSpec,
        offered: &Offered,
        inventory_found: Option<&Notify>,
    ) -> Result<CheckedTemplate> {
        let target = Target::of(job_spec)?;
        let inventory_name = job_spec.require_inventory()?.named();

        // Only the template may come from the cache, because only its prompts show whether it still has its name.
        let find_credential = |name| self.names.find_afresh(&self.http, Kind::Credential, name);
        let find_inventory = async {
            let inventory = self
                .names
                .find_afresh(&self.http, Kind::Inventory, &inventory_name)
                .await?;
            inventory_found.inspect(|found| found.notify_one());
            Ok(inventory)
        };
        let ((template, prompts), inventory, type_credentials) = tokio::try_join!(
            self.template_with_prompts(&target),
            find_inventory,
            try_join_all(target.credentials.iter().map(find_credential)),
        )?;
        let route = template_route(target.kind, template.id);

        let mut faults = targeting_faults(&prompts, inventory.id);
        faults.extend(rename_fault(&prompts, target.name));
        faults.extend(role_faults(target.kind, &template, &prompts, &type_credentials));

        let sends_credentials = !type_credentials.is_empty();
        let type_credentials = type_credentials.into_iter().map(launch_credential).collect();
        let credentials = merge(&prompts.defaults.credentials, type_credentials);
        faults.extend(credential_faults(&prompts, &credentials, sends_credentials));

        let survey_variables = self.survey_variables(&route, &prompts, offered).await?;
        faults.extend(variable_faults(&prompts, offered, survey_variables.as_deref()));

        if target.kind == Kind::Workflow {
            faults.extend(self.workflow_faults(template.id, inventory.id, 0).await?);
        }
        if !faults.is_empty() {
            let name = quoted(&target.name.name);
            let message = format!("{} {name} is not safe to launch; {}", target.kind, faults.join("; "));
            return Err(Problem::refused(message).with_code(Code::TemplateUnsafe));
        }

        Ok(CheckedTemplate {
            route,
            template,
            inventory: prompts.ask_inventory_on_launch.then_some(inventory.id),
            prompts,
            credentials,
            sends_credentials,
            survey_variables,
        })
    }

    async fn template_with_prompts(&self, target: &Target<'_>) -> Result<(Object, Prompts)> {
        let template = self.names.find(&self.http, target.kind, target.name).await?;
        let launch_route = template_route(target.kind, template.id) + "launch/";

        let prompts = self.http.get(&launch_route, &[]).await?;
        Ok((template, prompts))
    }

    /// Those of our variables that the template's survey asks for. `None` if the template takes any variable.
    async fn survey_variables(&self, route: &str, prompts: &Prompts, offered: &Offered) -> Result<Option<Vec<String>>> {
        if prompts.ask_variables_on_launch {
            return Ok(None);
        }
        if !prompts.survey_enabled {
            return Ok(Some(Vec::new()));
        }

        let survey: Survey = self.http.get(&format!("{route}survey_spec/"), &[]).await?;
        let asked = survey.spec.into_iter().map(|question| question.variable);
        Ok(Some(asked.filter(|variable| offered.can_answer(variable)).collect()))
    }

    /// Checks every node, because a workflow passes its limit and inventory only to nodes that prompt for them.
    pub(super) fn workflow_faults(
        &self,
        workflow: u64,
        inventory: u64,
        depth: usize,
    ) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            if depth > DEEPEST_WORKFLOW {
                return Ok(vec![format!(
                    "its workflows nest over {DEEPEST_WORKFLOW} deep: flatten them"
                )]);
            }
            let route = template_route(Kind::Workflow, workflow) + "workflow_nodes/";
            let nodes: Vec<Node> = self.http.all(&route, &[]).await?;

            let mut faults = Vec::new();
            for node in &nodes {
                let Some((kind, id)) = template_of(node) else { continue };

                let mut found = self.node_faults(node, &template_route(kind, id), inventory).await?;
                if kind == Kind::Workflow {
                    found.extend(self.workflow_faults(id, inventory, depth + 1).await?);
                }

                let name = node.summary_fields.unified_job_template.name.as_deref();
                let name = quoted(name.unwrap_or_default());
                faults.extend(found.into_iter().map(|fault| format!("node {name}: {fault}")));
            }
            Ok(faults)
        })
    }

    async fn node_faults(&self, node: &Node, template_route: &str, inventory: u64) -> Result<Vec<String>> {
        let answer = self.http.read(&format!("{template_route}launch/"), &[]).await?;
        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            return Ok(vec![
                "it cannot be checked: give the account the Read role on its template".into(),
            ]);
        }

        // A node's own settings override those of its template.
        let mut prompts: Prompts = answer.json(StatusCode::OK)?;
        prompts.defaults.job_type = node.job_type.clone().or(prompts.defaults.job_type);
        prompts.defaults.job_slice_count = node.job_slice_count.or(prompts.defaults.job_slice_count);

        let mut faults = Vec::new();
        if node.inventory.is_some_and(|own| own != inventory) {
            faults.push("it names another inventory: clear that".into());
        }
        faults.extend(targeting_faults(&prompts, inventory));
        Ok(faults)
    }
}

/// The kind and the id of a node's template. `None` for approvals, syncs and management jobs, which run on no host.
fn template_of(node: &Node) -> Option<(Kind, u64)> {
    let template = &node.summary_fields.unified_job_template;
    let kind = match template.unified_job_type.as_deref()? {
        PLAYBOOK_JOB => Kind::Template,
        WORKFLOW_JOB => Kind::Workflow,
        _ => return None,
    };
    Some((kind, template.id?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_credential_replaces_only_the_default_in_its_slot() {
        let used = |id, credential_type, vault_id: Option<&str>| LaunchCredential {
            id,
            credential_type,
            vault_id: vault_id.map(str::to_owned),
            ..LaunchCredential::default()
        };
        let defaults = [used(3, 1, None), used(4, 3, None), used(5, 3, Some("prod"))];
        let merged = merge(&defaults, vec![used(9, 1, None), used(8, 3, Some("prod"))]);
        assert_eq!(merged.iter().map(|used| used.id).collect::<Vec<_>>(), [9, 8, 4]);
    }
}
