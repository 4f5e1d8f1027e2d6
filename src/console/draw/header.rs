//! Draws the top two rows: the site with its connection and counts, and the tabs.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{fit, total_width};
use crate::console::app::App;
use crate::console::style::{Text, Tone, badge};
use crate::console::views::TABS;
use crate::domain::access::Role;

/// The controller is polled every four seconds, so this much silence means that a poll hangs.
const SILENT_AFTER_SECONDS: u64 = 15;
/// Counts are dropped until this much of the site's name fits.
const MIN_SITE_WIDTH: usize = 10;

pub fn draw_header(app: &App, frame: &mut Frame, area: Rect) {
    let mut left = name_and_badges(app);
    let connection = [Tone::Quiet.span(" · "), connection_state(app).span()];
    let mut counts = count_spans(app);

    let site = app.site_name();
    let fixed_width = total_width(&left) + total_width(&connection) + 2;
    let room_for_site = |counts: &[Span]| usize::from(area.width).saturating_sub(fixed_width + total_width(counts));
    while counts.len() > 1 && room_for_site(&counts) < site.len().min(MIN_SITE_WIDTH) {
        counts.pop();
    }

    let site = fit(&site, room_for_site(&counts));
    left.push(Tone::Plain.span(&format!(" {}", site.trim_end())));
    left.extend(connection);
    frame.render_widget(Line::from(left), area);
    frame.render_widget(Line::from(counts).right_aligned(), area);
}

fn name_and_badges(app: &App) -> Vec<Span<'static>> {
    let mut spans = vec![Tone::Strong.span(" hostgate ")];
    if app.site.is_demo {
        spans.push(badge("DEMO", Tone::Attention));
    }
    if let Some(status) = &app.status
        && status.actor.require(Role::Operator).is_err()
    {
        spans.push(badge("READ-ONLY", Tone::Busy));
    }
    spans
}

/// Says how old the data is, so that a dead connection does not look like a quiet day.
fn connection_state(app: &App) -> Text {
    let age = |time| app.clock.age(time).text;

    if let Some(disconnection) = &app.disconnection {
        return Tone::Bad.text(format!("NO ENGINE for {}", age(disconnection.since)));
    }
    let Some(status) = &app.status else {
        return Tone::Quiet.text("connecting…");
    };
    let Some(controller) = &status.controller else {
        return Tone::Good.text("live");
    };

    let is_down = controller.problem.is_some();
    match controller.last_ok {
        None if is_down => Tone::Bad.text("DOWN"),
        None => Tone::Quiet.text("connecting…"),
        Some(at) if is_down => Tone::Bad.text(format!("DOWN, data {} old", age(at))),
        Some(at) if app.clock.seconds_since(at) >= SILENT_AFTER_SECONDS => {
            Tone::Attention.text(format!("silent for {}", age(at)))
        }
        Some(at) => Tone::Good.text(format!("ok {} ago", age(at))),
    }
}

/// The counts that are not zero, the most important first.
fn count_spans(app: &App) -> Vec<Span<'static>> {
    let counts = app.status.as_ref().map(|status| status.counts).unwrap_or_default();
    let span = |count, state: &str, tone: Tone| (count > 0).then(|| tone.span(&format!(" {count} {state} ")));

    let spans = [
        span(counts.pending, "pending", Tone::Attention),
        span(counts.running, "running", Tone::Busy),
        span(counts.failed, "failed", Tone::Bad),
        span(counts.queued, "queued", Tone::Busy),
        span(counts.refused, "refused", Tone::Quiet),
    ];
    spans.into_iter().flatten().collect()
}

pub fn draw_tabs(app: &App, frame: &mut Frame, area: Rect) {
    let width = usize::from(area.width);
    let titles: Vec<&str> = TABS.iter().map(|tab| tab.info.title).collect();
    frame.render_widget(fitted_tab_line(&titles, app.current_tab, width), area);
}

/// If the tabs do not fit, the titles of all but the current one are shortened, the longest first.
fn fitted_tab_line(titles: &[&str], current: usize, width: usize) -> Line<'static> {
    let mut max_title_width = titles.iter().map(|title| title.width()).max().unwrap_or(0);
    loop {
        let line = tab_line(titles, current, max_title_width);
        if line.width() <= width || max_title_width == 0 {
            return line;
        }
        max_title_width -= 1;
    }
}

fn tab_line(titles: &[&str], current: usize, max_title_width: usize) -> Line<'static> {
    let mut line = Line::default();
    for (index, title) in titles.iter().enumerate() {
        let digit = index + 1;
        if index == current {
            line.push_span(badge(&format!("{digit} {title}"), Tone::Strong));
            continue;
        }

        line.push_span(Tone::Quiet.span(&format!(" {digit} ")));
        if max_title_width > 0 {
            let title = fit(title, title.width().min(max_title_width));
            line.push_span(Tone::Plain.span(&format!("{title} ")));
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tabs_that_do_not_fit_are_shortened_except_for_the_current_one() {
        let titles = ["Callbacks", "Jobs", "Inventories"];

        let tabs_at = |width| fitted_tab_line(&titles, 0, width).to_string();

        assert_eq!(tabs_at(36), " 1 Callbacks  2 Jobs  3 Inventories ");
        assert_eq!(tabs_at(31), " 1 Callbacks  2 Jobs  3 Inven… ");
        assert_eq!(tabs_at(19), " 1 Callbacks  2  3 ");
    }
}
