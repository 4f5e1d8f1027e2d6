//! What the controller offers for a new server type, and finding an offer by its name as a launch will.

use serde::{Deserialize, Serialize};

use super::new_type::Runs;
use super::text::{joined, nearest, quoted};
use super::{Code, Problem, Result};

/// A template, a credential or an inventory on the controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub name: String,
    pub organization: Option<String>,
    /// Such as a credential's type, or an inventory's number of hosts.
    pub detail: String,
    /// Why a type cannot use it, and how to mend that.
    pub fault: Option<String>,
}

impl Choice {
    /// Its name, with its organization if another of `all` has the same name.
    pub fn label<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> String {
        let is_shared = all.into_iter().filter(|other| other.name == self.name).count() > 1;
        match &self.organization {
            Some(organization) if is_shared => format!("{} ({organization})", self.name),
            _ => self.name.clone(),
        }
    }
}

/// What a template asks of a type that runs it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub takes_credentials: bool,
    /// The names of the credentials that it has already.
    pub own_credentials: Vec<String>,
    /// The only inventory that it can run in, if it does not prompt for one.
    pub fixed_inventory: Option<String>,
    /// What its survey requires, beyond the variables that hostgate sends.
    pub required_variables: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TemplateChoice {
    pub choice: Choice,
    pub is_workflow: bool,
    /// None if its prompts were not read.
    pub needs: Option<Needs>,
}

impl TemplateChoice {
    /// A template whose prompts were not read is taken to prompt for everything. The type's checks have the last word.
    pub fn needs(&self) -> Needs {
        self.needs.clone().unwrap_or(Needs {
            takes_credentials: !self.is_workflow,
            ..Needs::default()
        })
    }

    pub fn runs(&self) -> Runs {
        let name = self.choice.name.clone();
        if self.is_workflow {
            Runs::Workflow(name)
        } else {
            Runs::Template(name)
        }
    }
}

/// Each list is sorted by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TypeChoices {
    pub templates: Vec<TemplateChoice>,
    pub credentials: Vec<Choice>,
    pub inventories: Vec<Choice>,
    /// The provisioning inventory of a type that names none.
    pub default_inventory: String,
    pub default_organization: Option<String>,
    /// The names of all inventories that hold temporary hosts, to which no type may hand over.
    pub provisioning_inventories: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Template,
    Workflow,
    Credential,
    Inventory,
}

impl From<&TemplateChoice> for Kind {
    fn from(template: &TemplateChoice) -> Self {
        if template.is_workflow {
            Self::Workflow
        } else {
            Self::Template
        }
    }
}

impl TypeChoices {
    pub fn of_kind(&self, kind: Kind) -> Vec<&Choice> {
        match kind {
            Kind::Credential => self.credentials.iter().collect(),
            Kind::Inventory => self.inventories.iter().collect(),
            Kind::Template | Kind::Workflow => {
                let templates = self.templates.iter().filter(|template| Kind::from(*template) == kind);
                templates.map(|template| &template.choice).collect()
            }
        }
    }

    /// What a type with this `organization` key means by `name`. None if the controller shows nothing of that name.
    pub fn find(&self, kind: Kind, name: &str, organization: Option<&str>) -> Result<Option<&Choice>> {
        let mut matches = self.of_kind(kind);
        matches.retain(|choice| choice.name == name);
        let wanted = self.place(organization);
        keep_in_organization(&mut matches, wanted, |choice| choice.organization.as_deref());

        if matches.len() > 1 {
            let places = matches.iter().map(|choice| choice.organization.as_deref());
            let places = joined(places.map(|name| name.unwrap_or("no organization")), ", ");
            let message = format!(
                "more than one {kind} is named {} (in {places}); say which with --organization",
                quoted(name)
            );
            return Err(Problem::refused(message).with_code(Code::ControllerNameAmbiguous));
        }
        Ok(matches.pop())
    }

    /// Like `find`, but an unknown name is an error that suggests a known one.
    pub fn require(&self, kind: Kind, name: &str, organization: Option<&str>) -> Result<&Choice> {
        let found = self.find(kind, name, organization)?;
        found.ok_or_else(|| not_found(kind, name, self.place(organization), &self.hint_for_unknown(kind, name)))
    }

    /// The organization in which a type with this `organization` key looks its names up.
    pub fn place<'a>(&'a self, organization: Option<&'a str>) -> Option<&'a str> {
        organization.or(self.default_organization.as_deref())
    }

    /// The organization of all the inventories, if they share one.
    pub fn only_organization(&self) -> Option<&str> {
        let first = &self.inventories.first()?.organization;
        let is_shared = self.inventories.iter().all(|other| other.organization == *first);
        first.as_deref().filter(|_| is_shared)
    }

    fn hint_for_unknown(&self, kind: Kind, name: &str) -> String {
        let has = |kind| self.of_kind(kind).iter().any(|choice| choice.name == name);
        let names = self.of_kind(kind).into_iter().map(|choice| choice.name.as_str());

        match kind {
            _ if has(kind) => "another organization has one, so give --organization".into(),
            Kind::Template if has(Kind::Workflow) => "that is a workflow, so give it as --workflow".into(),
            Kind::Workflow if has(Kind::Template) => "that is a job template, so give it as --template".into(),
            _ if let Some(known) = nearest(name, names) => format!("did you mean {}?", quoted(known)),
            _ => "check the name, and that the account has a role on it".into(),
        }
    }

    /// The `organization` key with which a type finds exactly these again by their names. None if it needs none.
    pub fn organization_for(&self, picked: &[(Kind, &Choice)]) -> Result<Option<String>> {
        let finds_all = |organization: &Option<String>| {
            let finds = |&(kind, choice): &(Kind, &Choice)| {
                self.find(kind, &choice.name, organization.as_deref()) == Ok(Some(choice))
            };
            picked.iter().all(finds)
        };
        let of_picked = picked.iter().map(|(_, choice)| choice.organization.clone());

        std::iter::once(None).chain(of_picked).find(finds_all).ok_or_else(|| {
            Problem::invalid("a type looks all its names up in one organization; choose them from the same one")
        })
    }

    /// Why machines cannot be handed over to this inventory by a type that provisions them in `own`.
    pub fn handover_fault(&self, inventory: &Choice, own: Option<&str>) -> Option<String> {
        let name = &inventory.name;
        let is_provisioning = own == Some(name) || self.provisioning_inventories.contains(name);
        let fault = || is_provisioning.then(|| "it holds temporary hosts: choose another".to_owned());
        inventory.fault.clone().or_else(fault)
    }
}

pub fn not_found(kind: Kind, name: &str, organization: Option<&str>, hint: &str) -> Problem {
    let place = organization.map(|name| format!(" in organization {name}"));
    let place = place.unwrap_or_default();

    let message = format!("the controller shows no {kind} named {}{place}; {hint}", quoted(name));
    Problem::not_found(message).with_code(Code::ControllerObjectNotFound)
}

/// Narrows objects of one name to those in the `wanted` organization. If that has none, one in no organization will do,
/// such as a personal credential.
pub fn keep_in_organization<T>(
    matches: &mut Vec<T>,
    wanted: Option<&str>,
    organization_of: impl Fn(&T) -> Option<&str>,
) {
    let Some(wanted) = wanted else { return };

    let is_in_wanted = matches.iter().any(|object| organization_of(object) == Some(wanted));
    let organization = is_in_wanted.then_some(wanted);
    matches.retain(|object| organization_of(object) == organization);
}
