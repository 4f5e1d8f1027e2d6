//! Lists the templates, credentials and inventories that a new server type can name, and why some will not do.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Awx;
use super::answer::WRITE_SCOPE;
use super::check::{credential_faults, role_faults, targeting_faults, template_route, tick_prompt};
use super::names::Kind;
use super::wire::{Object, Prompts, Survey};
use crate::domain::Result;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::text::counted;
use crate::domain::type_choices::{Choice, Needs, TemplateChoice, TypeChoices};
use crate::domain::variables::{self, MARKER, RESERVED};

/// Each costs at least one request. Any other is checked once a type names it.
const MOST_TEMPLATES_CHECKED: usize = 300;
const TEMPLATES_CHECKED_AT_ONCE: usize = 8;
/// Stands for a provisioning inventory that does not exist yet. No inventory has this id.
const NO_INVENTORY: u64 = 0;

fn choice(object: &Object, detail: String, fault: Option<String>) -> Choice {
    Choice {
        name: object.name.clone(),
        organization: object.summary_fields.organization.name.clone(),
        detail,
        fault,
    }
}

fn give_role(kind: Kind) -> String {
    format!("give the account the {} role on it, {WRITE_SCOPE}", kind.role())
}

fn inventory_choice(inventory: &Object) -> Choice {
    let fault = match inventory.kind.as_deref() {
        Some(kind @ ("smart" | "constructed")) => Some(format!("it is a {kind} inventory, which takes no hosts")),
        _ if inventory.summary_fields.user_capabilities.edit == Some(false) => Some(give_role(Kind::Inventory)),
        _ => None,
    };
    choice(inventory, counted(inventory.total_hosts as usize, "host"), fault)
}

/// A launch takes no credential for source control, Galaxy, a registry or a secret store.
fn is_for_jobs(credential: &Object) -> bool {
    matches!(credential.kind.as_deref(), Some("ssh" | "vault" | "net"))
        || credential.cloud != Some(false)
        || credential.kubernetes == Some(true)
}

fn credential_choice(credential: &Object) -> Choice {
    let fault = if !is_for_jobs(credential) {
        Some("a job takes no credential of this type".into())
    } else if credential.inputs.values().any(|value| value == "ASK") {
        Some("it asks for a password at launch: store the password in it".into())
    } else if credential.summary_fields.user_capabilities.use_it == Some(false) {
        Some(give_role(Kind::Credential))
    } else {
        None
    };

    let credential_type = credential.summary_fields.credential_type.name.clone();
    choice(credential, credential_type.unwrap_or_default(), fault)
}

fn unchecked_template(kind: Kind, template: &Object) -> TemplateChoice {
    let is_workflow = kind == Kind::Workflow;
    let detail = if is_workflow { "workflow" } else { "job template" };
    TemplateChoice {
        choice: choice(template, detail.into(), None),
        is_workflow,
        needs: None,
    }
}

fn needs(prompts: &Prompts) -> Needs {
    let defaults = &prompts.defaults;
    let required = prompts.variables_needed_to_start.iter();
    Needs {
        takes_credentials: prompts.ask_credential_on_launch,
        own_credentials: defaults.credentials.iter().map(|own| own.name.clone()).collect(),
        fixed_inventory: defaults
            .inventory
            .name
            .clone()
            .filter(|_| !prompts.ask_inventory_on_launch),
        required_variables: required
            .filter(|name| !RESERVED.contains(&name.as_str()))
            .cloned()
            .collect(),
    }
}

fn sort_key(choice: &Choice) -> (String, Option<String>) {
    (choice.name.to_lowercase(), choice.organization.clone())
}

fn sorted(choices: impl Iterator<Item = Choice>) -> Vec<Choice> {
    let mut choices: Vec<Choice> = choices.collect();
    choices.sort_by_cached_key(sort_key);
    choices
}

