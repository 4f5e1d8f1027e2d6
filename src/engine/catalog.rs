//! Inventories, hosts and server types, and the health of the whole set-up.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::Engine;
use super::cache::Cache;
use super::purge::Observed;
use super::setup::Setup;
use crate::domain::health::{Finding, Level, worst};
use crate::domain::host::{Host, InventoryRef, InventorySummary};
use crate::domain::job::{Backend, JobId};
use crate::domain::mac::Mac;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::planning::ServerType;
use crate::protocol::{InventoryRow, ListHosts, Listing, TypeRow};
use crate::secrets::commands;

const TYPES_CHECKED_AT_ONCE: usize = 4;
const SHORTEST_SEARCH: usize = 2;

#[derive(Default)]
pub struct Caches {
    inventories: Cache<Backend, Vec<InventorySummary>>,
    hosts: Cache<InventoryRef, Vec<Host>>,
    /// By type, and by whether the check was a viewer's.
    health: Cache<(String, bool), Vec<Finding>>,
    pub(super) temporary: Cache<InventoryRef, Vec<Observed>>,
}

/// The findings of a check, unless it needed a `command:` secret that is not run for a viewer.
async fn unless_skipped(check: &str, findings: impl Future<Output = Vec<Finding>>) -> Vec<Finding> {
    let why = "not checked, since that runs a secret's command, which a viewer may not do";
    commands::unless_skipped(findings)
        .await
        .unwrap_or_else(|| vec![Finding::new(Level::Ok, check, why)])
}

async fn check_type(setup: &Setup, server_type: &ServerType) -> Result<Vec<Finding>> {
    let (job_spec, backend) = (&server_type.job_spec, server_type.job_spec.action.backend());
    let mut findings = unless_skipped("secrets", setup.runner(backend)?.diagnose(job_spec)).await;
    let Some(inventory) = &job_spec.inventory else {
        return Ok(findings);
    };
    let inventory = setup.inventory(backend)?.diagnose(inventory).await;
    // A missing inventory fails both checks in the same words.
    findings.retain(|finding| finding.message != inventory.message);
    findings.insert(0, inventory);
    Ok(findings)
}

impl Engine {
    async fn inventories_of(&self, setup: &Setup, backend: Backend, fresh: bool) -> Result<Vec<InventorySummary>> {
        setup
            .caches
            .inventories
            .get(
                backend,
                self.hosts_revision(),
                fresh,
                setup.inventory(backend)?.inventories(),
            )
            .await
    }

    pub(super) async fn list_inventories(&self, fresh: bool) -> Listing<InventoryRow> {
        let setup = self.setup();
        let ours = setup.config.provisioning_inventories();
        let row = |summary: InventorySummary| InventoryRow {
            provisioning: ours.iter().any(|ours| ours.may_be(&summary.inventory)),
            summary,
        };
        let lists = join_all(
            setup
                .backends_with_hosts()
                .map(|backend| self.inventories_of(&setup, backend, fresh)),
        )
        .await;
        lists
            .into_iter()
            .map(|list| Ok(list?.into_iter().map(row).collect()))
            .collect()
    }

    pub(super) async fn list_hosts(
        &self,
        ListHosts {
            inventory: wanted,
            fresh,
        }: ListHosts,
    ) -> Result<Vec<Host>> {
        let setup = self.setup();
        let missing = || {
            Problem::not_found(format!(
                "there is no inventory {}; see `hostgate inventories`",
                quoted(&wanted)
            ))
        };
        let inventory = if wanted == InventoryRef::local().name {
            InventoryRef::local()
        } else if wanted.strip_prefix("awx:").is_some_and(|id| id.parse::<u64>().is_ok()) {
            let all = self.inventories_of(&setup, Backend::Awx, false).await?;
            all.into_iter()
                .find(|summary| summary.id == wanted)
                .ok_or_else(missing)?
                .inventory
        } else if setup.awx.is_some() {
            // Where the config says which organization's it means, so does this.
            let configured = setup
                .config
                .provisioning_inventories()
                .into_iter()
                .find(|known| known.name == wanted);
            configured.unwrap_or(InventoryRef {
                backend: Backend::Awx,
                name: wanted,
                organization: None,
            })
        } else {
            return Err(missing());
        };
        let fetch = setup.inventory(inventory.backend)?.hosts(&inventory);
        setup
            .caches
            .hosts
            .get(inventory.clone(), self.hosts_revision(), fresh, fetch)
            .await
    }

