//! `hostgate show` prints one callback or one job in full.

use clap::Args;
use jiff::Timestamp;

use crate::app::Session;
use crate::cli::table::{self, Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::audit::AuditEntry;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::JobId;
use crate::domain::job_report::HostResult;
use crate::domain::{Code, Result};
use crate::protocol::{DescribeJob, NodeRow, Preview, ShowCallback, Subject};

/// Show a callback with its evidence and timeline, or a job with its variables, hosts and nodes
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate show 12\n  hostgate show awx:103")]
pub struct Show {
    /// A callback's id, or a job such as awx:103
    id: Subject,
}

impl EngineCommand for Show {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match self.id {
            Subject::Callback(id) => show_callback(session, options, id).await?,
            Subject::Job(id) => show_job(session, options, id).await?,
        }
        Ok(Exit::Success)
    }
}

async fn show_callback(session: &Session, options: &Options, id: CallbackId) -> Result<()> {
    let detail = session.ask(ShowCallback { id }).await?;
    if options.json {
        return print::json(&detail);
    }

    let mut facts = detail.facts(Timestamp::now());
    if detail.row.state == State::Pending {
        for note in notes_on_approval(session, id).await {
            facts.push(("Note", note));
        }
    }

    table::facts(facts)?;
    print::line("")?;
    table::columns(detail.timeline.into_iter().map(timeline_cells))
}

async fn show_job(session: &Session, options: &Options, id: JobId) -> Result<()> {
    let detail = session.ask_slow("reading", DescribeJob { id, all_hosts: true }).await?;
    if options.json {
        return print::json(&detail);
    }

    table::facts(detail.facts())?;
    if !detail.nodes.is_empty() {
        print::line("")?;
        Table::new(options, ["STATUS", "NODE", "KIND", "JOB", "NOTE"], node_cells).print(&detail.nodes, "")?;
    }
    if !detail.hosts.is_empty() {
        print::line("")?;
        let header = ["STATUS", "HOST", "OK", "CHANGED", "FAILED", "NOTE"];
        Table::new(options, header, host_cells).print(&detail.hosts, "")?;
    }
    Ok(())
}

fn node_cells(row: &NodeRow) -> [String; 5] {
    let node = &row.node;
    [
        node.status.to_string(),
        node.name.clone(),
        node.kind.to_string(),
        or_dash(node.job),
        row.note(),
    ]
}

fn host_cells(host: &HostResult) -> [String; 6] {
    [
        host.status.to_string(),
        host.name.clone(),
        host.counts.ok.to_string(),
        or_dash(host.counts.changed),
        host.counts.failed.to_string(),
        host.reason.clone().unwrap_or_default(),
    ]
}

/// What an operator should know before approving this callback.
async fn notes_on_approval(session: &Session, id: CallbackId) -> Vec<String> {
    let request = Preview {
        subject: Subject::Callback(id),
        server_type: None,
        consult_backend: true,
        choices: Default::default(),
        ahead: 0,
    };

    match session.ask(request).await {
        Ok(preview) => {
            let name = preview.handover.and_then(|handover| handover.name);
            let about_name = name.map(|name| format!("if it is approved now, its name is {name}"));
            about_name.into_iter().chain(preview.notes).collect()
        }
        Err(problem) if matches!(problem.code, Code::NameUnusable | Code::HostExists) => vec![problem.message],
        // The preview fails if the callback has no usable type, and its warnings already say so.
        Err(_) => Vec::new(),
    }
}

fn timeline_cells(entry: AuditEntry) -> [String; 4] {
    let time = format!("{:.0}", entry.at);
    [time, entry.actor, entry.action.to_string(), entry.reason]
}
