//! The trait that every list in the console implements.

use std::hash::Hash;

use super::app::App;
use super::commands::CommandResult;
use super::fetch::{FetchOptions, Query, Refresh};
use super::focus::Focus;
use super::keys::{Binding, Command, KeyContext, ScreenKind};
use super::style::{Fact, Text};
use super::table::{Column, SortKey};
use super::time::DisplayClock;
use crate::protocol::filter::Searchable;
use crate::protocol::{Reply, Revisions};

/// One kind of list: where its rows come from, how they look, and which keys act on them.
///
/// The console supplies the rest: the cursor, filter, sort and marks, paging, retries, the help and the key bar.
/// Items with a default are optional. Register a view in `views/mod.rs`.
pub trait View: Sized + 'static {
    /// `Searchable` names the filter's fields. Implement it in the view's file, or if a command's `--filter` needs it
    /// too, in `protocol/searchable.rs`.
    type Row: Searchable + 'static;
    type RowId: Clone + Eq + Hash;

    /// The name on the tab and in the key reference.
    const TITLE: &'static str;
    /// A column is as wide as its widest cell, up to its maximum. The last takes the width that the others leave.
    const COLUMNS: &'static [Column];

    /// The commands from `keys::table::OPTIONAL` that work here. They act on what `focus` returns.
    const COMMANDS: &'static [Command] = &[];
    /// Those of `COMMANDS` that the key bar leaves out.
    const HELP_ONLY: &'static [Command] = &[];
    /// Keys that only this view has, each with a `Command::Custom`.
    const KEYS: &'static [Binding] = &[];

    /// Whether the rows are kept up to date while another view is shown, unless reading them is slow.
    const REFRESHES_IN_BACKGROUND: bool = false;
    /// Whether the title line says when the rows were read. Set it for rows that can change unknown to the engine.
    const SHOWS_READ_TIME: bool = false;
    /// Whether a wide screen shows the chart of recent callbacks under the list.
    const SHOWS_ACTIVITY_CHART: bool = false;

    /// When to fetch the rows again, given the revisions in the engine's latest status.
    fn refresh(revisions: &Revisions) -> Refresh;

    /// The request that fetches the rows.
    fn query(&self, options: FetchOptions) -> Query<Self::Row>;

    /// Identifies a row across fetches, so that the cursor and the marks stay on it.
    fn id(row: &Self::Row) -> Self::RowId;

    /// One cell for each of `COLUMNS`.
    fn cells(row: &Self::Row, clock: &DisplayClock) -> Vec<Text>;

    /// The row's place when sorted by the column with this title. `None` asks for the view's default order.
    /// A list that the engine searches needs none.
    fn sort_key(_row: &Self::Row, _column: Option<&str>) -> SortKey {
        SortKey::default()
    }

    /// In a list that the engine searches, the row's id in the store.
    fn number(_id: &Self::RowId) -> Option<u64> {
        None
    }

    /// What the panel under the list and the details page say about the row, the most important fact first.
    fn facts(row: &Self::Row, clock: &DisplayClock) -> Vec<Fact>;

    /// What `Y` copies.
    fn copy_text(row: &Self::Row) -> String;

    /// What to show when there are no rows. It should say what to do next.
    fn empty_text(&self, app: &App) -> Vec<Text>;

    /// The callback, job, host or server type that the row is about.
    fn focus(_row: &Self::Row) -> Focus<'_> {
        Focus::default()
    }

    /// What Enter does. It is only called while the cursor is on a row.
    fn open(app: &mut App) -> CommandResult {
        app.open_details();
        Ok(())
    }

    /// The title line of a view that is opened on top of another.
    fn heading(&self) -> String {
        Self::TITLE.to_owned()
    }

    /// What the title line says about the whole list.
    fn summary(_rows: &[Self::Row], _app: &App) -> Vec<Text> {
        Vec::new()
    }

    /// Whether the cursor goes to the top each time that the operator switches to the tab.
    const OPENS_AT_TOP: bool = false;

    /// For a list that has only the first of many rows.
    fn where_the_rest_is(_rows: &[Self::Row]) -> Option<&'static str> {
        None
    }

    /// Whether to fetch these rows again as soon as the operator switches to the tab.
    fn refetches_on_return(_rows: &[Self::Row]) -> bool {
        false
    }

    /// Whether to fetch the rows again at once after a confirmed action got this reply.
    fn refetches_after(_reply: &Reply) -> bool {
        false
    }
}

/// A view's constants, for code that does not know the view's type.
#[derive(Clone, Copy)]
pub struct ViewInfo {
    pub title: &'static str,
    pub key_context: KeyContext,
    pub help_only: &'static [Command],
    pub refreshes_in_background: bool,
    pub shows_read_time: bool,
    pub shows_activity_chart: bool,
    pub open: fn(&mut App) -> CommandResult,
}

impl ViewInfo {
    pub const fn of<V: View>() -> Self {
        Self {
            title: V::TITLE,
            key_context: KeyContext {
                name: V::TITLE,
                kind: ScreenKind::List,
                commands: V::COMMANDS,
                own_keys: V::KEYS,
            },
            help_only: V::HELP_ONLY,
            refreshes_in_background: V::REFRESHES_IN_BACKGROUND,
            shows_read_time: V::SHOWS_READ_TIME,
            shows_activity_chart: V::SHOWS_ACTIVITY_CHART,
            open: V::open,
        }
    }
}
