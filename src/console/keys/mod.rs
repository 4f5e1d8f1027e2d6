//! Maps keys to commands.
//!
//! The same bindings drive the keys, the key bar, the help, the key reference and read-only mode. The shared ones
//! are in `table`, and a view adds its own with `View::KEYS`.

mod command;
mod keymap;
mod reference;
mod table;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub use self::command::{Command, CustomCommand, DialogCommand, Direction, Field, FormCommand, Motion, PagerCommand};
pub use self::keymap::Keymap;
pub use self::reference::{reference, where_it_works};
pub use self::table::{DETAILS, DIALOG, FORM, OUTPUT, TIMELINE};
use super::views;
use crate::domain::access::Role;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Code(KeyCode),
    Char(char),
    Ctrl(char),
}

impl Key {
    /// None for a combination that cannot be bound, such as one with Alt.
    pub fn from_event(event: KeyEvent) -> Option<Self> {
        match (event.code, event.modifiers - KeyModifiers::SHIFT) {
            (KeyCode::Char(c), KeyModifiers::NONE) => Some(Self::Char(c)),
            (KeyCode::Char(c), KeyModifiers::CONTROL) => Some(Self::Ctrl(c)),
            (code, KeyModifiers::NONE) => Some(Self::Code(code)),
            _ => None,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Char(' ') => "space".into(),
            Self::Char(c) => c.into(),
            Self::Ctrl(c) => format!("ctrl-{c}"),
            Self::Code(KeyCode::BackTab) => "shift-tab".into(),
            Self::Code(KeyCode::PageUp) => "pgup".into(),
            Self::Code(KeyCode::PageDown) => "pgdn".into(),
            Self::Code(KeyCode::F(number)) => format!("f{number}"),
            Self::Code(code) => format!("{code:?}").to_lowercase(),
        }
    }
}

/// A heading in the help and in the key reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Group {
    Act,
    Output,
    Lists,
    #[strum(to_string = "Go to")]
    GoTo,
    Dialogs,
    Forms,
    Move,
    General,
}

impl Group {
    /// The order of the help and of the key bar. A key bar that runs out of room drops the later keys.
    const ORDER: [Self; 8] = [
        Self::Act,
        Self::Output,
        Self::Lists,
        Self::GoTo,
        Self::Dialogs,
        Self::Forms,
        Self::Move,
        Self::General,
    ];
}

pub struct Binding {
    pub group: Group,
    keys: &'static [Key],
    pub command: Command,
    /// The words in the key bar. Empty for a key that only the help lists.
    pub label: &'static str,
    pub help: &'static str,
    /// The least role that may run the command.
    pub needs: Role,
    /// It changes the config, which no role may do over the network.
    pub is_local_only: bool,
    /// The palette can run it from another view, since it does not act on a row.
    pub needs_no_row: bool,
}

impl Binding {
    pub const fn new(group: Group, keys: &'static [Key], command: Command) -> Self {
        Self {
            group,
            keys,
            command,
            label: "",
            help: "",
            needs: Role::Viewer,
            is_local_only: false,
            needs_no_row: false,
        }
    }

    pub const fn label(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub const fn needs(self, needs: Role) -> Self {
        Self { needs, ..self }
    }

    pub const fn local_only(self) -> Self {
        Self {
            is_local_only: true,
            ..self
        }
    }

    pub const fn needing_no_row(self) -> Self {
        Self {
            needs_no_row: true,
            ..self
        }
    }

    /// The command that `key` runs. All digit keys share one binding, and each shows its own tab.
    pub fn command_for(&self, key: Key) -> Command {
        match self.command {
            Command::ShowTab(_) => Command::ShowTab(self.keys.iter().position(|own| *own == key).unwrap_or(0)),
            command => command,
        }
    }
}

/// Settles which of the general keys a screen gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScreenKind {
    List,
    Page,
    Dialog,
    /// It gets none of them, since letters are typed into its fields.
    Form,
}

/// The keys that work on one screen.
#[derive(Clone, Copy)]
pub struct KeyContext {
    pub name: &'static str,
    pub kind: ScreenKind,
    /// The commands from `table::OPTIONAL` that work here.
    pub commands: &'static [Command],
    pub own_keys: &'static [Binding],
}

impl KeyContext {
    /// Every screen's keys: the views in the order of their registry, then the pages, then the dialog and the form.
    pub fn all() -> impl Iterator<Item = Self> {
        let views = views::all().map(|view| view.key_context);
        views.chain([TIMELINE, DETAILS, OUTPUT, DIALOG, FORM])
    }

    /// The bindings in the order of the help. Within a group, those that are particular to this screen come first.
    pub fn bindings(self) -> Vec<&'static Binding> {
        let optional = table::OPTIONAL.iter();
        let mut bindings: Vec<_> = optional
            .filter(|binding| self.commands.contains(&binding.command))
            .collect();
        bindings.extend(self.own_keys);
        if self.kind == ScreenKind::List {
            bindings.extend(table::IN_LISTS);
        }
        if matches!(self.kind, ScreenKind::List | ScreenKind::Page) {
            bindings.extend(table::OUTSIDE_DIALOGS);
        }
        if self.kind != ScreenKind::Form {
            bindings.extend(table::MOTIONS);
        }

        bindings.sort_by_key(|binding| Group::ORDER.iter().position(|group| *group == binding.group));
        bindings
    }

    /// By the default keys, which dialogs and forms keep. Other screens use a `Keymap`.
    pub fn lookup(self, key: Key) -> Option<&'static Binding> {
        self.bindings().into_iter().find(|binding| binding.keys.contains(&key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_means_two_things_on_one_screen() {
        assert_eq!(Keymap::default().clashes(KeyContext::all()), [""; 0]);
    }

    #[test]
    fn every_binding_has_a_help_text() {
        for binding in KeyContext::all().flat_map(KeyContext::bindings) {
            assert!(
                !binding.help.is_empty(),
                "`{}` has no help text",
                Keymap::default().key_names(binding)
            );
        }
    }

    #[test]
    fn a_screen_asks_only_for_commands_that_are_optional() {
        for context in KeyContext::all() {
            for command in context.commands {
                let is_optional = table::OPTIONAL.iter().any(|binding| binding.command == *command);
                assert!(is_optional, "{} lists a command that is not in OPTIONAL", context.name);
            }
        }
    }

    #[test]
    fn the_released_views_keep_their_digits() {
        let title = |digit| match TIMELINE
            .lookup(Key::Char(digit))
            .map(|binding| binding.command_for(Key::Char(digit)))
        {
            Some(Command::ShowTab(index)) => views::TABS[index].info.title,
            _ => "",
        };

        assert_eq!(
            ['1', '2', '3', '4', '5', '6'].map(title),
            ["Callbacks", "Jobs", "Inventories", "Types", "Cleanup", "Audit"]
        );
    }
}
