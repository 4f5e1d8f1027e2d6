//! The Now view, on which the console opens: what waits, what failed unseen, what is overdue, and what is down.

use super::callbacks::Callbacks;
use super::expected::Expected;
use super::expected_rows::ExpectedRows;
use super::prelude::*;
use crate::console::table::AnyTable;
use crate::domain::callback::{CallbackId, State};
use crate::domain::expected::ListName;
use crate::domain::text::counted;
use crate::protocol::filter::Searchable;
use crate::protocol::{AttentionRow, CallbackRow, ListAttention, ListSummary, MAX_ATTENTION_ROWS, Need, Status};

#[derive(Default)]
pub struct Now;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RowId {
    Callback(CallbackId),
    List(ListName),
}

const AWAITED: &str = "awaited";
const OVERDUE: &str = "overdue";

fn list_note(list: &ListSummary) -> String {
    format!(
        "{} of {} have not called",
        list.rows - list.arrived.min(list.rows),
        list.rows
    )
}

impl Searchable for AttentionRow {
    const FIELDS: &[&str] = CallbackRow::FIELDS;
    const TIME: Option<fn(&Self) -> jiff::Timestamp> = Some(|row| match (row, CallbackRow::TIME) {
        (Self::Callback { row, .. }, Some(time_of)) => time_of(row),
        _ => jiff::Timestamp::MAX,
    });

    fn values(&self) -> Vec<String> {
        match self {
            Self::Callback { row, .. } => row.values(),
            Self::List(list) => {
                let value = |field: &&str| match *field {
                    "state" => AWAITED.into(),
                    "list" => list.name.to_string(),
                    "note" => list_note(list),
                    _ => String::new(),
                };
                Self::FIELDS.iter().map(value).collect()
            }
        }
    }
}

impl View for Now {
    type Row = AttentionRow;
    type RowId = RowId;

