//! The key bindings that screens share, and those of the screens that are not views.

use crossterm::event::KeyCode;

use super::Direction::{Backward, Forward};
use super::Key::{self, Char, Code, Ctrl};
use super::{Binding, Command, DialogCommand, Field, FormCommand, Group, KeyContext, Motion, PagerCommand, ScreenKind};
use crate::console::views::TAB_KEYS;
use crate::domain::access::Role;

/// These work only on a screen that lists their command, as a view does in `View::COMMANDS`.
pub const OPTIONAL: &[Binding] = &[
    Binding::new(Group::Act, &[Char('a')], Command::Approve)
        .label("approve")
        .help("Approve this or the marked callbacks")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('d')], Command::Deny)
        .label("deny")
        .help("Deny this or the marked callbacks")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('r')], Command::Relaunch)
        .label("relaunch")
        .help("Relaunch this row or the marked rows")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('c')], Command::Cancel)
        .label("cancel")
        .help("Cancel this row or the marked rows")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('A')], Command::Acknowledge)
        .label("ack")
        .help("Acknowledge this or the marked failures")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('n')], Command::Note)
        .help("Leave a note on this row for the next shift")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('X')], Command::StopType)
        .label("stop type")
        .help("Emergency stop: pause this type, cancel its jobs")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('R')], Command::Release)
        .label("release name")
        .help("Free the name that a failed callback holds")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('z')], Command::PauseType)
        .label("pause/resume")
        .help("Pause or resume this type")
        .needs(Role::Operator),
    Binding::new(Group::Act, &[Char('Z')], Command::PauseAll)
        .help("Pause or resume all launches")
        .needs(Role::Operator)
        .needing_no_row(),
    Binding::new(Group::Lists, &[Char(' ')], Command::Mark)
        .label("mark")
        .help("Mark this row"),
    Binding::new(Group::Lists, &[Char('*'), Ctrl('a')], Command::MarkAll).help("Mark all rows that match the filter"),
    Binding::new(Group::GoTo, &[Char('l')], Command::Output)
        .label("output")
        .help("Show the job's output, or a workflow's nodes"),
    Binding::new(Group::GoTo, &[Char('t')], Command::Timeline)
        .label("timeline")
        .help("Show the host's timeline"),
    Binding::new(Group::GoTo, &[Char('h')], Command::Host)
        .label("host")
        .help("Show the host in its inventory"),
    Binding::new(Group::GoTo, &[Char('b')], Command::Results)
        .label("by host")
        .help("Show the job's results by host"),
    Binding::new(Group::GoTo, &[Char('i')], Command::JobDetails)
        .label("details")
        .help("Show who asked for the job, and its variables"),
];

/// These work in every view.
pub const IN_LISTS: &[Binding] = &[
    Binding::new(Group::Lists, &[Char('/')], Command::Filter)
        .label("filter")
        .help("Filter by words or field:value; ! negates"),
    Binding::new(Group::Lists, &[Code(KeyCode::Enter)], Command::Open)
        .label("open")
        .help("Open this row"),
    Binding::new(Group::Lists, &[Char('w')], Command::Since).help("Show only the rows since a time, such as 8h"),
    Binding::new(Group::Lists, &[Char('E')], Command::Export).help("Export the matching rows to a CSV file"),
    Binding::new(Group::Lists, &[Char('s')], Command::Sort).help("Sort by the next column"),
    Binding::new(Group::Lists, &[Char('S')], Command::Reverse).help("Reverse the order"),
];

/// These work in every view and on every page.
pub const OUTSIDE_DIALOGS: &[Binding] = &[
    Binding::new(Group::Act, &[Char('T')], Command::TakeOver)
        .label("take over")
        .help("Run the engine here, if the service has stopped")
        .needs(Role::Admin),
    Binding::new(Group::GoTo, &[Char('F')], Command::FindHost)
        .label("find host")
        .help("Find a host or callback by name, address or MAC"),
    Binding::new(Group::GoTo, &[Char('H')], Command::Report)
        .label("report")
        .help("Show the report for the next shift"),
    Binding::new(Group::GoTo, &[Char('O')], Command::OpenLink).help("Open this row in the controller's web UI"),
    Binding::new(Group::GoTo, TAB_KEYS, Command::ShowTab(0)).help("Show the view with that number"),
    Binding::new(Group::GoTo, &[Code(KeyCode::Tab)], Command::CycleTab(Forward)).help("Show the next view"),
    Binding::new(Group::GoTo, &[Code(KeyCode::BackTab)], Command::CycleTab(Backward)).help("Show the previous view"),
    Binding::new(Group::GoTo, &[Char('P')], Command::Profile).help("Switch to another profile"),
    Binding::new(Group::General, &[Char('Y')], Command::Copy).help("Copy the address, id or name (uses OSC 52)"),
    Binding::new(Group::General, &[Char('U')], Command::CopyLink).help("Copy this row's link to the web UI"),
    Binding::new(Group::General, &[Char('M')], Command::Mouse).help("Turn the mouse off or on, as to select text"),
    Binding::new(Group::General, &[Ctrl('r')], Command::Refresh).help("Reload this list from the backends"),
    Binding::new(Group::General, &[Code(KeyCode::Esc)], Command::Back)
        .label("back")
        .help("Clear the marks, then the filter, then go back"),
    Binding::new(Group::General, &[Char(':')], Command::Palette)
        .label("menu")
        .help("Find any view or action by a few letters"),
    Binding::new(Group::General, &[Char('?')], Command::Help)
        .label("help")
        .help("Help"),
    Binding::new(Group::General, &[Char('q')], Command::Close)
        .label("quit")
        .help("Close this screen, or from a tab, quit"),
    Binding::new(Group::General, &[Ctrl('c')], Command::Quit).help("Quit"),
];

