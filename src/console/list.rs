//! An open view: its table of rows, and the requests that fill it.

use std::any::Any;

use jiff::Timestamp;

use super::app::App;
use super::event::{Effect, Id, Tag};
use super::fetch::{FetchKind, FetchOptions, FetchState, ReadReply, Refresh};
use super::keys::Motion;
use super::style::Text;
use super::table::{AnyTable, Sort, Table};
use super::time::DisplayClock;
use super::view::{View, ViewInfo};
use crate::domain::Result;
use crate::protocol::{MAX_MATCHES, Reply, Revisions, Search};

/// Older rows are fetched once the cursor is this many rows from the end.
const PREFETCH_ROWS: usize = 10;

pub struct List<V: View> {
    pub view: V,
    pub table: Table<V>,
    pub fetch: FetchState,
    /// Comes from the latest query, because a view can have several kinds of request.
    read_reply: ReadReply<V::Row>,
    /// The latest search that was sent.
    search: Search,
    /// What to do once the engine has sent every matching row.
    waiting: Option<OnAllMatches>,
}

/// A command that needs every row that matches the filter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnAllMatches {
    Mark,
    Export,
}

impl<V: View> List<V> {
    pub fn boxed(id: Id, view: V) -> Box<dyn AnyList> {
        Box::new(Self {
            view,
            table: Table::default(),
            fetch: FetchState::new(id),
            read_reply: |_| None,
            search: Search::default(),
            waiting: None,
        })
    }

    fn wants_older_rows(&self) -> bool {
        // A filter or another order gives a wrong picture unless it covers all rows.
        let wants_all = !self.table.filter_text().is_empty() || self.table.sort() != Sort::default();
        let counts = self.table.counts();
        wants_all || counts.cursor + PREFETCH_ROWS >= counts.shown
    }
}

/// What the operator should be told about a reply.
#[derive(Default)]
pub struct ReplyOutcome {
    /// A command that waited for these rows.
    pub finished: Option<OnAllMatches>,
    pub dropped_marks: bool,
}

/// A `List` of any view.
pub trait AnyList: Any {
    fn info(&self) -> ViewInfo;
    fn heading(&self) -> String;
    fn summary(&self, app: &App) -> Vec<Text>;
    fn where_the_rest_is(&self) -> Option<&'static str>;
    fn empty_text(&self, app: &App) -> Vec<Text>;
    fn table(&self) -> &dyn AnyTable;
    fn table_mut(&mut self) -> &mut dyn AnyTable;
    fn fetch(&self) -> &FetchState;
    fn fetch_mut(&mut self) -> &mut FetchState;

    /// The request to send now, if one is due.
    fn next_request(&mut self, revisions: &Revisions, clock: &DisplayClock) -> Option<Effect>;
    fn handle_reply(&mut self, kind: FetchKind, reply: Result<Reply>, now: Timestamp) -> ReplyOutcome;
    /// Fetches every matching row, and then has `handle_reply` hand the command back.
    fn wait_for_all_matches(&mut self, command: Option<OnAllMatches>);
    fn is_waiting_for_all_matches(&self) -> bool;
    /// Called when the operator switches to this list's tab.
    fn handle_return(&mut self);
    /// Called with the reply to every confirmed action.
    fn handle_action_reply(&mut self, reply: &Reply);
}

impl dyn AnyList {
    pub fn downcast<V: View>(&self) -> Option<&List<V>> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn downcast_mut<V: View>(&mut self) -> Option<&mut List<V>> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl<V: View> AnyList for List<V> {
    fn info(&self) -> ViewInfo {
        ViewInfo::of::<V>()
    }

    fn heading(&self) -> String {
        self.view.heading()
    }

    fn summary(&self, app: &App) -> Vec<Text> {
        V::summary(self.table.all(), app)
    }

    fn where_the_rest_is(&self) -> Option<&'static str> {
        V::where_the_rest_is(self.table.all())
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        self.view.empty_text(app)
    }

    fn table(&self) -> &dyn AnyTable {
        &self.table
    }

    fn table_mut(&mut self) -> &mut dyn AnyTable {
        &mut self.table
    }

    fn fetch(&self) -> &FetchState {
        &self.fetch
    }

    fn fetch_mut(&mut self) -> &mut FetchState {
        &mut self.fetch
    }

    fn next_request(&mut self, revisions: &Revisions, clock: &DisplayClock) -> Option<Effect> {
        let options = match V::refresh(revisions) {
            Refresh::Whole(refresh) => self.fetch.start_whole(refresh, revisions.epoch, false, clock)?,
            Refresh::Paged(refresh) => match self.fetch.start_page(refresh, clock) {
                None if self.wants_older_rows() => self.fetch.start_older_page(clock)?,
                options => options?,
            },
            Refresh::Searched(refresh) => {
                let is_urgent = self.waiting.is_some() || self.table.needs_other_rows();
                let options = self.fetch.start_whole(refresh, revisions.epoch, is_urgent, clock)?;
                self.fetch.is_searched = true;
                self.search = self.table.wanted_search(self.waiting.is_some());
                FetchOptions {
                    search: self.search.clone(),
                    ..options
                }
            }
        };

        let tag = Tag::List(self.fetch.id, options.kind);
        let query = self.view.query(options);
        self.read_reply = query.read_reply;
        Some(Effect::Ask(tag, query.request))
    }

    fn handle_reply(&mut self, kind: FetchKind, reply: Result<Reply>, now: Timestamp) -> ReplyOutcome {
        if reply.is_err() && kind == FetchKind::Whole {
            self.fetch.start_over();
            self.waiting = None;
        }
        let Some(batch) = self.fetch.finish(kind, reply, now).and_then(self.read_reply) else {
            return ReplyOutcome::default();
        };

        self.fetch.problems = batch.problems.into_iter().map(|problem| problem.message).collect();
        if let Some(position) = batch.position {
            self.fetch.record_page(kind, position);
        }

        let marks_before = self.table.counts().marked;
        match (batch.extent, kind) {
            (Some(extent), _) => self
                .table
                .replace_window(batch.rows, batch.others, self.search.clone(), extent),
            (None, FetchKind::Whole) => self.table.replace(batch.rows),
            (None, _) => self.table.merge(batch.rows),
        }

        // A row that is missing from an unpaged reply no longer exists, so the loss of its mark is no surprise.
        let is_paged = batch.position.is_some();
        ReplyOutcome {
            finished: self.waiting.take_if(|_| self.search.limit == MAX_MATCHES),
            dropped_marks: is_paged && self.table.counts().marked < marks_before,
        }
    }

    fn wait_for_all_matches(&mut self, command: Option<OnAllMatches>) {
        self.waiting = command;
    }

    fn is_waiting_for_all_matches(&self) -> bool {
        self.waiting.is_some()
    }

    fn handle_return(&mut self) {
        if V::OPENS_AT_TOP {
            self.table.move_cursor(Motion::Top, 0);
        }
        if V::refetches_on_return(self.table.all()) {
            self.fetch.force();
        }
    }

    fn handle_action_reply(&mut self, reply: &Reply) {
        if V::refetches_after(reply) {
            self.fetch.force();
        }
    }
}
