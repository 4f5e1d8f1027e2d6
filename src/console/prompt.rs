//! The line of input that takes the key bar's place: a filter with its history, a search, or one question.

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::app::{App, Overlay};
use super::commands::CommandResult;
use super::event::Effect;
use super::input::edit_field;
use super::keys::{Command, Key, Motion};
use super::views::TABS;
use crate::protocol::filter::SINCE;

/// How many older pages a filter fetches from an endless history. Moving to the end of the list fetches more.
const PAGES_PER_FILTER: u32 = 5;
const MAX_REMEMBERED_FILTERS: usize = 100;

pub struct Prompt {
    pub kind: PromptKind,
    pub input: Input,
}

pub enum PromptKind {
    /// It is applied as it is typed. `recalled` is its place in the history, while it is one from there.
    Filter {
        recalled: Option<usize>,
    },
    Question(Question),
}

/// Takes what was typed. After an error the prompt stays open.
type Answer = Box<dyn Fn(&mut App, &str) -> CommandResult>;

pub struct Question {
    pub label: String,
    pub placeholder: &'static str,
    answer: Answer,
}

/// A filter that was used in the view with this title.
pub struct UsedFilter {
    view: &'static str,
    text: String,
}

impl App {
    /// An empty answer only closes the prompt.
    pub(super) fn ask_question(
        &mut self,
        label: &str,
        placeholder: &'static str,
        answer: impl Fn(&mut App, &str) -> CommandResult + 'static,
    ) {
        let kind = PromptKind::Question(Question {
            label: label.into(),
            placeholder,
            answer: Box::new(answer),
        });
        self.overlay = Some(Overlay::Prompt(Prompt {
            kind,
            input: Input::default(),
        }));
    }

    pub(super) fn open_filter_prompt(&mut self) {
        let input = Input::new(self.table().map_or("", |table| table.filter_text()).to_owned());
        self.overlay = Some(Overlay::Prompt(Prompt {
            kind: PromptKind::Filter { recalled: None },
            input,
        }));
    }

    pub(super) fn ask_for_period(&mut self) -> CommandResult {
        if !self.table().is_some_and(|table| table.has_times()) {
            return Err("the rows of this list have no time".into());
        }

        self.ask_question(
            SINCE,
            "a duration or a time, such as 90m, 8h, 07:30 or 2026-03-02",
            |app, when| {
                let Some(old) = app.table().map(|table| table.filter_text().to_owned()) else {
                    return Ok(());
                };
                let mut terms = Vec::from_iter(
                    old.split_whitespace()
                        .filter(|term| !term.starts_with(&format!("{SINCE}:")))
                        .map(str::to_owned),
                );
                terms.push(format!("{SINCE}:{}", when.replace(' ', "T")));

                app.set_filter(&terms.join(" "));
                app.require_readable_filter().inspect_err(|_| app.set_filter(&old))
            },
        );
        Ok(())
    }

    fn require_readable_filter(&self) -> CommandResult {
        self.table()
            .and_then(|table| table.filter_problem())
            .map_or(Ok(()), |problem| Err(problem.into()))
    }

