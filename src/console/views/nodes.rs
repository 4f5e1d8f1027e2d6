//! The nodes of one workflow, in the order in which they run. It opens in place of the workflow's output.

use super::prelude::*;
use crate::domain::job::JobId;
use crate::domain::job_report::{NodeKind, NodeStatus};
use crate::protocol::filter::Searchable;
use crate::protocol::{Ask, DescribeJob, JobDetail, NodeRow};

pub struct Nodes {
    pub workflow: JobId,
    pub name: String,
}

pub struct NumberedNode {
    /// Its place in the workflow, from 1.
    number: usize,
    row: NodeRow,
}

impl Searchable for NumberedNode {
    const FIELDS: &[&str] = NodeRow::FIELDS;

    fn values(&self) -> Vec<String> {
        self.row.values()
    }
}

fn numbered(detail: JobDetail) -> Vec<NumberedNode> {
    let nodes = (1..).zip(detail.nodes);
    nodes.map(|(number, row)| NumberedNode { number, row }).collect()
}

impl View for Nodes {
    type Row = NumberedNode;
    type RowId = u64;

    const TITLE: &str = "Nodes";
    const COLUMNS: &[Column] = &[
        Column::new("STATUS", 11),
        Column::new("NODE", 32),
        Column::new("KIND", 8),
        Column::new("JOB", 12),
        Column::last("NOTE"),
    ];
    const COMMANDS: &[Command] = &[
        Command::Approve,
        Command::Deny,
        Command::Output,
        Command::Results,
        Command::JobDetails,
    ];
    const HELP_ONLY: &[Command] = &[Command::Output];

    fn refresh(revisions: &Revisions) -> Refresh {
        // A node's job moves the first, and an approval the second.
        Refresh::whole(revisions.jobs.wrapping_add(revisions.callbacks))
    }

    fn query(&self, _: FetchOptions) -> Query<NumberedNode> {
        Query {
            request: DescribeJob {
                id: self.workflow,
                all_hosts: false,
            }
            .into(),
            read_reply: |reply| DescribeJob::extract(reply).map(|detail| numbered(detail).into()),
        }
    }

    fn id(numbered: &NumberedNode) -> u64 {
        numbered.row.node.id
    }

    fn cells(NumberedNode { row, .. }: &NumberedNode, _: &DisplayClock) -> Vec<Text> {
        let node = &row.node;
        vec![
            tone(row).text(node.status),
            plain(&node.name),
            plain(node.kind),
            or_dash(node.job),
            plain(row.note()),
        ]
    }

    fn sort_key(NumberedNode { number, row }: &NumberedNode, column: Option<&str>) -> SortKey {
        let node = &row.node;
        match column {
            Some("STATUS") => SortKey::number(node.status as i64),
            Some("NODE") => SortKey::text(&node.name),
            Some("KIND") => SortKey::number(node.kind as i64),
            Some("JOB") => SortKey::count(node.job.map_or(u64::MAX, |job| job.number)),
            Some(_) => SortKey::text(&row.note()),
            None => SortKey::count(*number as u64),
        }
    }

    fn facts(NumberedNode { row, .. }: &NumberedNode, _: &DisplayClock) -> Vec<Fact> {
        let node = &row.node;
        let mut facts = Vec::from_iter(node.reason.iter().map(|reason| fact("Failed", Tone::Bad.text(reason))));
        facts.push(fact("Node", plain(format!("{} · {}", node.name, node.kind))));
        facts.push(fact("Runs", plain(node.condition())));
        facts
    }

    fn copy_text(NumberedNode { row, .. }: &NumberedNode) -> String {
        row.node
            .job
            .map_or_else(|| row.node.name.clone(), |job| job.to_string())
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice("This workflow has no nodes.", "Press esc to go back.")
    }

    fn focus(NumberedNode { row, .. }: &NumberedNode) -> Focus<'_> {
        match &row.approval {
            Some(approval) => Focus::on_callback(approval),
            None => Focus {
                job_id: row.node.job.filter(|_| row.node.kind != NodeKind::Approval),
                ..Focus::default()
            },
        }
    }

    fn open(app: &mut App) -> CommandResult {
        let current = app.list_of::<Self>().and_then(|list| list.table.current());
        let node = &current.ok_or("there is no node to open")?.row.node;

        match (node.kind, node.job) {
            (_, None) => Err(format!("{} has not run, so it has no output", node.name)),
            (NodeKind::Approval, _) => app.open_timeline(),
            (NodeKind::Workflow, Some(workflow)) => {
                let name = node.name.clone();
                app.open_view(Self { workflow, name });
                Ok(())
            }
            (NodeKind::Job | NodeKind::Other, Some(_)) => app.open_output(),
        }
    }

    fn heading(&self) -> String {
        format!("nodes of {} {}", self.workflow, self.name)
    }
}

fn tone(row: &NodeRow) -> Tone {
    match row.node.status {
        NodeStatus::Waiting if row.node.kind == NodeKind::Approval => Tone::Attention,
        NodeStatus::Waiting | NodeStatus::Running => Tone::Busy,
        NodeStatus::Successful => Tone::Good,
        NodeStatus::Failed | NodeStatus::Error => Tone::Bad,
        NodeStatus::NotStarted | NodeStatus::Skipped | NodeStatus::Canceled => Tone::Quiet,
    }
}
