//! Snapshot tests of the views and dialogs, drawn from recorded replies and a fixed clock.
//!
//! Every tab in the registry is covered without being named here. To accept new screens, run
//! `INSTA_UPDATE=always cargo test --bin hostgate console::screens`.

use crossterm::event::{KeyCode, KeyEvent};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::layout::Size;
use serde_json::{Value, json};

use super::event::{Effect, Event};
use super::views::{TAB_KEYS, TABS};
use super::{App, Link, Site};
use crate::protocol::{Reply, Request};

/// The engine's reply to each kind of request. A key of the form `KIND ID` is for a request about that callback.
const REPLIES: &str = include_str!("../../tests/fixtures/console.json");
const SMALL: Size = Size::new(80, 24);
const WIDE: Size = Size::new(160, 36);

fn now() -> Timestamp {
    "2026-03-02T09:30:00Z".parse().unwrap()
}

fn recorded_replies() -> Value {
    let mut replies: Value = serde_json::from_str(REPLIES).unwrap();

    // Two replies repeat the rows of others.
    let callbacks = replies["search_callbacks"]["rows"].clone();
    let needing = |need, index: usize| json!({"callback": {"need": need, "row": callbacks[index]}});
    replies["list_attention"] = json!([
        needing("decision", 0),
        needing("decision", 1),
        needing("acknowledgement", 3),
        {"list": replies["list_expected_lists"][0]},
        needing("in_progress", 2),
        needing("ended", 4),
    ]);
    replies["find_machines"] =
        json!({"rows": [{"host": replies["list_hosts"][0]}, {"callback": callbacks[3]}], "problems": []});
    replies
}

/// The recorded replies, with no rows in any list.
fn empty_replies() -> Value {
    let mut replies = recorded_replies();
    for reply in replies.as_object_mut().unwrap().values_mut() {
        if reply.is_array() {
            *reply = json!([]);
        } else if let Some(rows) = reply.get_mut("rows") {
            *rows = json!([]);
        }
        if reply.get("total").is_some() {
            (reply["total"], reply["matching"]) = (json!(0), json!(0));
        }
    }
    replies
}

/// A console whose requests are answered at once from `replies`.
struct TestConsole {
    app: App,
    replies: Value,
}

impl TestConsole {
    fn new(size: Size, replies: Value) -> Self {
        let site = Site {
            profile: "prod".into(),
            profiles: vec!["lab".into(), "prod".into()],
            is_demo: false,
            link: Link::Own,
        };
        let status = serde_json::from_value(replies["get_status"].clone()).unwrap();

        let app = App::new(site, now(), TimeZone::UTC);
        let mut console = Self { app, replies };
        console.send(Event::Resize(size.width, size.height));
        console.send(Event::Status(Ok(status)));
        console
    }

    fn send(&mut self, event: Event) {
        for effect in self.app.update(event, now()) {
            if let Effect::Ask(tag, request) = effect {
                self.send(Event::Reply(tag, Ok(self.reply_to(&request))));
            }
        }
    }

    fn reply_to(&self, request: &Request) -> Reply {
        let request = serde_json::to_value(request).unwrap();
        let (kind, fields) = request.as_object().unwrap().iter().next().unwrap();

        let for_subject = fields["subject"]
            .as_str()
            .and_then(|id| self.replies.get(format!("{kind} {id}")));
        let Some(reply) = for_subject.or(self.replies.get(kind)) else {
            panic!("add a sample reply under \"{kind}\" to tests/fixtures/console.json");
        };
        serde_json::from_value(json!({kind: reply})).unwrap_or_else(|error| panic!("{kind}: {error}"))
    }

    /// Presses each key in turn. A line break stands for Enter.
    fn press(mut self, keys: &str) -> Self {
        for key in keys.chars() {
            let code = if key == '\n' {
                KeyCode::Enter
            } else {
                KeyCode::Char(key)
            };
            self.send(Event::Key(KeyEvent::from(code)));
            self.send(Event::InputPaused);
        }
        self
    }

    fn screen(&self) -> String {
        let size = self.app.size;
        let mut terminal = Terminal::new(TestBackend::new(size.width, size.height)).unwrap();
        terminal.draw(|frame| self.app.draw(frame, true)).unwrap();

        let mut screen = String::new();
        for row in terminal.backend().buffer().content.chunks(size.width.into()) {
            let text: String = row.iter().map(|cell| cell.symbol()).collect();
            screen += text.trim_end();
            screen += "\n";
        }
        screen
    }
}

fn assert_screen_after(name: &str, keys: &str) {
    let screens = [SMALL, WIDE].map(|size| TestConsole::new(size, recorded_replies()).press(keys).screen());
    insta::assert_snapshot!(name, screens.join("\n"), keys);
}

fn key_of_tab(index: usize) -> String {
    TAB_KEYS[index].name()
}

#[test]
fn every_tab_at_both_sizes() {
    for (index, tab) in TABS.iter().enumerate() {
        assert_screen_after(&tab.info.title.to_lowercase(), &key_of_tab(index));
    }
}

#[test]
fn every_tab_with_no_rows() {
    for (index, tab) in TABS.iter().enumerate() {
        let key = key_of_tab(index);
        let screen = TestConsole::new(SMALL, empty_replies()).press(&key).screen();
        insta::assert_snapshot!(format!("{}_empty", tab.info.title.to_lowercase()), screen, &key);
    }
}

#[test]
fn other_screens_at_both_sizes() {
    for (name, keys) in [
        ("callback_with_a_warning", "j"),
        ("now_filtered_and_sorted", "/type:rhel\nss*"),
        ("approve", "ja"),
        ("approve_marked", "*a"),
        ("deny", "jd"),
        ("relaunch", "jjr"),
        ("cancel", "2c"),
        ("timeline", "jj\n"),
        ("refused", "x"),
        ("replicas", "V"),
        ("second_job", "2j"),
        ("output", "2j\n"),
        ("hosts", "3\n"),
        ("second_type", "4j"),
        ("type_with_no_inventory", "4/salt\n\n"),
        ("purge", "5p"),
        ("launch_form", "7L"),
        ("expected_rows", "8\n"),
        ("import_form", "8a"),
        ("rules", "u"),
        ("rule_test", "ut"),
        ("results", "2b"),
        ("job_details", "2i"),
        ("nothing_matches", "/zzz\n"),
        ("profiles", "P"),
        ("palette", ":"),
        ("palette_narrowed", ":sto"),
        ("report", "H"),
        ("found", "F52-54-00-aa-00-02\n"),
        ("stop", "X"),
        ("keep_form", "5K"),
        ("quit", "q"),
        ("help", "?"),
    ] {
        assert_screen_after(name, keys);
    }
}