impl Awx {
    /// With `check_templates`, each template says whether it could run in one of the `provisioning` inventories.
    pub async fn type_choices(&self, provisioning: &[InventoryRef], check_templates: bool) -> Result<TypeChoices> {
        let list = |kind: Kind| self.http.all::<Object>(kind.route(), &[]);
        let (job_templates, workflows, credentials, inventories) = tokio::try_join!(
            list(Kind::Template),
            list(Kind::Workflow),
            list(Kind::Credential),
            list(Kind::Inventory),
        )?;

        let is_provisioning = |inventory: &&Object| {
            let listed = InventoryRef {
                backend: Backend::Awx,
                name: inventory.name.clone(),
                organization: inventory.summary_fields.organization.name.clone(),
            };
            provisioning.iter().any(|ours| ours.may_be(&listed))
        };
        let provisioning_ids: Vec<u64> = inventories.iter().filter(is_provisioning).map(|row| row.id).collect();

        let job_templates = job_templates.iter().map(|template| (Kind::Template, template));
        let all = job_templates.chain(workflows.iter().map(|workflow| (Kind::Workflow, workflow)));
        let (mut templates, mut checks) = (Vec::new(), Vec::new());
        for (kind, template) in all {
            if check_templates && checks.len() < MOST_TEMPLATES_CHECKED {
                checks.push(self.checked_template(kind, template, &provisioning_ids));
            } else {
                templates.push(unchecked_template(kind, template));
            }
        }
        let checked = stream::iter(checks).buffered(TEMPLATES_CHECKED_AT_ONCE);
        templates.extend(checked.try_collect::<Vec<_>>().await?);
        templates.sort_by_cached_key(|template| sort_key(&template.choice));

        Ok(TypeChoices {
            templates,
            credentials: sorted(credentials.iter().map(credential_choice)),
            inventories: sorted(inventories.iter().map(inventory_choice)),
            default_inventory: self.http.settings.inventory.clone(),
            default_organization: self.http.settings.organization.clone(),
            provisioning_inventories: provisioning.iter().map(|ours| ours.name.clone()).collect(),
        })
    }

    async fn checked_template(&self, kind: Kind, template: &Object, provisioning: &[u64]) -> Result<TemplateChoice> {
        let mut listed = unchecked_template(kind, template);

        match self.needs_and_faults(kind, template, provisioning).await {
            Ok((needs, faults)) => {
                listed.needs = Some(needs);
                listed.choice.fault = (!faults.is_empty()).then(|| faults.join("; "));
            }
            Err(problem) if problem.is_retryable() => return Err(problem),
            // One template that was deleted meanwhile, or cannot be read, must not hide the others.
            Err(problem) => listed.choice.fault = Some(problem.message),
        }
        Ok(listed)
    }

    /// The faults are those that the check before a launch would find, whatever else the type said.
    async fn needs_and_faults(
        &self,
        kind: Kind,
        template: &Object,
        provisioning: &[u64],
    ) -> Result<(Needs, Vec<String>)> {
        let route = template_route(kind, template.id);
        let prompts: Prompts = self.http.get(&format!("{route}launch/"), &[]).await?;
        let needs = needs(&prompts);

        let own_inventory = prompts.defaults.inventory.id.filter(|id| provisioning.contains(id));
        let inventory = own_inventory.or(provisioning.first().copied()).unwrap_or(NO_INVENTORY);
        let mut faults = targeting_faults(&prompts, inventory);
        faults.extend(role_faults(kind, template, &prompts, &[]));

        if !needs.takes_credentials {
            faults.extend(credential_faults(&prompts, &prompts.defaults.credentials, false));
        }
        if !self.takes_a_variable(&route, &prompts).await? {
            let fix = tick_prompt("Variables", "ask_variables_on_launch");
            faults.push(format!("it would drop our variables: {fix}"));
        }
        for name in needs
            .required_variables
            .iter()
            .filter(|name| variables::looks_secret(name))
        {
            faults.push(format!(
                "its survey requires the secret {name}, which the config must not hold: make it optional"
            ));
        }
        if kind == Kind::Workflow {
            faults.extend(self.workflow_faults(template.id, inventory, 0).await?);
        }
        Ok((needs, faults))
    }

    /// Whether a launch could send it any variable: one of hostgate's, or the answer to a required question.
    async fn takes_a_variable(&self, route: &str, prompts: &Prompts) -> Result<bool> {
        if prompts.ask_variables_on_launch || !prompts.variables_needed_to_start.is_empty() {
            return Ok(true);
        }
        if !prompts.survey_enabled {
            return Ok(false);
        }

        let survey: Survey = self.http.get(&format!("{route}survey_spec/"), &[]).await?;
        let mut asked = survey.spec.iter().map(|question| question.variable.as_str());
        Ok(asked.any(|variable| variable != MARKER && RESERVED.contains(&variable)))
    }
}
