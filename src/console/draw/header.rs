//! Draws the top two rows: the site with its connection and counts, and the tabs.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{fit, total_width};
use crate::console::app::{App, Link};
use crate::console::style::{Text, Tone, badge};
use crate::console::views::{TAB_KEYS, TABS};
use crate::domain::access::Role;
use crate::protocol::{ControllerStatus, WebsocketState};

/// The controller is polled every four seconds, so this much silence means that a poll hangs.
const SILENT_AFTER_SECONDS: u64 = 15;
/// While the websocket is open, it is polled every thirty.
const SILENT_AFTER_SECONDS_WITH_WEBSOCKET: u64 = 45;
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
        if disconnection.is_refusal {
            return Tone::Bad.text("TOKEN REFUSED");
        }
        let missing = if disconnection.is_database_down {
            "DATABASE"
        } else {
            "ENGINE"
        };
        return Tone::Bad.text(format!("NO {missing} for {}", age(disconnection.since)));
    }
    let Some(status) = &app.status else {
        return Tone::Quiet.text("connecting…");
    };
    let Some(controller) = &status.controller else {
        return Tone::Good.text("live");
    };

    let mut state = controller_state(app, controller);
    // Beside a remote server's address, it would read as that server's state.
    if matches!(app.site.link, Link::Remote(_)) && state.tone != Tone::Good {
        state.text = format!("controller {}", state.text);
    }
    state
}

fn controller_state(app: &App, controller: &ControllerStatus) -> Text {
    let age = |time| app.clock.age(time).text;
    let is_down = controller.problem.is_some();
    let silent_after = match controller.websocket {
        WebsocketState::Open => SILENT_AFTER_SECONDS_WITH_WEBSOCKET,
        _ => SILENT_AFTER_SECONDS,
    };

    match controller.last_ok {
        None if is_down => Tone::Bad.text("DOWN"),
        None => Tone::Quiet.text("connecting…"),
        Some(at) if is_down => Tone::Bad.text(format!("DOWN, data {} old", age(at))),
        Some(at) if app.clock.seconds_since(at) >= silent_after => {
            Tone::Attention.text(format!("silent for {}", age(at)))
        }
        Some(at) => Tone::Good.text(match controller.websocket {
            WebsocketState::Open => "live".into(),
            WebsocketState::Off => format!("ok {} ago", age(at)),
            WebsocketState::Failed(_) => format!("ok {} ago, no websocket", age(at)),
        }),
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
    frame.render_widget(Line::from(app_tabs(app).concat()), area);
}

pub fn tab_at(app: &App, column: u16) -> Option<usize> {
    let mut end = 0;
    app_tabs(app).iter().position(|tab| {
        end += total_width(tab);
        usize::from(column) < end
    })
}

fn app_tabs(app: &App) -> Vec<Vec<Span<'static>>> {
    let tabs = Vec::from_iter(TAB_KEYS.iter().zip(TABS).map(|(key, tab)| (key.name(), tab.info.title)));
    fitted_tabs(&tabs, app.current_tab, app.size.width.into())
}

/// The spans of each tab. If they do not fit they lose their spaces, and then all but the current one are shortened.
fn fitted_tabs(tabs: &[(String, &str)], current: usize, width: usize) -> Vec<Vec<Span<'static>>> {
    let spans = |gap: &str, max_title_width: usize| {
        let of_tab = |(index, (key, title)): (usize, &(String, &str))| {
            if index == current {
                return vec![
                    " ".into(),
                    Tone::Strong.span(&format!("{key}{gap}{title}")).reversed(),
                    Tone::Plain.span(gap),
                ];
            }
            let title = fit(title, title.width().min(max_title_width));
            vec![
                Tone::Quiet.span(&format!(" {key}{gap}")),
                Tone::Plain.span(&format!("{title}{gap}")),
            ]
        };
        Vec::from_iter(tabs.iter().enumerate().map(of_tab))
    };

    let longest = tabs.iter().map(|(_, title)| title.width()).max().unwrap_or(0);
    let tighter = (1..=longest).rev().map(|max_title_width| spans("", max_title_width));
    let mut layouts = std::iter::once(spans(" ", longest)).chain(tighter);
    layouts
        .find(|layout| total_width(&layout.concat()) <= width)
        .unwrap_or_else(|| spans("", 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tabs_that_do_not_fit_are_shortened_except_for_the_current_one() {
        let tabs =
            [("1", "Callbacks"), ("2", "Jobs"), ("3", "Inventories")].map(|(key, title)| (key.to_owned(), title));

        let tabs_at = |width| Line::from(fitted_tabs(&tabs, 0, width).concat()).to_string();

        assert_eq!(tabs_at(36), " 1 Callbacks  2 Jobs  3 Inventories ");
        assert_eq!(tabs_at(30), " 1Callbacks 2Jobs 3Inventories");
        assert_eq!(tabs_at(25), " 1Callbacks 2Jobs 3Inven…");
        assert_eq!(tabs_at(15), " 1Callbacks 2 3");
    }
}
