//! The Audit view: who did what, newest first.

use super::prelude::*;
use crate::domain::audit::{AuditAction, AuditEntry, ENGINE};
use crate::protocol::SearchAudit;

#[derive(Default)]
pub struct Audit;

impl View for Audit {
    type Row = AuditEntry;
    type RowId = String;

    const TITLE: &str = "Audit";
    const COLUMNS: &[Column] = &[
        Column::new("TIME", 12),
        Column::new("WHO", 20),
        Column::new("ACTION", 13),
        Column::new("TARGET", 28),
        Column::new("CALLBACK", 8).on_screens_from(100),
        Column::last("REASON"),
    ];
    const COMMANDS: &[Command] = &[Command::Timeline];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Searched(WholeRefresh::at_once(revisions.audit))
    }

    fn query(&self, options: FetchOptions) -> Query<AuditEntry> {
        Query::new(SearchAudit { search: options.search })
    }

    fn id(entry: &AuditEntry) -> String {
        entry.id.clone()
    }

    fn cells(entry: &AuditEntry, clock: &DisplayClock) -> Vec<Text> {
        let actor_tone = if entry.actor == ENGINE {
            Tone::Quiet
        } else {
            Tone::Plain
        };
        vec![
            plain(clock.format(entry.at)),
            actor_tone.text(&entry.actor),
            action_tone(entry.action).text(entry.action),
            plain(&entry.target),
            or_dash(entry.callback),
            plain(&entry.reason),
        ]
    }

    fn number(id: &String) -> Option<u64> {
        id.parse().ok()
    }

    fn facts(entry: &AuditEntry, _: &DisplayClock) -> Vec<Fact> {
        let what = format!(
            "{} {} by {}, at {:.0}",
            entry.action, entry.target, entry.actor, entry.at
        );
        vec![fact("What", plain(what)), fact("Reason", or_dash(Some(&entry.reason)))]
    }

    fn copy_text(entry: &AuditEntry) -> String {
        format!(
            "{:.0} {} {} {} {}",
            entry.at, entry.actor, entry.action, entry.target, entry.reason
        )
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "The audit trail is empty.",
            "Calls, decisions and removals show here as they happen.",
        )
    }

    fn focus(entry: &AuditEntry) -> Focus<'_> {
        Focus {
            callback_id: entry.callback,
            ..Focus::default()
        }
    }
}

fn action_tone(action: AuditAction) -> Tone {
    match action {
        AuditAction::Fail | AuditAction::Error | AuditAction::Outage | AuditAction::Alert => Tone::Bad,
        AuditAction::Done => Tone::Good,
        AuditAction::Approve
        | AuditAction::Deny
        | AuditAction::Revoke
        | AuditAction::Cancel
        | AuditAction::Relaunch
        | AuditAction::Purge
        | AuditAction::Pause
        | AuditAction::Resume => Tone::Strong,
        _ => Tone::Plain,
    }
}
