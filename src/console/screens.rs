//! Snapshots of the views and dialogs, at 80x24 and wide, from plain values and a fixed clock.

use crossterm::event::{KeyCode, KeyEvent};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::{Value, json};

use super::event::{Effect, Event};
use super::{App, Link, Site};
use crate::protocol::Request;

/// The engine's reply to each kind of request, or under `KIND ID` to one about that callback.
const REPLIES: &str = include_str!("../../tests/fixtures/console.json");

fn now() -> Timestamp {
    "2026-03-02T09:30:00Z".parse().unwrap()
}

fn replies() -> Value {
    serde_json::from_str(REPLIES).unwrap()
}

/// Feeds an event in, and answers whatever the console then asks.
fn feed(app: &mut App, event: Event) {
    for effect in app.update(event, now()) {
        let Effect::Ask(tag, request) = effect else { continue };
        let (request, replies) = (serde_json::to_value::<Request>(request).unwrap(), replies());
        let (kind, fields) = request.as_object().unwrap().iter().next().unwrap();
        let particular = fields["subject"]
            .as_str()
            .and_then(|id| replies.get(format!("{kind} {id}")));
        let reply = json!({kind: particular.unwrap_or(&replies[kind])});
        let reply = serde_json::from_value(reply).unwrap_or_else(|error| panic!("{kind}: {error}"));
        feed(app, Event::Reply(tag, Ok(reply)));
    }
}

fn screen_after(keys: &str, (width, height): (u16, u16)) -> String {
    let mut app = App::new(
        Site {
            profile: "prod".into(),
            profiles: vec!["lab".into(), "prod".into()],
            is_demo: false,
            link: Link::Own,
        },
        now(),
        TimeZone::UTC,
    );
    feed(&mut app, Event::Resize(width, height));
    feed(
        &mut app,
        Event::Status(Ok(serde_json::from_value(replies()["get_status"].take()).unwrap())),
    );
    for key in keys.chars() {
        feed(
            &mut app,
            Event::Key(KeyEvent::from(if key == '\n' {
                KeyCode::Enter
            } else {
                KeyCode::Char(key)
            })),
        );
    }
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| app.draw(frame, true)).unwrap();
    let rows = terminal.backend().buffer().content.chunks(width.into());
    rows.map(|row| {
        row.iter()
            .map(|cell| cell.symbol())
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    })
    .collect()
}

#[test]
fn every_screen_at_both_sizes() {
    for (name, keys) in [
        ("callbacks", "j"),
        ("callbacks_filtered_and_sorted", "/type:rhel\nss*"),
        ("approve", "ja"),
        ("deny", "jd"),
        ("relaunch", "jjjr"),
        ("cancel", "2c"),
        ("timeline", "jjj\n"),
        ("refused", "x"),
        ("jobs", "2j"),
        ("output", "2j\n"),
        ("inventories", "3"),
        ("hosts", "3\n"),
        ("types", "4j"),
        ("type_with_no_inventory", "4/salt\n\n"),
        ("cleanup", "5"),
        ("purge", "5p"),
        ("audit", "6"),
        ("nothing_matches", "/zzz\n"),
        ("profiles", "P"),
        ("help", "?"),
    ] {
        insta::assert_snapshot!(
            name,
            format!("{}\n{}", screen_after(keys, (80, 24)), screen_after(keys, (160, 36))),
            keys
        );
    }
}
