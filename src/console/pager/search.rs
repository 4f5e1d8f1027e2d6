//! Searches a job's output. The engine does the searching, because the pager holds only a part of the output.

use super::{Pager, Viewport};
use crate::console::keys::Direction;
use crate::console::style::{Text, Tone};
use crate::domain::Result;
use crate::protocol::{LogQuery, Reply, SearchLog};

pub(super) struct Search {
    request: SearchLog,
    /// Whether the search has reached one end of the output and started again from the other.
    has_wrapped: bool,
}

/// The offset from which a search covers the whole output.
fn far_end(backwards: bool) -> u64 {
    if backwards { u64::MAX } else { 0 }
}

impl Pager {
    pub fn is_searching(&self) -> bool {
        self.running_search.is_some()
    }

    pub fn search_for_text(&mut self, text: String, viewport: Viewport) {
        self.search_text = Some(text.clone());
        self.match_offset = None;
        self.search(LogQuery::Text(text), Direction::Forward, viewport);
    }

    /// Starts from the latest match, or else from the top of the screen. While following, it covers the whole output.
    pub fn search(&mut self, query: LogQuery, direction: Direction, viewport: Viewport) {
        let backwards = direction == Direction::Backward;
        let from = match self.match_offset {
            Some(offset) if backwards => offset,
            Some(offset) => offset + 1,
            None if self.is_following => far_end(backwards),
            None => self.top_offset(viewport),
        };

        let request = SearchLog {
            job: self.job,
            query,
            from,
            backwards,
        };
        self.running_search = Some(Search {
            request,
            has_wrapped: false,
        });
    }

    pub(super) fn next_search_request(&mut self) -> Option<SearchLog> {
        if self.is_search_in_flight || !self.is_loaded {
            return None;
        }

        let request = self.running_search.as_ref()?.request.clone();
        self.is_search_in_flight = true;
        Some(request)
    }

    /// Returns a message for the operator, if there is one.
    pub(super) fn handle_search_reply(&mut self, reply: Result<Reply>) -> Option<Text> {
        self.is_search_in_flight = false;
        let mut search = self.running_search.take()?;
        let found = match reply {
            Ok(Reply::SearchLog(found)) => *found,
            Ok(_) => None,
            Err(problem) => return Some(Tone::Bad.text(problem)),
        };

        if let Some(offset) = found {
            self.match_offset = Some(offset);
            self.jump_to(offset);
            return search
                .has_wrapped
                .then(|| Tone::Quiet.text("the search wrapped around the end of the output"));
        }
        if search.has_wrapped {
            return Some(self.not_found_message(&search.request.query));
        }

        search.request.from = far_end(search.request.backwards);
        search.has_wrapped = true;
        self.running_search = Some(search);
        None
    }

    fn not_found_message(&self, query: &LogQuery) -> Text {
        let what = match query {
            LogQuery::Text(text) => format!("\"{text}\""),
            LogQuery::FailedTask => "failed task".into(),
        };
        let so_far = if self.is_live() { " so far" } else { "" };
        Tone::Attention.text(format!("no {what} in the output{so_far}"))
    }
}
