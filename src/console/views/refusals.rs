//! The calls that the listener refused, grouped by address and reason. It opens from the Callbacks view.

use std::net::IpAddr;

use super::prelude::*;
use crate::domain::audit::Refusal;
use crate::protocol::ListRefusals;

pub struct Refusals;

impl View for Refusals {
    type Row = Refusal;
    type RowId = (IpAddr, String);

    const TITLE: &str = "Refusals";
    const COLUMNS: &[Column] = &[
        Column::new("FROM", 39),
        Column::new("STATUS", 6),
        Column::new("CALLS", 8),
        Column::new("LAST", 4),
        Column::last("REASON"),
    ];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.status)
    }

    fn query(&self, _: FetchOptions) -> Query<Refusal> {
        Query::new(ListRefusals {})
    }

    fn id(refusal: &Refusal) -> Self::RowId {
        (refusal.observed_ip, refusal.reason.clone())
    }

    fn cells(refusal: &Refusal, clock: &DisplayClock) -> Vec<Text> {
        vec![
            plain(refusal.observed_ip),
            plain(refusal.status),
            plain(refusal.count),
            clock.age(refusal.last_seen),
            plain(&refusal.reason),
        ]
    }

    fn sort_key(refusal: &Refusal, column: Option<&str>) -> SortKey {
        match column {
            Some("FROM") => SortKey::address(Some(refusal.observed_ip)),
            Some("STATUS") => SortKey::number(refusal.status.into()),
            Some("CALLS") => SortKey::count(refusal.count),
            Some("REASON") => SortKey::text(&refusal.reason),
            _ => SortKey::newest_first(refusal.last_seen),
        }
    }

    fn facts(refusal: &Refusal, clock: &DisplayClock) -> Vec<Fact> {
        let first = clock.format(refusal.first_seen);
        let last = clock.format(refusal.last_seen);
        vec![
            fact("Refused", plain(&refusal.reason)),
            fact("Seen", plain(format!("first {first}, last {last}"))),
        ]
    }

    fn copy_text(refusal: &Refusal) -> String {
        refusal.observed_ip.to_string()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "No call has been refused.",
            "If a machine is neither here nor in Callbacks, its call never arrived. Check its URL and the firewall.",
        )
    }

    fn heading(&self) -> String {
        "refused calls".into()
    }
}