    pub(super) fn handle_prompt_key(&mut self, event: KeyEvent) -> CommandResult {
        let Some(Overlay::Prompt(mut prompt)) = self.overlay.take() else {
            return Ok(());
        };
        let text = prompt.input.value().trim().to_owned();
        let key = Key::from_event(event);

        let result = match (&mut prompt.kind, key) {
            (kind, Some(Key::Code(KeyCode::Esc) | Key::Ctrl('c'))) => {
                if matches!(kind, PromptKind::Filter { .. }) {
                    self.set_filter("");
                }
                return Ok(());
            }
            (_, Some(Key::Code(KeyCode::Enter))) if text.is_empty() => return Ok(()),
            (PromptKind::Question(question), Some(Key::Code(KeyCode::Enter))) => match (question.answer)(self, &text) {
                Ok(()) => return Ok(()),
                refused => refused,
            },
            (PromptKind::Filter { .. }, Some(Key::Code(KeyCode::Enter))) => match self.require_readable_filter() {
                Ok(()) => {
                    self.remember_filter(text);
                    return Ok(());
                }
                refused => refused,
            },
            (PromptKind::Filter { .. }, Some(Key::Ctrl('s'))) => match self.ask_to_save_filter(text) {
                Ok(()) => return Ok(()),
                refused => refused,
            },
            (PromptKind::Filter { recalled }, Some(key))
                if let Some(step) = history_step(key, text.is_empty() || recalled.is_some()) =>
            {
                let earlier = self.earlier_filters();
                *recalled = match (*recalled, step) {
                    (place, Motion::Up) => earlier
                        .len()
                        .checked_sub(1)
                        .map(|last| place.map_or(0, |place| last.min(place + 1))),
                    (place, _) => place.and_then(|place| place.checked_sub(1)),
                };
                prompt.input = Input::new(
                    recalled
                        .and_then(|place| earlier.get(place))
                        .cloned()
                        .unwrap_or_default(),
                );
                Ok(())
            }
            (PromptKind::Filter { .. }, Some(Key::Code(KeyCode::Up))) => self.run_command(Command::Move(Motion::Up)),
            (PromptKind::Filter { .. }, Some(Key::Code(KeyCode::Down))) => {
                self.run_command(Command::Move(Motion::Down))
            }
            (PromptKind::Filter { .. }, Some(Key::Code(KeyCode::PageUp))) => {
                self.run_command(Command::Move(Motion::PageUp))
            }
            (PromptKind::Filter { .. }, Some(Key::Code(KeyCode::PageDown))) => {
                self.run_command(Command::Move(Motion::PageDown))
            }
            (kind, _) => {
                if let PromptKind::Filter { recalled } = kind {
                    *recalled = None;
                }
                edit_field(&mut prompt.input, event);
                Ok(())
            }
        };

        self.overlay = Some(Overlay::Prompt(prompt));
        self.apply_filter_prompt();
        result
    }

    pub(super) fn apply_filter_prompt(&mut self) {
        if let Some(Overlay::Prompt(Prompt {
            kind: PromptKind::Filter { .. },
            input,
        })) = &self.overlay
        {
            let text = input.value().to_owned();
            self.set_filter(&text);
        }
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        let clock = self.clock.clone();
        let Some(list) = self.list_mut().filter(|list| list.table().filter_text() != text) else {
            return;
        };

        list.table_mut().set_filter(text, &clock);
        list.wait_for_all_matches(None);
        list.fetch_mut().pages_allowed = if text.is_empty() { 0 } else { PAGES_PER_FILTER };
    }

    fn remember_filter(&mut self, text: String) {
        let view = self.key_context().name;
        self.used_filters.retain(|used| used.view != view || used.text != text);
        self.used_filters.insert(0, UsedFilter { view, text });
        self.used_filters.truncate(MAX_REMEMBERED_FILTERS);
    }

    /// Those that were used in this view, the latest first, and then its saved ones.
    pub(super) fn earlier_filters(&self) -> Vec<String> {
        let view = self.key_context().name;
        let mut texts = Vec::from_iter(
            self.used_filters
                .iter()
                .filter(|used| used.view == view)
                .map(|used| used.text.clone()),
        );

        for saved in self
            .settings
            .filters
            .iter()
            .filter(|saved| TABS[saved.tab].info.title == view)
        {
            if !texts.contains(&saved.text) {
                texts.push(saved.text.clone());
            }
        }
        texts
    }

    fn ask_to_save_filter(&mut self, text: String) -> CommandResult {
        if text.is_empty() || !self.stack.is_empty() {
            return Err("type a filter in one of the numbered views, and then save it".into());
        }
        self.require_readable_filter()?;

        let view = self.key_context().name.to_lowercase();
        self.remember_filter(text.clone());
        self.awaits_pause = true;
        self.ask_question("save as", "a name, by which the palette finds it", move |app, name| {
            app.require_pause()?;
            app.effects.push(Effect::SaveFilter {
                view: view.clone(),
                name: name.into(),
                text: text.clone(),
            });
            Ok(())
        });
        Ok(())
    }
}

/// While something is typed, the arrows move the cursor among the matching rows instead.
fn history_step(key: Key, takes_arrows: bool) -> Option<Motion> {
    match key {
        Key::Ctrl('p') => Some(Motion::Up),
        Key::Ctrl('n') => Some(Motion::Down),
        Key::Code(KeyCode::Up) if takes_arrows => Some(Motion::Up),
        Key::Code(KeyCode::Down) if takes_arrows => Some(Motion::Down),
        _ => None,
    }
}
