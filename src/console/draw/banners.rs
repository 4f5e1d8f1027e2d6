//! Builds the banners above the body, which say what is wrong right now and how to fix it.

use ratatui::text::Line;

use super::text::wrapped;
use crate::console::app::{App, Link};
use crate::console::keys::Command;
use crate::console::navigation::Screen;
use crate::console::style::{Text, Tone};
use crate::protocol::Status;

const MAX_LINES: usize = 4;

pub fn lines(app: &App) -> Vec<Line<'static>> {
    messages(app)
        .iter()
        .flat_map(|text| wrapped(text.tone.span(" ! "), text, app.size.width.into()))
        .take(MAX_LINES)
        .collect()
}

fn messages(app: &App) -> Vec<Text> {
    if let Some(disconnection) = &app.disconnection {
        if disconnection.is_refusal {
            let advice = "then run `hostgate login` with it, and open the console again";
            return vec![Tone::Bad.text(format!("{}, {advice}", disconnection.reason))];
        }
        if disconnection.is_database_down {
            return vec![Tone::Bad.text(&disconnection.reason)];
        }
        return vec![Tone::Bad.text(disconnection_message(app, &disconnection.reason))];
    }
    let Some(status) = &app.status else { return Vec::new() };

    let engine_problems = engine_problems(status);
    let other_problems = screen_problems(app)
        .iter()
        .filter(|problem| !engine_problems.contains(problem));
    let problems = engine_problems.iter().copied().chain(other_problems);
    let mut messages: Vec<Text> = problems.map(|problem| Tone::Bad.text(problem)).collect();

    messages.extend(app.settings_problem.iter().map(|problem| Tone::Attention.text(problem)));

    for pause in &status.pauses {
        let tone = if pause.automatic { Tone::Bad } else { Tone::Attention };
        messages.push(tone.text(pause));
    }
    messages
}

fn disconnection_message(app: &App, reason: &str) -> String {
    match app.site.link {
        Link::Own => reason.to_owned(),
        Link::Service if app.may_take_over() => {
            format!(
                "waiting for the service; {} runs the engine here instead ({reason})",
                app.key_for(Command::TakeOver)
            )
        }
        Link::Service => format!("waiting for the service ({reason})"),
        Link::Attached | Link::Remote(_) => format!("{reason}; trying again"),
    }
}

/// The controller's outage, if there is one, and then the alerts.
fn engine_problems(status: &Status) -> Vec<&String> {
    let outage = status
        .controller
        .as_ref()
        .and_then(|controller| controller.problem.as_ref());

    // A long outage also becomes an alert, which would show it twice.
    let repeats_outage = |alert: &String| outage.is_some_and(|outage| alert.ends_with(outage));
    let alerts = status.alerts.iter().filter(|alert| !repeats_outage(alert));
    outage.into_iter().chain(alerts).collect()
}

/// What went wrong in fetching the screen that is shown.
fn screen_problems(app: &App) -> &[String] {
    match app.stack.last() {
        Some(Screen::Output(pager)) => pager.problem.as_slice(),
        Some(Screen::Timeline(timeline)) => &timeline.fetch.problems,
        _ => app.list().map_or(&[], |list| &list.fetch().problems),
    }
}