/// These work everywhere, in dialogs too.
pub const MOTIONS: &[Binding] = &[
    Binding::new(
        Group::Move,
        &[Char('j'), Code(KeyCode::Down)],
        Command::Move(Motion::Down),
    )
    .help("Down"),
    Binding::new(Group::Move, &[Char('k'), Code(KeyCode::Up)], Command::Move(Motion::Up)).help("Up"),
    Binding::new(
        Group::Move,
        &[Code(KeyCode::PageDown), Ctrl('d'), Ctrl('f')],
        Command::Move(Motion::PageDown),
    )
    .help("A page down"),
    Binding::new(
        Group::Move,
        &[Code(KeyCode::PageUp), Ctrl('u'), Ctrl('b')],
        Command::Move(Motion::PageUp),
    )
    .help("A page up"),
    Binding::new(
        Group::Move,
        &[Char('g'), Code(KeyCode::Home)],
        Command::Move(Motion::Top),
    )
    .help("To the top"),
    Binding::new(
        Group::Move,
        &[Char('G'), Code(KeyCode::End)],
        Command::Move(Motion::Bottom),
    )
    .help("To the end, which also loads older jobs"),
];

const OUTPUT_KEYS: &[Binding] = &[
    Binding::new(Group::Output, &[Char('f')], Command::Pager(PagerCommand::Follow))
        .label("follow")
        .help("Follow the end; scrolling up pauses it"),
    Binding::new(Group::Output, &[Char('/')], Command::Pager(PagerCommand::Search))
        .label("search")
        .help("Search the whole output"),
    Binding::new(
        Group::Output,
        &[Char('n')],
        Command::Pager(PagerCommand::Match(Forward)),
    )
    .label("next")
    .help("Next match"),
    Binding::new(
        Group::Output,
        &[Char('N')],
        Command::Pager(PagerCommand::Match(Backward)),
    )
    .help("Previous match"),
    Binding::new(
        Group::Output,
        &[Char('e')],
        Command::Pager(PagerCommand::Failure(Forward)),
    )
    .label("failure")
    .help("Next failed task"),
    Binding::new(
        Group::Output,
        &[Char('E')],
        Command::Pager(PagerCommand::Failure(Backward)),
    )
    .help("Previous failed task"),
    Binding::new(Group::Output, &[Char('w')], Command::Pager(PagerCommand::Wrap))
        .label("wrap")
        .help("Turn line wrapping on or off"),
    Binding::new(
        Group::Output,
        &[Code(KeyCode::Right)],
        Command::Pager(PagerCommand::Pan(Forward)),
    )
    .help("Scroll right, when not wrapping"),
    Binding::new(
        Group::Output,
        &[Code(KeyCode::Left)],
        Command::Pager(PagerCommand::Pan(Backward)),
    )
    .help("Scroll left"),
    Binding::new(Group::Output, &[Char('s')], Command::Pager(PagerCommand::Save))
        .label("save")
        .help("Save the output to a file in the current folder"),
];

const fn edit(field: Field) -> Command {
    Command::Dialog(DialogCommand::Edit(field))
}