    const TITLE: &str = "Now";
    const COLUMNS: &[Column] = Callbacks::COLUMNS;
    const COMMANDS: &[Command] = Callbacks::COMMANDS;
    const HELP_ONLY: &[Command] = Callbacks::HELP_ONLY;
    const KEYS: &[Binding] = Callbacks::KEYS;
    const SHOWS_ACTIVITY_CHART: bool = true;
    const OPENS_AT_TOP: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Whole(WholeRefresh::at_once(revisions.callbacks + revisions.expected))
    }

    fn query(&self, _: FetchOptions) -> Query<AttentionRow> {
        Query::new(ListAttention {})
    }

    fn id(row: &AttentionRow) -> RowId {
        match row {
            AttentionRow::Callback { row, .. } => RowId::Callback(row.id),
            AttentionRow::List(list) => RowId::List(list.name.clone()),
        }
    }

    fn cells(row: &AttentionRow, clock: &DisplayClock) -> Vec<Text> {
        let titles = Self::COLUMNS.iter().map(|column| column.title);
        match row {
            AttentionRow::Callback { need, row } => {
                let restyled = |(title, cell): (&str, Text)| match (need, title) {
                    (Need::Overdue, "STATE") => Tone::Attention.text(OVERDUE),
                    (Need::Ended, "STATE") if row.state == State::Done => cell,
                    (Need::Ended, _) => Tone::Quiet.text(cell.text),
                    _ => cell,
                };
                titles.zip(Callbacks::cells(row, clock)).map(restyled).collect()
            }
            AttentionRow::List(list) => {
                let cell = |title| match title {
                    "STATE" => Tone::Attention.text(AWAITED),
                    "HOST" => plain(format!("list {}", list.name)),
                    "NOTE" => plain(list_note(list)),
                    _ => plain(""),
                };
                titles.map(cell).collect()
            }
        }
    }

    /// The usual order is the one in which the engine sends the rows.
    fn sort_key(row: &AttentionRow, column: Option<&str>) -> SortKey {
        let AttentionRow::Callback { row: callback, need } = row else {
            return SortKey::count(row.need() as u8);
        };
        match column {
            None => SortKey::count(*need as u8),
            Some("ID") => SortKey::number(callback.id.0),
            Some("STATE") => SortKey::number(callback.state as i64),
            Some("HOST") => SortKey::text(&callback.best_name()),
            Some("ADDRESS") => SortKey::address(callback.ip),
            Some("TYPE") => SortKey::optional_text(callback.server_type.as_deref()),
            Some("MAC") => SortKey::optional_text(callback.mac.as_ref().map(|mac| mac.hex()).as_deref()),
            Some("FROM") => SortKey::number(callback.source as i64),
            Some("TOKEN") => SortKey::optional_text(callback.token.as_deref()),
            Some("AGE") => SortKey::newest_first(callback.first_seen),
            Some(_) => SortKey::text(&callback.note()),
        }
    }

    fn facts(row: &AttentionRow, clock: &DisplayClock) -> Vec<Fact> {
        match row {
            AttentionRow::Callback { row, .. } => Callbacks::facts(row, clock),
            AttentionRow::List(list) => Expected::facts(list, clock),
        }
    }

    fn copy_text(row: &AttentionRow) -> String {
        match row {
            AttentionRow::Callback { row, .. } => Callbacks::copy_text(row),
            AttentionRow::List(list) => Expected::copy_text(list),
        }
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        if app
            .list_of::<Callbacks>()
            .is_none_or(|list| list.table.counts().all == 0)
        {
            return Callbacks.empty_text(app);
        }
        advice(
            "No machine waits, and none has ended in the last 12 hours.",
            "View 1 has the earlier ones.",
        )
    }

    fn summary(rows: &[AttentionRow], app: &App) -> Vec<Text> {
        let Some(status) = &app.status else { return Vec::new() };
        let listed = |need| rows.iter().filter(|row| row.need() == need).count() as u64;
        let awaited = rows.iter().map(|row| match row {
            AttentionRow::List(list) => list.rows.saturating_sub(list.arrived),
            AttentionRow::Callback { .. } => 0,
        });

        let counts = [
            (status.counts.pending, "to decide", Tone::Attention),
            (
                status.counts.failed.max(listed(Need::Acknowledgement)),
                "failed unseen",
                Tone::Bad,
            ),
            (listed(Need::Overdue), OVERDUE, Tone::Attention),
            (awaited.sum(), AWAITED, Tone::Attention),
        ];
        let needs = counts.into_iter().filter(|(count, ..)| *count > 0);
        let mut parts = Vec::from_iter(needs.map(|(count, words, tone)| tone.text(format!("{count} {words}"))));
        parts.extend(what_is_down(status));

        if parts.is_empty() {
            parts.push(Tone::Good.text("nothing needs you"));
            parts.push(Tone::Quiet.text(format!("{} shows the shift's report", app.key_for(Command::Report))));
        }
        parts
    }

    fn where_the_rest_is(rows: &[AttentionRow]) -> Option<&'static str> {
        let mut groups = rows.chunk_by(|a, b| a.need() == b.need());
        groups
            .any(|same| same.len() >= MAX_ATTENTION_ROWS)
            .then_some("view 1 has them all")
    }

    fn focus(row: &AttentionRow) -> Focus<'_> {
        match row {
            AttentionRow::Callback { row, .. } => Focus::on_callback(row),
            AttentionRow::List(_) => Focus::default(),
        }
    }

    fn open(app: &mut App) -> CommandResult {
        let Some(AttentionRow::List(list)) = app.list_of::<Now>().and_then(|list| list.table.current()) else {
            return app.open_timeline();
        };
        app.open_view(ExpectedRows {
            list: list.name.clone(),
        });
        Ok(())
    }
}

/// The banners give each fault in full.
fn what_is_down(status: &Status) -> Option<Text> {
    if status
        .controller
        .as_ref()
        .is_some_and(|controller| controller.problem.is_some())
    {
        return Some(Tone::Bad.text("controller down"));
    }
    if !status.alerts.is_empty() {
        return Some(Tone::Bad.text(counted(status.alerts.len(), "alert")));
    }
    (!status.pauses.is_empty()).then(|| Tone::Attention.text(counted(status.pauses.len(), "pause")))
}
