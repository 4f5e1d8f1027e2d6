//! Says why a list shows no rows, and what to do next.

use ratatui::text::Line;

use super::text::wrapped;
use crate::console::app::App;
use crate::console::keys::{Command, Motion};
use crate::console::list::AnyList;
use crate::console::style::{Text, Tone, advice};

pub fn lines(app: &App, list: &dyn AnyList) -> Vec<Line<'static>> {
    let mut lines = vec![Line::default()];
    for text in explanation(app, list) {
        lines.extend(wrapped("   ".into(), &text, app.size.width.into()));
    }
    lines
}

fn explanation(app: &App, list: &dyn AnyList) -> Vec<Text> {
    let fetch = list.fetch();
    let has_rows = list.table().counts().all > 0;

    if !has_rows && !fetch.problems.is_empty() {
        return advice(
            "This list could not be loaded.",
            "The console keeps trying. Press ctrl-r to try now.",
        );
    }
    if fetch.loaded_at.is_none() {
        return vec![Tone::Quiet.text("loading…")];
    }
    if !has_rows {
        return list.empty_text(app);
    }

    // There are rows, so the filter hides them all.
    if list.table().is_searching() {
        return vec![Tone::Quiet.text("searching…")];
    }
    if fetch.is_paging() {
        return vec![Tone::Quiet.text("looking further back…")];
    }
    if fetch.has_older_rows() {
        return advice(
            "Nothing matches so far.",
            &format!(
                "Press {} to look further back, or esc to clear the filter.",
                app.key_for(Command::Move(Motion::Bottom))
            ),
        );
    }
    advice("Nothing matches the filter.", "Press esc to clear it.")
}
