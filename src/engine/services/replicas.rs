//! What the replicas of one store say of themselves, and where they disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::revisions::Counters;
use crate::domain::job::Backend;
use crate::domain::text::joined;
use crate::protocol::{Endpoint, Replica};
use crate::store::{Membership, Store};

/// Replicas of different versions read each other's, so fields are only ever added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub name: String,
    pub version: String,
    pub started_at: Timestamp,
    /// A hash of each table of its config.
    pub config: BTreeMap<String, String>,
    pub listener: Option<Port>,
    pub api: Option<Port>,
    pub alerts: Vec<String>,
    /// The backends that its launches are waiting for, each with why.
    pub waiting_backends: Vec<(Backend, String)>,
    pub counters: Counters,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Port {
    url: String,
    fingerprint: Option<String>,
    /// Clients can only pin a generated certificate.
    is_generated: bool,
}

impl From<Endpoint> for Port {
    fn from(endpoint: Endpoint) -> Self {
        Self {
            url: endpoint.url,
            fingerprint: endpoint.fingerprint,
            is_generated: endpoint.generated_certificate.is_some(),
        }
    }
}

pub struct Member {
    pub lease: String,
    pub is_leader: bool,
    pub is_this_process: bool,
    pub announcement: Announcement,
}

/// With SQLite there are none.
#[derive(Clone)]
pub struct Replicas(Option<Arc<Membership>>);

impl Replicas {
    pub(super) fn of(store: &Store) -> Self {
        Self(store.membership().cloned())
    }

    /// By name, as the database last showed them.
    pub fn members(&self) -> Vec<Member> {
        let Some(membership) = &self.0 else { return Vec::new() };
        let (roster, own) = (membership.roster(), membership.lease());

        let member = |(lease, text): (&str, &str)| Member {
            lease: lease.into(),
            is_leader: roster.leader() == Some(lease),
            is_this_process: own.as_ref().is_ok_and(|own| own.id() == lease),
            announcement: serde_json::from_str(text).unwrap_or_default(),
        };
        let mut members = Vec::from_iter(roster.replicas().map(member));
        members.sort_by(|a, b| a.announcement.name.cmp(&b.announcement.name));
        members
    }

    pub fn has_leader(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|membership| membership.roster().leader().is_some())
    }

    /// What the leader says of itself, if that is another process.
    pub fn other_leader(&self) -> Option<Announcement> {
        let leader = self.members().into_iter().find(|member| member.is_leader)?;
        (!leader.is_this_process).then_some(leader.announcement)
    }

    pub fn rows(&self) -> Vec<Replica> {
        let row = |member: Member| Replica {
            name: member.announcement.name,
            leader: member.is_leader,
            answering: member.is_this_process,
            version: member.announcement.version,
            started_at: member.announcement.started_at,
            api_url: member.announcement.api.map(|api| api.url),
            alerts: member.announcement.alerts,
        };
        self.members().into_iter().map(row).collect()
    }

    /// What an operator must mend so that every replica acts alike.
    pub fn disagreement(&self) -> Option<String> {
        let all = Vec::from_iter(self.members().into_iter().map(|member| member.announcement));
        let faults = [versions_differ(&all), configs_differ(&all), listener_pins_differ(&all)];
        Some(joined(faults.into_iter().flatten(), ". ")).filter(|text| !text.is_empty())
    }

    pub fn api_pins_differ(&self) -> bool {
        pins_differ(
            self.members()
                .iter()
                .filter_map(|member| member.announcement.api.as_ref()),
        )
    }
}

/// One's own alerts, and then those that only other replicas have.
pub fn with_alerts_of_others(mut alerts: Vec<String>, replicas: &[Replica]) -> Vec<String> {
    let mut known = BTreeSet::from_iter(alerts.clone());
    for replica in replicas.iter().filter(|replica| !replica.answering) {
        let new = replica.alerts.iter().filter(|alert| known.insert((*alert).clone()));
        alerts.extend(new.map(|alert| format!("replica {}: {alert}", replica.name)));
    }
    alerts
}

fn versions_differ(all: &[Announcement]) -> Option<String> {
    let first = all.first()?;
    let other = all.iter().find(|other| other.version != first.version)?;
    Some(format!(
        "the replicas' versions differ: {} runs {} and {} runs {}; finish the upgrade",
        first.name, first.version, other.name, other.version
    ))
}

fn configs_differ(all: &[Announcement]) -> Option<String> {
    let first = all.first()?;
    let other = all.iter().find(|other| other.config != first.config)?;

    let tables = BTreeSet::from_iter(first.config.keys().chain(other.config.keys()));
    let differing = tables
        .into_iter()
        .filter(|table| first.config.get(*table) != other.config.get(*table));
    Some(format!(
        "the configs of the replicas {} and {} differ in {}; give all the same config",
        first.name,
        other.name,
        joined(differing.map(|table| format!("[{table}]")), ", ")
    ))
}

fn pins_differ<'a>(mut ports: impl Iterator<Item = &'a Port> + Clone) -> bool {
    let fingerprints = BTreeSet::from_iter(ports.clone().map(|port| &port.fingerprint));
    fingerprints.len() > 1 && ports.any(|port| port.is_generated)
}

fn listener_pins_differ(all: &[Announcement]) -> Option<String> {
    pins_differ(all.iter().filter_map(|replica| replica.listener.as_ref())).then(|| {
        "the replicas' listeners show different certificates, so a machine's pin holds on only one; copy one \
         replica's listener-tls.pem into the state folders of the others, and restart those"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica(name: &str, version: &str, certificate: (&str, bool)) -> Announcement {
        Announcement {
            name: name.into(),
            version: version.into(),
            listener: Some(Port {
                url: String::new(),
                fingerprint: Some(certificate.0.into()),
                is_generated: certificate.1,
            }),
            ..Announcement::default()
        }
    }

    #[test]
    fn two_versions_are_named_with_their_replicas() {
        let [a, b, c] = [("a", "1.0"), ("b", "1.0"), ("c", "1.1")].map(|(name, of)| replica(name, of, ("x", true)));

        assert_eq!(versions_differ(&[a.clone(), b.clone()]), None);
        assert!(
            versions_differ(&[a, b, c])
                .unwrap()
                .contains("a runs 1.0 and c runs 1.1")
        );
    }

    #[test]
    fn certificates_may_differ_only_if_none_of_them_is_generated() {
        let differ = |first, second| listener_pins_differ(&[replica("a", "1", first), replica("b", "1", second)]);

        assert_eq!(differ(("x", true), ("x", true)), None);
        assert_eq!(differ(("x", false), ("y", false)), None);
        assert!(differ(("x", true), ("y", false)).is_some());
    }
}
