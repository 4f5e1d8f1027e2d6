//! `hostgate rules` lists the config's rules, and tries them on callbacks.

use clap::{Args, Subcommand};

use crate::app::Session;
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::protocol::{ListRules, RuleRow, RuleTest, TestRules};

/// List the rules that approve, hold or deny callbacks, in their order
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate rules\n  hostgate rules test")]
pub struct Rules {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Show what the rules would do with callbacks, and change nothing
    #[command(after_help = "Example:\n  hostgate rules test 12 13")]
    Test {
        /// Callback ids [default: all open callbacks]
        #[arg(value_name = "ID")]
        ids: Vec<CallbackId>,
        #[command(flatten)]
        list: ListArgs,
    },
}

impl EngineCommand for Rules {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match self.action {
            None => list(session, options, &self.list).await?,
            Some(Action::Test { ids, list }) => test(session, options, ids, &list).await?,
        }
        Ok(Exit::Success)
    }
}

async fn list(session: &Session, options: &Options, args: &ListArgs) -> Result<()> {
    let table = args.table(options, ["NO", "NAME", "THEN", "WHEN"], |rule: &RuleRow| {
        [
            rule.number.to_string(),
            rule.name.clone(),
            rule.action(),
            rule.when.clone(),
        ]
    });
    table.print(
        &args.apply(session.ask(ListRules {}).await?)?,
        &args.if_empty::<RuleRow>("no rules yet; add a [[rules]] table to the config"),
    )
}

async fn test(session: &Session, options: &Options, ids: Vec<CallbackId>, args: &ListArgs) -> Result<()> {
    let table = args.table(options, ["ID", "HOST", "RULE", "OUTCOME", "WHY"], |row: &RuleTest| {
        [
            row.id.to_string(),
            row.host_name.clone(),
            or_dash(row.rule.as_ref()),
            row.outcome.to_string(),
            row.why.clone(),
        ]
    });
    table.print(
        &args.apply(session.ask(TestRules { ids }).await?)?,
        &args.if_empty::<RuleTest>("no callback is open; name ended ones by their ids"),
    )
}
