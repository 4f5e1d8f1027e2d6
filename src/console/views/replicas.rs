//! The replicas that share this store, and which of them leads. It opens from the Now and Callbacks views.

use super::prelude::*;
use crate::protocol::{ListReplicas, Replica};

pub struct Replicas;

/// The key that opens this view.
pub const SHOW: Binding = Binding::new(Group::GoTo, &[Key::Char('V')], SHOW_REPLICAS)
    .help("Show the replicas, and which one leads")
    .needing_no_row();

const SHOW_REPLICAS: Command = Command::Custom(CustomCommand {
    name: "show-replicas",
    run: |app| {
        app.open_view(Replicas);
        Ok(())
    },
    is_useful: |_| true,
});

fn note(replica: &Replica) -> Text {
    match replica.alerts.first() {
        Some(alert) => Tone::Bad.text(alert),
        None if replica.answering => plain("this console uses it"),
        None => plain(""),
    }
}

impl View for Replicas {
    type Row = Replica;
    type RowId = (String, jiff::Timestamp);

    const TITLE: &str = "Replicas";
    const COLUMNS: &[Column] = &[
        Column::new("NAME", 32),
        Column::new("ROLE", 8),
        Column::new("VERSION", 10),
        Column::new("UP", 4),
        Column::last("NOTE"),
    ];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Whole(WholeRefresh::at_once(revisions.status))
    }

    fn query(&self, _: FetchOptions) -> Query<Replica> {
        Query::new(ListReplicas {})
    }

    fn id(replica: &Replica) -> Self::RowId {
        (replica.name.clone(), replica.started_at)
    }

    fn cells(replica: &Replica, clock: &DisplayClock) -> Vec<Text> {
        let tone = if replica.leader { Tone::Good } else { Tone::Plain };
        vec![
            plain(&replica.name),
            tone.text(replica.role()),
            plain(&replica.version),
            clock.age(replica.started_at),
            note(replica),
        ]
    }

    fn sort_key(replica: &Replica, column: Option<&str>) -> SortKey {
        match column {
            Some("ROLE") => SortKey::text(replica.role()),
            Some("VERSION") => SortKey::text(&replica.version),
            Some("UP") => SortKey::newest_first(replica.started_at),
            Some("NOTE") => SortKey::text(&note(replica).text),
            _ => SortKey::text(&replica.name),
        }
    }

    fn facts(replica: &Replica, clock: &DisplayClock) -> Vec<Fact> {
        let work = if replica.leader {
            "takes calls and operators, and launches, follows and cleans up"
        } else {
            "takes calls and operators, and can take the leader's place"
        };
        let mut facts = vec![
            fact("Work", plain(work)),
            fact("Address", or_dash(replica.api_url.as_ref())),
            fact("Started", plain(clock.format(replica.started_at))),
        ];
        facts.extend(replica.alerts.iter().map(|alert| fact("Alert", Tone::Bad.text(alert))));
        facts
    }

    fn copy_text(replica: &Replica) -> String {
        replica.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "No replicas are running.",
            "They share a store in PostgreSQL: set url under [store], and start `hostgate serve` on each machine.",
        )
    }

    fn heading(&self) -> String {
        "replicas".into()
    }
}
