//! `hostgate show` prints one callback in full.

use clap::Args;
use jiff::Timestamp;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print, table};
use crate::domain::audit::AuditEntry;
use crate::domain::callback::{CallbackId, State};
use crate::domain::{Code, Result};
use crate::protocol::{Preview, ShowCallback, Subject};

/// Show one callback, with its evidence and timeline
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate show 12")]
pub struct Show {
    /// A callback id, from `hostgate callbacks`
    id: CallbackId,
}

impl EngineCommand for Show {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let detail = session.ask(ShowCallback { id: self.id }).await?;
        if options.json {
            print::json(&detail)?;
            return Ok(Exit::Success);
        }

        let mut facts = detail.facts(Timestamp::now());
        if detail.row.state == State::Pending {
            for note in notes_on_approval(session, self.id).await {
                facts.push(("Note", note));
            }
        }

        table::facts(facts)?;
        print::line("")?;
        table::columns(detail.timeline.into_iter().map(timeline_cells))?;
        Ok(Exit::Success)
    }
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