const DIALOG_KEYS: &[Binding] = &[
    Binding::new(Group::Dialogs, &[Char('y')], Command::Dialog(DialogCommand::Confirm))
        .label("confirm")
        .help("Confirm; Enter never does"),
    Binding::new(
        Group::Dialogs,
        &[Char('w')],
        Command::Dialog(DialogCommand::ConfirmUnwarned),
    )
    .label("only the others")
    .help("Approve only the callbacks that have no warning and are not unexpected"),
    Binding::new(Group::Dialogs, &[Char('A')], Command::Dialog(DialogCommand::Adopt))
        .label("adopt")
        .help("Take over the host that has the name already"),
    Binding::new(Group::Dialogs, &[Char('s')], Command::Dialog(DialogCommand::FromStart))
        .label("from start")
        .help("Relaunch from the first stage"),
    Binding::new(Group::Dialogs, &[Char('N')], edit(Field::Name))
        .label("name")
        .help("Change the lasting name"),
    Binding::new(Group::Dialogs, &[Char('m')], edit(Field::Groups))
        .label("groups")
        .help("Change the lasting host's groups"),
    Binding::new(
        Group::Dialogs,
        &[Char('t'), Code(KeyCode::Right)],
        Command::Dialog(DialogCommand::ChooseType(Forward)),
    )
    .label("type")
    .help("Choose the next type"),
    Binding::new(
        Group::Dialogs,
        &[Char('T'), Code(KeyCode::Left)],
        Command::Dialog(DialogCommand::ChooseType(Backward)),
    )
    .help("Choose the previous type"),
    Binding::new(Group::Dialogs, &[Char('v')], edit(Field::Variables))
        .label("vars")
        .help("Give variables to these machines alone"),
    Binding::new(Group::Dialogs, &[Char('r')], edit(Field::Reason))
        .label("reason")
        .help("Give a reason"),
    Binding::new(
        Group::Dialogs,
        &[Char('f')],
        Command::Dialog(DialogCommand::FailedHosts),
    )
    .label("failed hosts")
    .help("Relaunch on failed hosts only, for a job that hostgate did not start"),
    Binding::new(
        Group::Dialogs,
        &[Code(KeyCode::Esc), Char('n'), Char('q'), Ctrl('c')],
        Command::Dialog(DialogCommand::Dismiss),
    )
    .label("close")
    .help("Close, and skip the targets that have not started"),
];

const fn form_key(keys: &'static [Key], command: FormCommand, help: &'static str) -> Binding {
    Binding::new(Group::Forms, keys, Command::Form(command)).help(help)
}

const FORM_KEYS: &[Binding] = &[
    form_key(
        &[Code(KeyCode::Enter)],
        FormCommand::Accept,
        "Go on; on the last field, submit",
    ),
    form_key(&[Code(KeyCode::Tab)], FormCommand::Field(Forward), "Next field"),
    form_key(
        &[Code(KeyCode::BackTab)],
        FormCommand::Field(Backward),
        "Previous field",
    ),
    form_key(
        &[Code(KeyCode::Down)],
        FormCommand::Move(Motion::Down),
        "Next choice, or next field",
    ),
    form_key(
        &[Code(KeyCode::Up)],
        FormCommand::Move(Motion::Up),
        "Previous choice, or previous field",
    ),
    form_key(
        &[Code(KeyCode::PageDown)],
        FormCommand::Move(Motion::PageDown),
        "A page of choices down",
    ),
    form_key(
        &[Code(KeyCode::PageUp)],
        FormCommand::Move(Motion::PageUp),
        "A page of choices up",
    ),
    form_key(&[Ctrl('s')], FormCommand::Submit, "Submit, from any field"),
    form_key(
        &[Code(KeyCode::Esc), Ctrl('c')],
        FormCommand::Dismiss,
        "Clear the text that narrows a list, then go back",
    ),
];

pub const FORM: KeyContext = KeyContext {
    name: "Form",
    kind: ScreenKind::Form,
    commands: &[],
    own_keys: FORM_KEYS,
};

pub const TIMELINE: KeyContext = KeyContext {
    name: "Timeline",
    kind: ScreenKind::Page,
    commands: &[
        Command::Approve,
        Command::Deny,
        Command::Relaunch,
        Command::Cancel,
        Command::Release,
        Command::Acknowledge,
        Command::Note,
        Command::Output,
        Command::Host,
        Command::Results,
    ],
    own_keys: &[],
};

pub const DETAILS: KeyContext = KeyContext {
    name: "Details",
    kind: ScreenKind::Page,
    commands: &[],
    own_keys: &[],
};

pub const OUTPUT: KeyContext = KeyContext {
    name: "Output",
    kind: ScreenKind::Page,
    commands: &[
        Command::Relaunch,
        Command::Cancel,
        Command::Acknowledge,
        Command::Timeline,
        Command::Host,
        Command::Results,
        Command::JobDetails,
    ],
    own_keys: OUTPUT_KEYS,
};

pub const DIALOG: KeyContext = KeyContext {
    name: "Dialog",
    kind: ScreenKind::Dialog,
    commands: &[],
    own_keys: DIALOG_KEYS,
};
