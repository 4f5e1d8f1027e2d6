//! `hostgate templates` lists the controller's job templates and workflows, or shows what one of them asks for.

use clap::Args;

use crate::app::Session;
use crate::cli::filter::ListArgs;
use crate::cli::table::{self, or_dash};
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::protocol::{ListTemplates, TemplateRow};

/// List job templates and workflows, with what each asks for at launch
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate templates Patch")]
pub struct Templates {
    /// Show only the template with this name or id, with each question of its survey
    name: Option<String>,
    #[command(flatten)]
    filter: ListArgs,
}

impl EngineCommand for Templates {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let mut rows = self
            .filter
            .apply(session.ask_slow("reading", ListTemplates { fresh: true }).await?)?;
        if let Some(name) = &self.name {
            rows.retain(|row| row.template.name == *name || row.template.id == *name);
            if rows.is_empty() {
                let why = format!("there is no template {}; see `hostgate templates`", quoted(name));
                return Err(Problem::not_found(why));
            }
        }

        if self.name.is_some() && !options.json && !self.filter.is_csv() {
            rows.iter().try_for_each(|row| table::facts(row.facts()))?;
            return Ok(Exit::Success);
        }

        let table = self
            .filter
            .table(options, ["ID", "NAME", "KIND", "INVENTORY", "LAUNCH", "ASKS"], cells);
        let advice = "no templates; run `hostgate login URL` with an account that can read some";
        table.print(&rows, &self.filter.if_empty::<TemplateRow>(advice))?;
        Ok(Exit::Success)
    }
}

fn cells(row: &TemplateRow) -> [String; 6] {
    let template = &row.template;
    [
        template.id.clone(),
        template.name.clone(),
        template.kind.to_string(),
        or_dash(row.inventory_name()),
        if row.refusal.is_none() { "yes" } else { "no" }.into(),
        row.asks(),
    ]
}
