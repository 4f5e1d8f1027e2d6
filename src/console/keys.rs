//! The one key table. It drives the keys, the key bar, the help, the key reference and read-only mode.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::domain::access::Role;
use crate::domain::text::joined;

/// What is in front of the operator: the lists, then the other screens, then a dialog.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray)]
pub enum Place {
    Callbacks,
    Jobs,
    Inventories,
    Hosts,
    Types,
    Cleanup,
    Audit,
    Refusals,
    Timeline,
    Facts,
    Output,
    Dialog,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// Where this takes `from`, among positions `0..=last`.
    pub fn apply(self, from: usize, page: usize, last: usize) -> usize {
        let to = match self {
            Self::Up => from.saturating_sub(1),
            Self::Down => from + 1,
            Self::PageUp => from.saturating_sub(page),
            Self::PageDown => from + page,
            Self::Top => 0,
            Self::Bottom => last,
        };
        to.min(last)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Approve,
    Deny,
    Relaunch,
    Cancel,
    Purge,
    PauseType,
    PauseAll,
    EditConfig,
    TakeOver,
    Open,
    Output,
    Timeline,
    Host,
    Refusals,
    Mark,
    MarkAll,
    Filter,
    Sort,
    Reverse,
    Copy,
    Follow,
    Search,
    Match {
        backwards: bool,
    },
    Failure {
        backwards: bool,
    },
    Wrap,
    Pan {
        right: bool,
    },
    Save,
    Move(Motion),
    /// By the digit that was pressed.
    View,
    NextView {
        backwards: bool,
    },
    Find,
    Refresh,
    Profile,
    Back,
    Help,
    Quit,
    Confirm,
    ChooseType {
        backwards: bool,
    },
    Reason,
    FailedHosts,
    Dismiss,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Code(KeyCode),
    Char(char),
    Ctrl(char),
}

impl Key {
    pub fn of(event: KeyEvent) -> Option<Self> {
        match (event.code, event.modifiers - KeyModifiers::SHIFT) {
            (KeyCode::Char(c), KeyModifiers::NONE) => Some(Self::Char(c)),
            (KeyCode::Char(c), KeyModifiers::CONTROL) => Some(Self::Ctrl(c)),
            (code, KeyModifiers::NONE) => Some(Self::Code(code)),
            _ => None,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Char(' ') => "space".into(),
            Self::Char(c) => c.into(),
            Self::Ctrl(c) => format!("ctrl-{c}"),
            Self::Code(KeyCode::BackTab) => "shift-tab".into(),
            Self::Code(KeyCode::PageUp) => "pgup".into(),
            Self::Code(KeyCode::PageDown) => "pgdn".into(),
            Self::Code(code) => format!("{code:?}").to_lowercase(),
        }
    }
}

pub struct Binding {
    pub keys: &'static [Key],
    pub command: Command,
    places: &'static [Place],
    /// Its word in the key bar; empty for a key that only the help lists.
    pub label: &'static str,
    pub help: &'static str,
    pub needs: Role,
}

impl Binding {
    pub fn short_name(&self) -> String {
        self.keys.first().map(|key| key.name()).unwrap_or_default()
    }

    pub fn names(&self) -> String {
        match self.command {
            Command::View => format!("1-{}", self.keys.len()),
            _ => joined(self.keys.iter().map(|key| key.name()), " "),
        }
    }

