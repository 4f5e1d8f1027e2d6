//! The flags with which an action picks its targets by a filter, and the question that it then asks.

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::table::{Table, or_dash};
use super::{Options, input, print};
use crate::app::Session;
use crate::app::targets::{self, Target, Verb};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::domain::text::counted;
use crate::protocol::filter::since_in;
use crate::protocol::strict_filter::StrictFilter;
use crate::protocol::{CallbackRow, Subject};

/// The command's own ids must have the id `named`.
#[derive(Args)]
pub struct TargetArgs {
    /// Act on all that match; each term is FIELD:VALUE, with a whole value or a glob, and A|B for either
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "named")]
    filter: Option<String>,
    /// With --filter, act without asking
    #[arg(long, short, requires = "filter", conflicts_with = "named")]
    yes: bool,
}

impl TargetArgs {
    /// The targets to act on. None if they were only shown.
    pub async fn subjects(
        &self,
        session: &Session,
        options: &Options,
        verb: Verb,
        named: Vec<Subject>,
    ) -> Result<Option<Vec<Subject>>> {
        let Some(text) = &self.filter else {
            return Ok(Some(named));
        };
        let since = since_in::<CallbackRow>(text, Timestamp::now(), &TimeZone::system())?;
        let found = targets::find(session, verb, &StrictFilter::parse(text, since)?).await?;
        let chosen = Vec::from_iter(
            found
                .iter()
                .filter(|target| target.skipped.is_none())
                .map(|target| target.id),
        );

        let none_found = format!("nothing to {verb} matches the filter; a term must match a whole value, or use a *");
        if !(self.yes && options.json) {
            Table::new(options, ["ID", "STATE", "NAME", "TYPE", "NOTE"], cells).print(&found, &none_found)?;
        } else {
            for target in found.iter().filter(|target| target.skipped.is_some()) {
                print::warning(&format!("{} is {}", target.id, note(target)));
            }
        }

        if self.yes {
            return Ok(Some(chosen));
        }
        if chosen.is_empty() {
            return Ok(None);
        }
        if input::can_ask(options) && confirm(verb, chosen.len()).await? {
            return Ok(Some(chosen));
        }
        print::note("nothing was done; --yes acts without asking");
        Ok(None)
    }

    /// As `subjects`, for an action that takes no jobs.
    pub async fn callbacks(
        &self,
        session: &Session,
        options: &Options,
        verb: Verb,
        named: Vec<CallbackId>,
    ) -> Result<Option<Vec<CallbackId>>> {
        let named = named.into_iter().map(Subject::Callback).collect();
        let callback = |subject| match subject {
            Subject::Callback(id) => Some(id),
            Subject::Job(_) => None,
        };
        let subjects = self.subjects(session, options, verb, named).await?;
        Ok(subjects.map(|subjects| subjects.into_iter().filter_map(callback).collect()))
    }
}

fn note(target: &Target) -> String {
    match &target.skipped {
        Some(why) => format!("skipped: {why}"),
        None => target.note.clone(),
    }
}

fn cells(target: &Target) -> [String; 5] {
    [
        target.id.to_string(),
        target.state.clone(),
        target.name.clone(),
        or_dash(target.server_type.as_ref()),
        note(target),
    ]
}

async fn confirm(verb: Verb, count: usize) -> Result<bool> {
    print::note(&format!(
        "Type y and press Enter to {verb} {}.",
        counted(count, "target")
    ));
    Ok(matches!(
        input::line().await?.trim().to_lowercase().as_str(),
        "y" | "yes"
    ))
}
