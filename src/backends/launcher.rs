//! What the controller offers for launching its templates on hosts that are already in an inventory.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::{LaunchFailure, Launched};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::host::InventoryRef;
use crate::domain::launch::{InventoryLink, Reach, SentLaunch, Step, Template};
use crate::domain::variables::Variables;

#[derive(Debug, Clone)]
pub struct FoundInventory {
    pub link: InventoryLink,
    pub reference: InventoryRef,
    /// Whether it takes its hosts from other inventories, as a smart or a constructed one does.
    pub is_derived: bool,
}

/// A launch that has not been sent. It can be sent only once.
pub struct PreparedLaunch {
    /// To be saved first.
    pub record: SentLaunch,
    pub send: BoxFuture<'static, Result<Launched, LaunchFailure>>,
}

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Every job template and workflow that the account can read.
    async fn templates(&self) -> Result<Vec<Template>>;
    /// The template with this name or id, with all its nodes.
    async fn template(&self, wanted: &str) -> Result<Step>;
    /// The inventory with this name or id.
    async fn find_inventory(&self, wanted: &str) -> Result<FoundInventory>;
    /// This changes nothing: only awaiting `PreparedLaunch::send` starts the job.
    async fn prepare(
        &self,
        template: &Template,
        reach: &Reach,
        variables: Variables,
        marker: &Marker,
        now: Timestamp,
    ) -> Result<PreparedLaunch>;
    /// The job that carries the launch's marker. For a launch with no marker, every job that it may have started.
    async fn jobs_of_launch(&self, launch: &SentLaunch) -> Result<Vec<Launched>>;
}
