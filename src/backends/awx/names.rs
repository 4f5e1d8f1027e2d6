//! From the names in the config to the controller's objects.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::http::Http;
use super::wire::Object;
use crate::domain::plan::Named;
use crate::domain::text::{joined, quoted};
use crate::domain::{Problem, Result};

/// Spares the later steps of a launch or a removal from looking a name up again.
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

#[derive(Default)]
pub struct Names(Mutex<HashMap<(Kind, Named), (Instant, Object)>>);

impl Names {
    pub async fn find(&self, http: &Http, kind: Kind, named: &Named) -> Result<Object> {
        let known = self
            .0
            .lock()
            .get(&(kind, named.clone()))
            .filter(|(at, _)| at.elapsed() < REMEMBERED_FOR)
            .cloned();
        match known {
            Some((_, object)) => Ok(object),
            None => self.find_afresh(http, kind, named).await,
        }
    }

    pub async fn find_afresh(&self, http: &Http, kind: Kind, named: &Named) -> Result<Object> {
        let found = pick(kind, named, http.all(kind.route(), &[("name", &named.name)]).await?);
        let mut known = self.0.lock();
        known.remove(&(kind, named.clone()));
        known.extend(
            found
                .iter()
                .map(|object| ((kind, named.clone()), (Instant::now(), object.clone()))),
        );
        found
    }

    /// After a refusal: an object may have been deleted and made again under its old name.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

fn pick(kind: Kind, named: &Named, mut matches: Vec<Object>) -> Result<Object> {
    let organization = |object: &Object| object.summary_fields.organization.name.clone();
    if named.organization.is_some() {
        // A personal credential belongs to no organization.
        let wanted = named
            .organization
            .clone()
            .filter(|_| matches.iter().any(|m| organization(m) == named.organization));
        matches.retain(|object| organization(object) == wanted);
    }
    let name = quoted(&named.name);
    match matches.as_slice() {
        [only] => Ok(only.clone()),
        // A list that the account may not read is simply empty.
        [] => Err(Problem::not_found(format!(
            "the controller shows no {kind} named {name}{}; check the name, or give the account the {} role on it",
            named
                .organization
                .as_ref()
                .map(|name| format!(" in organization {name}"))
                .unwrap_or_default(),
            kind.role(),
        ))),
        several => {
            let place = |m: &Object| {
                format!(
                    "id {} in {}",
                    m.id,
                    organization(m).as_deref().unwrap_or("no organization")
                )
            };
            let places = joined(several.iter().map(place), ", ");
            Err(Problem::refused(format!(
                "more than one {kind} is named {name} ({places}); set `organization` in the config"
            )))
        }
    }
}
