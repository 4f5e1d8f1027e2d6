//! The controller's side of adding a server type. The engine never writes the config: the operator's process does.

use std::sync::Arc;

use super::actions::Actions;
use super::services::{CurrentConfig, Revisions, Services};
use crate::domain::pending::Action;
use crate::domain::type_choices::TypeChoices;
use crate::domain::{Problem, Result};
use crate::protocol::{CreateInventory, ListGroups, ListTypeChoices};

pub struct Setup {
    config: Arc<CurrentConfig>,
    revisions: Arc<Revisions>,
    actions: Arc<Actions>,
}

impl Setup {
    pub fn new(services: &Services, actions: Arc<Actions>) -> Self {
        Self {
            config: services.config.clone(),
            revisions: services.revisions.clone(),
            actions,
        }
    }

    pub async fn list_choices(&self, ask: ListTypeChoices) -> Result<Option<TypeChoices>> {
        let config = self.config.get();
        let Some(controller) = config.backends.controller() else {
            return Ok(None);
        };

        let mut provisioning = config.provisioning_inventories();
        provisioning.retain(|inventory| inventory.backend == controller.backend);
        controller
            .type_choices(&provisioning, ask.check_templates)
            .await
            .map(Some)
    }

    pub async fn list_groups(
        &self,
        ListGroups {
            inventory,
            organization,
        }: ListGroups,
    ) -> Result<Vec<String>> {
        let config = self.config.get();
        let inventory = config
            .lasting_inventory(&inventory, organization)
            .map_err(Problem::invalid)?;

        let backend = config.backends.lasting_inventory(inventory.backend)?;
        Ok(backend.taken_names(&inventory).await?.groups)
    }

    pub async fn create_inventory(&self, by: &str, ask: CreateInventory) -> Result<()> {
        let config = self.config.get();
        let controller = config.backends.require_controller()?;

        let reason = format!("in organization {}, for type {}", ask.organization, ask.server_type);
        let action = Action::CreateInventory {
            name: ask.name.clone(),
            organization: ask.organization.clone(),
        };
        let id = self.actions.save_intent(by, &reason, action).await?;

        let created = controller.create_inventory(&ask.name, &ask.organization).await;
        self.revisions.hosts_changed();
        self.actions.save_result(id, created.clone().map(|()| reason)).await?;
        created
    }
}
