//! One job's results on each of its hosts, with the failed ones first.

use super::prelude::*;
use crate::domain::job::JobId;
use crate::domain::job_report::{HostResult, HostStatus};
use crate::protocol::{Ask, DescribeJob};

pub struct Results(pub JobId);

impl View for Results {
    type Row = HostResult;
    type RowId = String;

    const TITLE: &str = "Results";
    const COLUMNS: &[Column] = &[
        Column::new("STATUS", 11),
        Column::new("HOST", 32),
        Column::new("OK", 5),
        Column::new("CHANGED", 7),
        Column::new("FAILED", 6),
        Column::last("NOTE"),
    ];
    const COMMANDS: &[Command] = &[Command::Host];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.jobs)
    }

    fn query(&self, _: FetchOptions) -> Query<HostResult> {
        Query {
            request: DescribeJob {
                id: self.0,
                all_hosts: true,
            }
            .into(),
            read_reply: |reply| DescribeJob::extract(reply).map(|detail| detail.hosts.into()),
        }
    }

    fn id(host: &HostResult) -> String {
        host.name.clone()
    }

    fn cells(host: &HostResult, _: &DisplayClock) -> Vec<Text> {
        let tone = match host.status {
            HostStatus::Failed | HostStatus::Unreachable => Tone::Bad,
            HostStatus::Changed | HostStatus::Ok => Tone::Good,
            HostStatus::Skipped => Tone::Quiet,
        };
        vec![
            tone.text(host.status),
            plain(&host.name),
            plain(host.counts.ok),
            or_dash(host.counts.changed),
            plain(host.counts.failed),
            plain(host.reason.as_deref().unwrap_or_default()),
        ]
    }

    fn sort_key(host: &HostResult, column: Option<&str>) -> SortKey {
        match column {
            Some("HOST") => SortKey::text(&host.name),
            Some("OK") => SortKey::count(host.counts.ok),
            Some("CHANGED") => SortKey::count(host.counts.changed.unwrap_or(0)),
            Some("FAILED") => SortKey::count(host.counts.failed),
            Some("NOTE") => SortKey::optional_text(host.reason.as_deref()),
            _ => SortKey::text(&host.name).within_rank(host.status as usize),
        }
    }

    fn facts(host: &HostResult, _: &DisplayClock) -> Vec<Fact> {
        let mut facts = Vec::from_iter(host.reason.iter().map(|reason| fact("Failed", Tone::Bad.text(reason))));
        facts.push(fact("Host", plain(format!("{} · {}", host.name, host.status))));
        facts
    }

    fn copy_text(host: &HostResult) -> String {
        host.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "This job has no results by host.",
            "They come when a playbook ends. One that was canceled, or matched no host, has none. Press esc to go back.",
        )
    }

    fn focus(host: &HostResult) -> Focus<'_> {
        Focus {
            host_name: Some(&host.name),
            ..Focus::default()
        }
    }

    fn heading(&self) -> String {
        format!("results of {}", self.0)
    }
}