    pub(super) async fn find_hosts(&self, text: &str) -> Result<Listing<Host>> {
        let (setup, text) = (self.setup(), text.trim());
        if text.chars().count() < SHORTEST_SEARCH {
            return Err(Problem::invalid(
                "give at least two characters of a name, address or MAC",
            ));
        }
        let spellings = match text.parse::<Mac>() {
            // An address such as 192.168.100.200 also reads as twelve hex digits.
            Ok(mac) if text.parse::<std::net::IpAddr>().is_err() => {
                vec![mac.hex(), mac.to_string(), mac.to_string().replace(':', "-")]
            }
            _ => vec![text.to_owned()],
        };
        let search = async |backend| setup.inventory(backend)?.search(&spellings).await;
        Ok(join_all(setup.backends_with_hosts().map(search))
            .await
            .into_iter()
            .collect())
    }

    pub(super) async fn last_job_on(&self, host: &str) -> Result<Option<JobId>> {
        let parts = host
            .split_once(':')
            .and_then(|(backend, id)| Some((backend.parse().ok()?, id)));
        let (backend, id) = parts.ok_or_else(|| Problem::invalid(format!("{} is not a host's id", quoted(host))))?;
        self.setup().inventory(backend)?.last_job(id).await
    }

    async fn type_row(&self, setup: &Setup, server_type: &ServerType, fresh: bool) -> Result<TypeRow> {
        let (name, job_spec) = (server_type.name.clone(), &server_type.job_spec);
        let findings = setup
            .caches
            .health
            .get(
                (name.clone(), commands::are_forbidden()),
                0,
                fresh,
                check_type(setup, server_type),
            )
            .await?;
        let pauses = self.store.read(|db| db.pauses()).await?;
        Ok(TypeRow {
            aliases: server_type.aliases.clone(),
            backend: job_spec.action.backend(),
            action: job_spec.action.to_string(),
            inventory: job_spec.inventory.as_ref().map(ToString::to_string).unwrap_or_default(),
            auto_approve: server_type.auto_approve.iter().map(ToString::to_string).collect(),
            timeout: humantime::format_duration(job_spec.timeout).to_string(),
            paused: pauses.into_iter().rfind(|pause| pause.covers(&name)),
            health: worst(&findings),
            findings,
            name,
        })
    }

    pub(super) async fn list_types(&self, fresh: bool) -> Result<Vec<TypeRow>> {
        let setup = self.setup();
        let rows: Vec<_> = setup
            .config
            .types
            .iter()
            .map(|server_type| self.type_row(&setup, server_type, fresh))
            .collect();
        stream::iter(rows)
            .buffered(TYPES_CHECKED_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    pub(super) async fn diagnose(&self) -> Result<Vec<Finding>> {
        let setup = self.setup();
        let store = self
            .check_ready()
            .await
            .map(|()| format!("{} can be written", self.home.store_file().display()));
        let mut findings = vec![Finding::from_result("store", store)];
        let mut controller_works = true;
        if let Some(awx) = &setup.awx {
            findings.extend(awx.diagnose_link().await);
            controller_works = findings
                .iter()
                .any(|finding| finding.check == "login" && finding.status == Level::Ok);
        }
        for inventory in setup
            .config
            .provisioning_inventories()
            .iter()
            .filter(|_| controller_works)
        {
            let mut finding = setup.inventory(inventory.backend)?.diagnose(inventory).await;
            // With no type using it, only the Cleanup view misses it.
            if !setup.config.types.inventories().any(|used| used.may_be(inventory)) {
                finding.status = finding.status.min(Level::Warning);
            }
            findings.push(finding);
        }
        findings.extend(
            join_all(
                setup
                    .gates()
                    .iter()
                    .map(|gate| unless_skipped(gate.source().into(), gate.diagnose())),
            )
            .await
            .concat(),
        );
        for server_type in setup.config.types.iter() {
            let (name, backend) = (&server_type.name, server_type.job_spec.action.backend());
            if backend == Backend::Awx && !controller_works {
                findings.push(Finding::new(
                    Level::Warning,
                    format!("type {name}"),
                    "not checked, since the controller cannot be used",
                ));
                continue;
            }
            for finding in unless_skipped("secrets", setup.runner(backend)?.diagnose(&server_type.job_spec)).await {
                findings.push(Finding {
                    check: format!("type {name}: {}", finding.check),
                    ..finding
                });
            }
        }
        if let Some(webhook) = &setup.config.notify.webhook {
            let check = async {
                let url = super::webhook::address(webhook, &setup.config).await;
                vec![Finding::from_result(
                    "webhook",
                    url.map(|_| format!("{} holds a URL", webhook.label())),
                )]
            };
            findings.extend(unless_skipped("webhook", check).await);
        }
        Ok(findings)
    }
}
