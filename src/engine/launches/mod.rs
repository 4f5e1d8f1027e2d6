//! Lists the controller's templates, and launches one for an operator.

mod check;
mod permission;
mod send;
mod targets;

use std::sync::Arc;

pub use self::permission::diagnose_launchable;
use super::actions::Actions;
use super::cleanup::Cleaner;
use super::jobs::Jobs;
use super::services::{Cache, CurrentConfig, Freshness, Revisions, Services};
use crate::backends::launcher::FoundInventory;
use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::host::Host;
use crate::domain::launch::{Step, Template};
use crate::protocol::TemplateRow;
use crate::store::Store;

pub struct Launches {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    revisions: Arc<Revisions>,
    actions: Arc<Actions>,
    jobs: Arc<Jobs>,
    cleaner: Arc<Cleaner>,

    all_templates: Cache<(), Vec<Template>>,
    // These let a form count the hosts at every key. A launch itself always asks the controller.
    templates: Cache<String, Step>,
    inventories: Cache<String, FoundInventory>,
    hosts: Cache<String, Arc<Vec<Host>>>,
}

impl Launches {
    pub fn new(services: &Services, actions: Arc<Actions>, jobs: Arc<Jobs>, cleaner: Arc<Cleaner>) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            revisions: services.revisions.clone(),
            actions,
            jobs,
            cleaner,
            all_templates: Cache::new(&services.clock),
            templates: Cache::new(&services.clock),
            inventories: Cache::new(&services.clock),
            hosts: Cache::new(&services.clock),
        }
    }

    /// In order of name. With no controller there are none.
    pub async fn list_templates(&self, actor: &Actor, fresh: bool) -> Result<Vec<TemplateRow>> {
        let config = self.config.get();
        let Ok(launcher) = config.backends.launcher() else {
            return Ok(Vec::new());
        };

        let wanted = Freshness {
            revision: 0,
            force: fresh,
        };
        let mut templates = self
            .all_templates
            .get(&config, (), wanted, launcher.templates())
            .await?;
        templates.sort_by_cached_key(|template| template.name.to_lowercase());

        let row = |template: Template| TemplateRow {
            refusal: permission::require_template(&config, actor, &template)
                .err()
                .map(|problem| problem.message),
            template,
        };
        Ok(templates.into_iter().map(row).collect())
    }
}
