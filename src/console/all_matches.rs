//! The commands that need every row that matches the filter: marking them, and exporting them.

use super::app::App;
use super::commands::CommandResult;
use super::event::Effect;
use super::list::OnAllMatches;
use crate::protocol::MAX_MATCHES;

impl App {
    /// If the table holds only some of the rows, the command runs once the engine has sent the rest.
    pub(super) fn run_on_all_matches(&mut self, command: OnAllMatches) -> CommandResult {
        let list = self.list_mut().ok_or("this screen has no rows")?;
        if let Some(place) = list.where_the_rest_is() {
            return Err(format!("this view has only the first of many rows; {place}"));
        }

        let table = list.table();
        if table.holds_all_matches() || (table.counts().matching > MAX_MATCHES && !table.is_searching()) {
            return self.run_on_held_matches(command);
        }

        list.wait_for_all_matches(Some(command));
        Ok(())
    }

    pub(super) fn run_on_held_matches(&mut self, command: OnAllMatches) -> CommandResult {
        let clock = self.clock.clone();
        let Some(list) = self.list_mut() else { return Ok(()) };

        if !list.table().holds_all_matches() {
            let matching = list.table().counts().matching;
            let instead = match command {
                OnAllMatches::Mark => "--filter",
                OnAllMatches::Export => "--csv",
            };
            return Err(format!(
                "{matching} rows match, and the limit is {MAX_MATCHES}; narrow the filter, or use {instead} on the command line"
            ));
        }

        match command {
            OnAllMatches::Mark => list.table_mut().toggle_all_marks(),
            OnAllMatches::Export => {
                let stem = list.info().title.to_lowercase().replace(' ', "-");
                let text = list.table().to_csv(&clock);
                self.effects.push(Effect::SaveFile {
                    stem,
                    extension: "csv",
                    text,
                });
            }
        }
        Ok(())
    }
}
