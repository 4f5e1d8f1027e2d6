//! Creates a provisioning inventory on the controller.

use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::names::Kind;
use super::wire::Object;
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};

const DESCRIPTION: &str = "Holds machines while hostgate provisions them";

impl Awx {
    /// Sends the request once. If its answer is lost, the controller is asked whether the inventory is there.
    pub async fn create_inventory(&self, name: &str, organization: &str) -> Result<()> {
        let organization_id = self.organization_id(organization).await?;
        let body = json!({"name": name, "organization": organization_id, "description": DESCRIPTION});

        let unconfirmed = match self.http.post(Kind::Inventory.route(), &body).await {
            Ok(answer) if answer.refusal() == Some(StatusCode::FORBIDDEN) => {
                return Err(answer.forbidden(&format!(
                    "the controller's account may not create inventories in {organization}; \
                     give it the Inventory Admin role on that organization"
                )));
            }
            Ok(answer) if answer.refusal().is_some() => return Err(answer.problem()),
            Ok(answer) => match answer.json::<Object>(StatusCode::CREATED) {
                Ok(_) => return Ok(()),
                Err(problem) => problem,
            },
            Err(no_reply) => no_reply.into(),
        };

        match self.has_inventory(name, organization).await {
            Ok(true) => Ok(()),
            _ => Err(unconfirmed),
        }
    }

    pub async fn has_inventory(&self, name: &str, organization: &str) -> Result<bool> {
        let query = [("name", name), ("organization__name", organization)];
        let found: Vec<Object> = self.http.first(Kind::Inventory.route(), &query, 1).await?;
        Ok(!found.is_empty())
    }

    async fn organization_id(&self, name: &str) -> Result<u64> {
        let found: Vec<Object> = self.http.first("organizations/", &[("name", name)], 1).await?;

        found.first().map(|organization| organization.id).ok_or_else(|| {
            let message = format!(
                "the controller shows no organization named {}; check the name, \
                 or give the account the Inventory Admin role on it",
                quoted(name)
            );
            Problem::not_found(message).with_code(Code::ControllerObjectNotFound)
        })
    }
}
