//! Checks the health of each server type for the Types view, and of the whole set-up for `doctor`.

use std::collections::BTreeSet;
use std::path::Path;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::Queries;
use crate::backends::Gate;
use crate::domain::Result;
use crate::domain::health::{Finding, Level, worst};
use crate::engine::launches::diagnose_launchable;
use crate::engine::notify::webhook_url;
use crate::engine::services::{Freshness, LoadedConfig};
use crate::engine::{approvers, rules};
use crate::planning::ServerType;
use crate::protocol::{HandoverRow, TypeRow};
use crate::secrets::commands;

const TYPES_CHECKED_AT_ONCE: usize = 4;

/// A viewer's check leaves some things out, so it is cached apart from an operator's.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct TypeCheck {
    server_type: String,
    is_for_viewer: bool,
}

impl Queries {
    pub async fn list_types(&self, fresh: bool) -> Result<Vec<TypeRow>> {
        let config = self.config.get();
        let rows: Vec<_> = config
            .types
            .iter()
            .map(|server_type| self.type_row(&config, server_type, fresh))
            .collect();
        stream::iter(rows)
            .buffered(TYPES_CHECKED_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    pub async fn check_one_type(&self, name: &str) -> Result<TypeRow> {
        let config = self.config.get();
        self.type_row(&config, config.types.require(name)?, true).await
    }

    async fn type_row(&self, config: &LoadedConfig, server_type: &ServerType, fresh: bool) -> Result<TypeRow> {
        let name = &server_type.name;
        let job_spec = &server_type.job_spec;

        let key = TypeCheck {
            server_type: name.clone(),
            is_for_viewer: commands::are_forbidden(),
        };
        let wanted = Freshness {
            revision: 0,
            force: fresh,
        };
        let findings = self
            .type_health
            .get(config, key, wanted, check_type(config, server_type))
            .await?;
        let pauses = self.store.read(|db| db.pauses()).await?;

        Ok(TypeRow {
            name: name.clone(),
            aliases: server_type.aliases.clone(),
            backend: job_spec.action.backend(),
            action: job_spec.action.to_string(),
            inventory: job_spec.inventory.as_ref().map(ToString::to_string).unwrap_or_default(),
            auto_approve: server_type.auto_approve.iter().map(ToString::to_string).collect(),
            timeout: humantime::format_duration(job_spec.timeout).to_string(),
            paused: pauses.into_iter().rfind(|pause| pause.covers(name)),
            health: worst(&findings),
            findings,
            then: server_type
                .later_stages
                .iter()
                .map(|stage| stage.action.to_string())
                .collect(),
            handover: server_type.handover.as_ref().map(HandoverRow::planned),
            needs_two_approvers: server_type.needs_two_approvers,
            require_proof: server_type.required_proof.kinds.clone(),
        })
    }

    pub async fn diagnose(&self, store_file: &Path) -> Result<Vec<Finding>> {
        let config = self.config.get();
        let mut findings = self.diagnose_store(store_file).await;

        let mut can_use_controller = true;
        if let Some(controller) = config.backends.controller() {
            let link = controller.diagnose_link().await;
            can_use_controller = link
                .iter()
                .any(|finding| finding.check == "login" && finding.status == Level::Ok);
            findings.extend(link);
        }

        if can_use_controller {
            findings.extend(diagnose_inventories(&config).await?);
            findings.extend(diagnose_launchable(&config).await);
        }
        findings.extend(
            join_all(config.backends.gates().into_iter().map(diagnose_gate))
                .await
                .concat(),
        );
        for server_type in config.types.iter() {
            findings.extend(diagnose_type(&config, server_type, can_use_controller).await?);
        }
        findings.extend(self.expected.diagnose().await?);
        findings.extend(config.verifiers.diagnose(self.clock.now()).await);
        let reader = config.clone();
        findings.extend(self.store.read(move |db| rules::diagnose(db, &reader)).await?);
        findings.extend(diagnose_webhook(&config).await);
        Ok(findings)
    }
}

/// The findings of a check, unless it needed a `command:` secret, which is not run for a viewer.
async fn unless_skipped(check: &str, findings: impl Future<Output = Vec<Finding>>) -> Vec<Finding> {
    let why = "not checked, since that runs a secret's command, which a viewer may not do";
    commands::unless_skipped(findings)
        .await
        .unwrap_or_else(|| vec![Finding::new(Level::Ok, check, why)])
}

/// Each stage's job, and then the hand-over.
async fn check_steps(config: &LoadedConfig, server_type: &ServerType) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();

    for (stage, number) in server_type.stages().zip(1..) {
        let runner = config.backends.runner(stage.action.backend())?;
        for mut finding in unless_skipped("secrets", runner.diagnose(stage)).await {
            if !server_type.later_stages.is_empty() {
                finding.check = format!("stage {number}: {}", finding.check);
            }
            findings.push(finding);
        }
    }

    if let Some(handover) = &server_type.handover {
        let backend = config.backends.lasting_inventory(handover.inventory.backend)?;
        let check = backend.diagnose_handover(&handover.inventory, &handover.type_groups, handover.create_groups);
        findings.extend(unless_skipped("hand-over", check).await);
    }
    findings.extend(approvers::diagnose(config, server_type));
    Ok(findings)
}

/// The type's steps, and the inventories of its temporary hosts.
async fn check_type(config: &LoadedConfig, server_type: &ServerType) -> Result<Vec<Finding>> {
    let mut findings = check_steps(config, server_type).await?;
    let inventories = BTreeSet::from_iter(server_type.stages().filter_map(|stage| stage.inventory.as_ref()));

    for inventory in inventories {
        let about_inventory = config.backends.inventory(inventory.backend)?.diagnose(inventory).await;
        // A missing inventory fails both checks in the same words.
        findings.retain(|finding| finding.message != about_inventory.message);
        findings.insert(0, about_inventory);
    }
    Ok(findings)
}

async fn diagnose_inventories(config: &LoadedConfig) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for inventory in config.provisioning_inventories() {
        let mut finding = config.backends.inventory(inventory.backend)?.diagnose(&inventory).await;

        // With no type using it, only the Cleanup view misses it.
        if !config.types.inventories().any(|used| used.may_be(&inventory)) {
            finding.status = finding.status.min(Level::Warning);
        }
        findings.push(finding);
    }
    Ok(findings)
}

async fn diagnose_gate(gate: &dyn Gate) -> Vec<Finding> {
    unless_skipped(gate.source().into(), gate.diagnose()).await
}

async fn diagnose_type(
    config: &LoadedConfig,
    server_type: &ServerType,
    can_use_controller: bool,
) -> Result<Vec<Finding>> {
    let subject = format!("type {}", server_type.name);
    if server_type.uses_controller() && !can_use_controller {
        return Ok(vec![Finding::new(
            Level::Warning,
            subject,
            "not checked, since the controller cannot be used",
        )]);
    }

    let mut findings = check_steps(config, server_type).await?;
    for finding in &mut findings {
        finding.check = format!("{subject}: {}", finding.check);
    }
    Ok(findings)
}

async fn diagnose_webhook(config: &LoadedConfig) -> Vec<Finding> {
    let Some(webhook) = &config.notify.webhook else {
        return Vec::new();
    };

    let check = async {
        let url = webhook_url(webhook, config).await;
        vec![Finding::from_result(
            "webhook",
            url.map(|_| format!("{} holds a URL", webhook.label())),
        )]
    };
    unless_skipped("webhook", check).await
}
