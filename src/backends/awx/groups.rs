//! Finds and makes the groups of an inventory, and adds a host to them.

use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::hosts::change_forbidden;
use super::wire::{HostRow, Object};
use crate::domain::host::InventoryRef;
use crate::domain::provision::Group;
use crate::domain::text::{joined, quoted};
use crate::domain::{Code, Problem, Result};

/// Keeps a request line under 4 KiB, even with names of the greatest length.
const NAMES_PER_REQUEST: usize = 16;

/// An inventory that has been looked up.
#[derive(Clone, Copy)]
pub struct FoundInventory<'a> {
    pub inventory: &'a InventoryRef,
    pub id: u64,
}

/// The group that `name` means. The controller can hold both `web` and `Web`, so the exact spelling comes first.
pub fn group_named<'a>(groups: &'a [Object], name: &str) -> Option<&'a Object> {
    let exact = groups.iter().find(|group| group.name == name);
    exact.or_else(|| groups.iter().find(|group| group.name.eq_ignore_ascii_case(name)))
}

/// Those of `wanted` that are not among `existing`.
pub fn missing<'a>(existing: &[Object], wanted: &'a [Group]) -> Vec<&'a Group> {
    let is_missing = |name: &&Group| group_named(existing, name).is_none();
    wanted.iter().filter(is_missing).collect()
}

pub fn no_such_groups(inventory: &InventoryRef, names: &[&Group]) -> Problem {
    let names = joined(names.iter().map(|name| quoted(name)), " or ");
    let message = format!(
        "{inventory} has no group named {names}; make it on the controller, or set `create_groups = true` in the \
         type's `handover`"
    );
    Problem::not_found(message).with_code(Code::ControllerObjectNotFound)
}

/// Whether the host's row shows it as a member. A row names only the first few of its groups.
pub fn shows_as_member(host: &HostRow, group: &Object) -> bool {
    let shown = &host.summary_fields.groups.results;
    shown.iter().any(|shown| shown.id == Some(group.id))
}

impl Awx {
    /// The groups that have one of these names, in any letter case.
    pub(super) async fn groups_named(&self, place: FoundInventory<'_>, names: &[&str]) -> Result<Vec<Object>> {
        let route = format!("inventories/{}/groups/", place.id);

        let mut groups = Vec::new();
        for batch in names.chunks(NAMES_PER_REQUEST) {
            let query: Vec<_> = batch.iter().map(|name| ("or__name__iexact", *name)).collect();
            groups.extend(self.http.all::<Object>(&route, &query).await?);
        }
        Ok(groups)
    }

    /// Makes the group, unless someone else has just made it.
    pub(super) async fn make_group(&self, place: FoundInventory<'_>, name: &str) -> Result<Object> {
        let route = format!("inventories/{}/groups/", place.id);
        let answer = self.http.post(&route, &json!({"name": name})).await?;
        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            return Err(change_forbidden(&answer, place.inventory));
        }

        match answer.json(StatusCode::CREATED) {
            Ok(group) => Ok(group),
            // The later of two requests gets a 400, or a 500 if only the database noticed.
            Err(problem) => {
                let found = self.groups_named(place, &[name]).await?;
                group_named(&found, name).cloned().ok_or(problem)
            }
        }
    }

    /// This posts to the host's groups. For a post to the group's hosts, the controller reads every member.
    pub(super) async fn join_group(&self, inventory: &InventoryRef, host: &HostRow, group: &Object) -> Result<()> {
        let route = format!("hosts/{}/groups/", host.id);
        let answer = self.http.post(&route, &json!({"id": group.id})).await?;

        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            return Err(change_forbidden(&answer, inventory));
        }
        answer.empty(StatusCode::NO_CONTENT)
    }

    /// Whether the host is a direct member of each of these groups.
    pub(super) async fn is_in_all(&self, host: &HostRow, groups: &[Object]) -> Result<bool> {
        if groups.iter().all(|group| shows_as_member(host, group)) {
            return Ok(true);
        }

        let own: Vec<Object> = self.http.all(&format!("hosts/{}/groups/", host.id), &[]).await?;
        Ok(groups.iter().all(|group| own.iter().any(|own| own.id == group.id)))
    }
}
