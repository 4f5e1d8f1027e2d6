//! Draws the rule under the tabs. Its left end says what is shown, and its right end how much and how recent.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::text::rule;
use crate::console::app::App;
use crate::console::list::AnyList;
use crate::console::navigation::Screen;
use crate::console::pager::Pager;
use crate::console::style::{Text, Tone};
use crate::console::views::jobs;
use crate::domain::text::clipped;

const MAX_TITLE_LENGTH: usize = 40;

pub fn draw(app: &App, frame: &mut Frame, area: Rect) {
    let mut left = Vec::new();
    let mut right = Vec::new();
    if let Some(screen) = app.stack.last() {
        left.push(Tone::Strong.text(clipped(&title(app, screen), MAX_TITLE_LENGTH)));
    }

    if let Some(pager) = app.pager() {
        left.extend(app.focus().job.map(jobs::status_text));
        right = pager_state(app, pager);
    }
    if let Some(list) = app.list() {
        let filter = list.table().filter_text();
        if filter.is_empty() {
            left.extend(list.summary(app));
        } else {
            left.push(Tone::Busy.text(format!("/{filter}")));
        }
        left.extend(list.where_the_rest_is().map(|place| Tone::Quiet.text(place)));
        right = list_state(app, list);
    }

    frame.render_widget(rule(with_separators(&left), with_separators(&right), area.width), area);
}

fn title(app: &App, screen: &Screen) -> String {
    match screen {
        Screen::List(list) => list.heading(),
        Screen::Details(details) => details.title.clone(),
        Screen::Timeline(timeline) => match timeline.row() {
            Some(row) => format!("{} · timeline", row.host_name),
            None => format!("{} · timeline", timeline.callback),
        },
        Screen::Output(pager) => match app.focus().job {
            Some(row) => format!("{} {}", pager.job, row.job.name),
            None => pager.job.to_string(),
        },
    }
}

fn pager_state(app: &App, pager: &Pager) -> Vec<Text> {
    let mut parts = Vec::new();
    if pager.is_searching() {
        parts.push(Tone::Busy.text("searching…"));
    }
    if pager.window.loading {
        parts.push(Tone::Busy.text("loading…"));
    }
    if pager.is_live() {
        parts.push(if pager.is_following {
            Tone::Busy.text("following")
        } else {
            Tone::Attention.text("paused")
        });
    }

    parts.push(Tone::Quiet.text(format!("{}%", pager.percent(app.viewport()))));
    parts
}

fn list_state(app: &App, list: &dyn AnyList) -> Vec<Text> {
    let mut parts = Vec::new();
    let marked = list.table().counts().marked;
    if marked > 0 {
        parts.push(Tone::Attention.text(format!("{marked} marked")));
    }

    let new_rows = list.table().new_rows_above();
    if new_rows > 0 {
        parts.push(Tone::Attention.text(format!("↑ {new_rows} new above")));
    }
    if list.table().is_searching() || list.is_waiting_for_all_matches() {
        parts.push(Tone::Busy.text("searching…"));
        return parts;
    }

    // Other fetches are quick and frequent, so announcing them would only flicker.
    let fetch = list.fetch();
    let shows_read_time = list.info().shows_read_time;
    if fetch.is_paging() || (fetch.is_busy() && shows_read_time) {
        parts.push(Tone::Busy.text("loading…"));
    } else if shows_read_time && let Some(at) = fetch.loaded_at {
        parts.push(Tone::Quiet.text(format!("read {} ago", app.clock.age(at).text)));
    }

    parts.push(Tone::Quiet.text(row_count(list)));
    parts
}

/// Such as `5`, or `3 of 300+` for a filtered list that has older rows.
fn row_count(list: &dyn AnyList) -> String {
    let counts = list.table().counts();
    let plus = if list.fetch().has_older_rows() && counts.all > 0 {
        "+"
    } else {
        ""
    };

    if list.table().filter_text().is_empty() {
        return format!("{}{plus}", counts.all);
    }
    format!("{} of {}{plus}", counts.matching, counts.all)
}

fn with_separators(parts: &[Text]) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    for part in parts {
        if !spans.is_empty() {
            spans.push(Tone::Quiet.span(" · "));
        }
        spans.push(part.span());
    }
    spans
}