    fn where_it_works(&self) -> String {
        match self.places {
            places if places == SCREENS || places == EVERYWHERE => "anywhere".into(),
            places if places == LISTS => "lists".into(),
            places => joined(places.iter().map(|place| format!("{place:?}")), ", "),
        }
    }
}

const EVERYWHERE: &[Place] = <Place as strum::VariantArray>::VARIANTS;
const SCREENS: &[Place] = EVERYWHERE.split_at(Place::Dialog as usize).0;
const LISTS: &[Place] = EVERYWHERE.split_at(Place::Timeline as usize).0;

const fn look(
    keys: &'static [Key],
    command: Command,
    places: &'static [Place],
    label: &'static str,
    help: &'static str,
) -> Binding {
    Binding {
        keys,
        command,
        places,
        label,
        help,
        needs: Role::Viewer,
    }
}

const fn act(
    keys: &'static [Key],
    command: Command,
    places: &'static [Place],
    label: &'static str,
    help: &'static str,
) -> Binding {
    Binding {
        needs: Role::Operator,
        ..look(keys, command, places, label, help)
    }
}

/// In the order of the key bar, which drops entries from the end when it runs out of room.
#[rustfmt::skip]
const TABLE: &[(&str, &[Binding])] = {
    use Command as C;
    use Key::{Char, Code, Ctrl};
    use KeyCode as K;
    use Place::*;
    &[
        ("Act", &[
            act(&[Char('a')], C::Approve, &[Callbacks, Timeline], "approve", "Approve this or the marked callbacks"),
            act(&[Char('d')], C::Deny, &[Callbacks, Timeline], "deny", "Deny this or the marked callbacks"),
            act(&[Char('r')], C::Relaunch, &[Callbacks, Timeline, Jobs, Output], "relaunch", "Relaunch this or the marked ones"),
            act(&[Char('c')], C::Cancel, &[Callbacks, Timeline, Jobs, Output], "cancel", "Cancel this or the marked ones"),
            act(&[Char('p')], C::Purge, &[Cleanup], "purge", "Purge the marked hosts, or all stale ones shown"),
            act(&[Char('z')], C::PauseType, &[Types, Callbacks], "pause/resume", "Pause or resume this type"),
            act(&[Char('Z')], C::PauseAll, &[Types, Callbacks], "", "Pause or resume all launches"),
            Binding { needs: Role::Admin, ..look(&[Char('e')], C::EditConfig, &[Types], "edit config", "Edit the config in $EDITOR") },
            Binding { needs: Role::Admin, ..look(&[Char('T')], C::TakeOver, SCREENS, "take over", "Run the engine here, if the service has stopped") },
        ]),
        ("Output", &[
            look(&[Char('f')], C::Follow, &[Output], "follow", "Follow the end; scrolling up pauses it"),
            look(&[Char('/')], C::Search, &[Output], "search", "Search the whole output"),
            look(&[Char('n')], C::Match { backwards: false }, &[Output], "next", "Next match"),
            look(&[Char('N')], C::Match { backwards: true }, &[Output], "", "Previous match"),
            look(&[Char('e')], C::Failure { backwards: false }, &[Output], "failure", "Next failed task"),
            look(&[Char('E')], C::Failure { backwards: true }, &[Output], "", "Previous failed task"),
            look(&[Char('w')], C::Wrap, &[Output], "wrap", "Wrap long lines, or stop"),
            look(&[Code(K::Right)], C::Pan { right: true }, &[Output], "", "Scroll right, when not wrapping"),
            look(&[Code(K::Left)], C::Pan { right: false }, &[Output], "", "Scroll left"),
            look(&[Char('s')], C::Save, &[Output], "save", "Save it to a file in the current folder"),
        ]),
        ("Lists", &[
            look(&[Char(' ')], C::Mark, &[Callbacks, Jobs, Cleanup], "mark", "Mark this row"),
            look(&[Char('*'), Ctrl('a')], C::MarkAll, &[Callbacks, Jobs, Cleanup], "", "Mark all rows that match the filter"),
            look(&[Char('/')], C::Filter, LISTS, "filter", "Filter by words or field:value; ! negates"),
            look(&[Code(K::Enter)], C::Open, LISTS, "open", "Open this row"),
            look(&[Char('s')], C::Sort, LISTS, "", "Sort by the next column"),
            look(&[Char('S')], C::Reverse, LISTS, "", "Reverse the order"),
        ]),
        ("Go to", &[
            look(&[Char('l')], C::Output, &[Callbacks, Timeline, Jobs, Hosts, Cleanup], "output", "The latest job's output"),
            look(&[Char('t')], C::Timeline, &[Callbacks, Jobs, Output, Hosts, Cleanup, Audit], "timeline", "The host's timeline"),
            look(&[Char('h')], C::Host, &[Callbacks, Timeline, Jobs, Output, Cleanup], "host", "The host in its inventory"),
            look(&[Char('x')], C::Refusals, &[Callbacks], "refused", "Calls that were refused"),
            look(&[Char('F')], C::Find, SCREENS, "find host", "Find a host by name, address or MAC"),
            look(&[Char('1'), Char('2'), Char('3'), Char('4'), Char('5'), Char('6')], C::View, SCREENS, "", "A view"),
            look(&[Code(K::Tab)], C::NextView { backwards: false }, SCREENS, "", "The next view"),
            look(&[Code(K::BackTab)], C::NextView { backwards: true }, SCREENS, "", "The previous view"),
            look(&[Char('P')], C::Profile, SCREENS, "", "Another profile"),
        ]),
        ("Dialogs", &[
            look(&[Char('y')], C::Confirm, &[Dialog], "confirm", "Confirm; Enter never does"),
            look(&[Char('t'), Code(K::Right)], C::ChooseType { backwards: false }, &[Dialog], "type", "Choose the next type"),
            look(&[Char('T'), Code(K::Left)], C::ChooseType { backwards: true }, &[Dialog], "", "Choose the previous type"),
            look(&[Char('r')], C::Reason, &[Dialog], "reason", "Give a reason"),
            look(&[Char('f')], C::FailedHosts, &[Dialog], "failed hosts", "Relaunch an outside job on its failed hosts only"),
            look(&[Code(K::Esc), Char('n'), Char('q'), Ctrl('c')], C::Dismiss, &[Dialog], "close", "Close; what has not started is left undone"),
        ]),
        ("Move", &[
            look(&[Char('j'), Code(K::Down)], C::Move(Motion::Down), EVERYWHERE, "", "Down"),
            look(&[Char('k'), Code(K::Up)], C::Move(Motion::Up), EVERYWHERE, "", "Up"),
            look(&[Code(K::PageDown), Ctrl('d'), Ctrl('f')], C::Move(Motion::PageDown), EVERYWHERE, "", "A page down"),
            look(&[Code(K::PageUp), Ctrl('u'), Ctrl('b')], C::Move(Motion::PageUp), EVERYWHERE, "", "A page up"),
            look(&[Char('g'), Code(K::Home)], C::Move(Motion::Top), EVERYWHERE, "", "To the top"),
            look(&[Char('G'), Code(K::End)], C::Move(Motion::Bottom), EVERYWHERE, "", "To the end; older jobs page in there"),
        ]),
        ("General", &[
            look(&[Char('Y')], C::Copy, SCREENS, "", "Copy the address, id or name, by OSC 52"),
            look(&[Ctrl('r')], C::Refresh, SCREENS, "", "Ask the backends again now"),
            look(&[Code(K::Esc)], C::Back, SCREENS, "back", "Clear the marks, then the filter, then go back"),
            look(&[Char('?')], C::Help, SCREENS, "help", "Help"),
            look(&[Char('q'), Ctrl('c')], C::Quit, SCREENS, "quit", "Quit"),
        ]),
    ]
};

/// Each group's name, with those of its keys that work at `place`.
pub fn groups(place: Place) -> impl Iterator<Item = (&'static str, Vec<&'static Binding>)> {
    let here = move |bindings: &'static [Binding]| {
        bindings
            .iter()
            .filter(|binding| binding.places.contains(&place))
            .collect::<Vec<_>>()
    };
    TABLE
        .iter()
        .map(move |(name, bindings)| (*name, here(bindings)))
        .filter(|(_, bindings)| !bindings.is_empty())
}

