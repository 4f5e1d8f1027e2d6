//! Sends the requests that keep the screens up to date, and routes each reply to the screen that asked.

use super::app::{App, Overlay};
use super::dialog::describe;
use super::event::{Effect, Id, Tag};
use super::fetch::FetchKind;
use super::navigation::Screen;
use super::pager::PagerRequest;
use super::style::Tone;
use super::views;
use crate::domain::Result;
use crate::protocol::Reply;

/// The bell rings only after this long with no new arrival, so that a rack that boots rings once.
const BELL_GAP_SECONDS: u64 = 3;

impl App {
    pub(super) fn send_due_requests(&mut self) {
        if self.disconnection.is_some() {
            return;
        }
        let Some(revisions) = self.status.as_ref().map(|status| status.revisions) else {
            return;
        };

        for list in &mut self.tabs {
            if list.info().refreshes_in_background && !list.fetch().is_costly() {
                self.effects.extend(list.next_request(&revisions, &self.clock));
            }
        }

        let viewport = self.viewport();
        let request = match self.stack.last_mut() {
            None => self.tabs[self.current_tab].next_request(&revisions, &self.clock),
            Some(Screen::List(list)) => list.next_request(&revisions, &self.clock),
            Some(Screen::Timeline(timeline)) => timeline.next_request(&revisions, &self.clock),
            Some(Screen::Output(pager)) => pager.next_request(viewport, self.clock.now),
            Some(Screen::Details(_)) => None,
        };
        self.effects.extend(request);
    }

    /// Stops waiting for replies that may never come. Everything is then fetched again.
    pub(super) fn forget_requests(&mut self) {
        for list in &mut self.tabs {
            list.fetch_mut().forget_request();
        }
        for screen in &mut self.stack {
            match screen {
                Screen::List(list) => list.fetch_mut().forget_request(),
                Screen::Timeline(timeline) => timeline.fetch.forget_request(),
                Screen::Output(pager) => pager.forget_requests(),
                Screen::Details(_) => {}
            }
        }

        if let Some(Overlay::Dialog(dialog)) = &mut self.overlay {
            dialog.forget_requests();
        }
        self.advance_dialog();
        self.forget_form_requests();
    }

    pub(super) fn handle_reply(&mut self, tag: Tag, reply: Result<Reply>) {
        match tag {
            Tag::List(id, kind) => self.handle_list_reply(id, kind, reply),
            Tag::Timeline(id) => self.handle_timeline_reply(id, reply),
            Tag::Pager(id, request) => self.handle_pager_reply(id, request, reply),
            Tag::LastJob(list) => self.handle_last_job_reply(list, reply),
            Tag::Preview(tag) => self.handle_preview_reply(tag, reply),
            Tag::Action { dialog, target } => self.handle_action_reply(dialog, target, reply),
            Tag::Form(tag) => self.handle_form_reply(tag, reply),
            Tag::Done => self.tell(reply.map(|reply| describe(&reply))),
            Tag::ReportToSave => views::report::save(self, reply),
            Tag::Reload => self.tell(reply.map(|_| "the config was reloaded".into())),
        }
    }

    fn handle_list_reply(&mut self, id: Id, kind: FetchKind, reply: Result<Reply>) {
        let now = self.clock.now;
        let Some(list) = self.all_lists_mut().find(|list| list.fetch().id == id) else {
            return;
        };

        let outcome = list.handle_reply(kind, reply, now);
        if let Some(command) = outcome
            .finished
            .filter(|_| self.list().is_some_and(|shown| shown.fetch().id == id))
        {
            let result = self.run_on_held_matches(command);
            self.show_hint(result);
        }
        if outcome.dropped_marks {
            self.flash(Tone::Attention.text("the list was reloaded, and marks on older rows were dropped"));
        }
    }

    fn handle_timeline_reply(&mut self, id: Id, reply: Result<Reply>) {
        let timeline = self.stack.iter_mut().find_map(|screen| match screen {
            Screen::Timeline(timeline) if timeline.fetch.id == id => Some(timeline),
            _ => None,
        });
        if let Some(timeline) = timeline {
            timeline.handle_reply(reply, self.clock.now);
        }
    }

    fn handle_pager_reply(&mut self, id: Id, request: PagerRequest, reply: Result<Reply>) {
        let viewport = self.viewport();
        let pager = self.stack.iter_mut().find_map(|screen| match screen {
            Screen::Output(pager) if pager.id == id => Some(pager),
            _ => None,
        });
        let Some(pager) = pager else { return };

        if let Some(message) = pager.handle_reply(request, reply, viewport, self.clock.now) {
            self.flash(message);
        }
    }

    pub(super) fn ring_bell(&mut self) {
        let was_quiet = self
            .last_arrival_at
            .is_none_or(|at| self.clock.seconds_since(at) >= BELL_GAP_SECONDS);
        if was_quiet {
            self.effects.push(Effect::Bell);
        }
        self.last_arrival_at = Some(self.clock.now);
    }
}
