//! Looks up the controller's inventories, credentials and templates by the names that the config gives them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::http::Http;
use super::wire::Object;
use crate::domain::plan::Named;
use crate::domain::text::{joined, quoted};
use crate::domain::type_choices::keep_in_organization;
use crate::domain::{Code, Problem, Result};

/// Long enough that the later steps of a launch or a removal need not look a name up again.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Inventory,
    Credential,
    Template,
    Workflow,
}

impl Kind {
    pub fn route(self) -> &'static str {
        match self {
            Self::Inventory => "inventories/",
            Self::Credential => "credentials/",
            Self::Template => "job_templates/",
            Self::Workflow => "workflow_job_templates/",
        }
    }

    /// The role on the object that hostgate's account needs.
    pub fn role(self) -> &'static str {
        match self {
            Self::Inventory => "Admin",
            Self::Credential => "Use",
            Self::Template | Self::Workflow => "Execute",
        }
    }
}

struct Remembered {
    found_at: Instant,
    object: Object,
}

/// A cache of the objects that were looked up.
#[derive(Default)]
pub struct Names(Mutex<HashMap<(Kind, Named), Remembered>>);

impl Names {
    pub async fn find(&self, http: &Http, kind: Kind, named: &Named) -> Result<Object> {
        match self.remembered(kind, named) {
            Some(object) => Ok(object),
            None => self.find_afresh(http, kind, named).await,
        }
    }

    fn remembered(&self, kind: Kind, named: &Named) -> Option<Object> {
        let cache = self.0.lock();
        let entry = cache.get(&(kind, named.clone()))?;
        (entry.found_at.elapsed() < REMEMBERED_FOR).then(|| entry.object.clone())
    }

    /// Asks the controller, whatever the cache holds.
    pub async fn find_afresh(&self, http: &Http, kind: Kind, named: &Named) -> Result<Object> {
        let matches = http.all(kind.route(), &[("name", &named.name)]).await?;
        let found = pick(kind, named, matches);

        let key = (kind, named.clone());
        let mut cache = self.0.lock();
        match &found {
            Ok(object) => cache.insert(
                key,
                Remembered {
                    found_at: Instant::now(),
                    object: object.clone(),
                },
            ),
            Err(_) => cache.remove(&key),
        };
        found
    }

    /// Empties the cache. A refusal may mean that an object was deleted and created again under its old name.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

fn organization_of(object: &Object) -> Option<&str> {
    object.summary_fields.organization.name.as_deref()
}

/// Picks the one object that `named` means, among those that have its name.
fn pick(kind: Kind, named: &Named, mut matches: Vec<Object>) -> Result<Object> {
    keep_in_organization(&mut matches, named.organization.as_deref(), organization_of);

    match matches.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(not_found(kind, named)),
        several => Err(ambiguous(kind, named, several)),
    }
}

/// The controller leaves out what the account may not read, so the cause may be a missing role.
fn not_found(kind: Kind, named: &Named) -> Problem {
    let name = quoted(&named.name);
    let role = kind.role();
    let place = match &named.organization {
        Some(organization) => format!(" in organization {organization}"),
        None => String::new(),
    };

    let message = format!(
        "the controller shows no {kind} named {name}{place}; check the name, or give the account the {role} role on it"
    );
    Problem::not_found(message).with_code(Code::ControllerObjectNotFound)
}

fn ambiguous(kind: Kind, named: &Named, matches: &[Object]) -> Problem {
    let name = quoted(&named.name);
    let place = |object: &Object| {
        format!(
            "id {} in {}",
            object.id,
            organization_of(object).unwrap_or("no organization")
        )
    };
    let places = joined(matches.iter().map(place), ", ");

    let message = format!("more than one {kind} is named {name} ({places}); set `organization` in the config");
    Problem::refused(message).with_code(Code::ControllerNameAmbiguous)
}