pub fn bindings(place: Place) -> impl Iterator<Item = &'static Binding> {
    groups(place).flat_map(|(_, bindings)| bindings)
}

pub fn lookup(place: Place, key: Key) -> Option<&'static Binding> {
    bindings(place).find(|binding| binding.keys.contains(&key))
}

/// For an action's key pressed where it does nothing: where it would.
pub fn elsewhere(key: Key) -> Option<String> {
    let mut actions = TABLE
        .iter()
        .flat_map(|(_, bindings)| *bindings)
        .filter(|binding| binding.needs > Role::Viewer);
    actions
        .find(|binding| binding.keys.contains(&key))
        .map(|binding| format!("{} works in {}", key.name(), binding.where_it_works()))
}

/// The key reference, in Markdown.
pub fn reference() -> String {
    let mut page =
        "# Keys\n\n`hostgate keys` prints this page from the console's key table. In the console, `?` shows the keys \
                    of the screen that you are on.\n"
            .to_owned();
    for (name, bindings) in TABLE {
        page += &format!("\n## {name}\n\n| Keys | Does | Where | Least role |\n|---|---|---|---|\n");
        for binding in *bindings {
            let keys = joined(binding.names().split(' ').map(|name| format!("`{name}`")), " ");
            page += &format!(
                "| {keys} | {} | {} | {} |\n",
                binding.help,
                binding.where_it_works(),
                binding.needs
            );
        }
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_means_two_things_in_one_place() {
        for place in EVERYWHERE {
            let keys: Vec<Key> = bindings(*place).flat_map(|binding| binding.keys).copied().collect();
            for (at, key) in keys.iter().enumerate() {
                assert!(!keys[..at].contains(key), "{key:?} is bound twice in {place:?}");
            }
        }
    }

    #[test]
    fn the_key_reference_is_the_one_that_the_table_gives() {
        assert_eq!(
            include_str!("../../docs/keys.md"),
            reference(),
            "run `cargo run -- keys > docs/keys.md`"
        );
    }
}
