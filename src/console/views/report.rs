//! The report for the next shift, with one row for each of its lines.

use jiff::Timestamp;

use super::prelude::*;
use crate::console::event::{Effect, Tag};
use crate::domain::Result;
use crate::domain::time::parse_since;
use crate::protocol::filter::Searchable;
use crate::protocol::report::{DEFAULT_PERIOD, ReportLine, Section};
use crate::protocol::{Ask, GetReport, Reply};

pub struct ShiftReport {
    since: Timestamp,
    /// As the operator typed it.
    period: String,
}

pub struct NumberedLine(u64, ReportLine);

const PERIOD: Command = Command::Custom(CustomCommand {
    name: "report-period",
    run: |app| {
        app.ask_question(
            "report since",
            "the start of the shift, such as 8h, 07:30 or 2026-03-02",
            |app, text| {
                let report = ShiftReport::since(app, text)?;
                app.stack.pop();
                app.open_view(report);
                Ok(())
            },
        );
        Ok(())
    },
    is_useful: |_| true,
});

const SAVE: Command = Command::Custom(CustomCommand {
    name: "save-report",
    run: |app| {
        let since = app
            .list_of::<ShiftReport>()
            .ok_or("this screen has no report")?
            .view
            .since;
        app.ask(Tag::ReportToSave, GetReport { since });
        Ok(())
    },
    is_useful: |_| true,
});

pub fn open(app: &mut App) -> CommandResult {
    ShiftReport::since(app, DEFAULT_PERIOD).map(|report| app.open_view(report))
}

pub fn save(app: &mut App, reply: Result<Reply>) {
    match reply.map(GetReport::extract) {
        Ok(report) => app.effects.extend(report.map(|report| Effect::SaveFile {
            stem: "report".into(),
            extension: "md",
            text: report.to_markdown(),
        })),
        Err(problem) => app.tell(Err(problem)),
    }
}

impl ShiftReport {
    fn since(app: &App, period: &str) -> Result<Self, String> {
        let since = parse_since(period, app.clock.now, &app.clock.zone).map_err(|problem| problem.message)?;
        Ok(Self {
            since,
            period: period.into(),
        })
    }
}

impl Searchable for NumberedLine {
    const FIELDS: &[&str] = &["section", "what"];

    fn values(&self) -> Vec<String> {
        vec![self.1.section.to_string(), self.1.text.clone()]
    }
}

impl View for ShiftReport {
    type Row = NumberedLine;
    type RowId = u64;

    const TITLE: &str = "Report";
    const COLUMNS: &[Column] = &[
        Column::new("SECTION", 10),
        Column::new("TIME", 12),
        Column::last("WHAT"),
    ];
    const COMMANDS: &[Command] = &[Command::Timeline];
    const KEYS: &[Binding] = &[
        Binding::new(Group::Act, &[Key::Char('W')], SAVE)
            .label("write to file")
            .help("Write the report to a Markdown file"),
        Binding::new(Group::Act, &[Key::Char('p')], PERIOD)
            .label("period")
            .help("Choose when the shift started"),
    ];

    /// Each reading goes through the whole period, and searches wait for it.
    fn refresh(_: &Revisions) -> Refresh {
        Refresh::every(30)
    }

    fn query(&self, _: FetchOptions) -> Query<NumberedLine> {
        Query {
            request: GetReport { since: self.since }.into(),
            read_reply: |reply| {
                let lines = (0..).zip(GetReport::extract(reply)?.lines());
                Some(Vec::from_iter(lines.map(|(number, line)| NumberedLine(number, line))).into())
            },
        }
    }

    fn id(line: &NumberedLine) -> u64 {
        line.0
    }

    fn cells(NumberedLine(_, line): &NumberedLine, clock: &DisplayClock) -> Vec<Text> {
        let tone = if line.section == Section::Open {
            Tone::Strong
        } else {
            Tone::Quiet
        };
        vec![
            tone.text(line.section),
            plain(line.at.map(|at| clock.format(at)).unwrap_or_default()),
            plain(&line.text),
        ]
    }

    fn sort_key(NumberedLine(number, line): &NumberedLine, column: Option<&str>) -> SortKey {
        match column {
            Some("TIME") => SortKey::newest_first(line.at.unwrap_or_default()),
            Some("WHAT") => SortKey::text(&line.text),
            _ => SortKey::count(*number),
        }
    }

    fn facts(NumberedLine(_, line): &NumberedLine, _: &DisplayClock) -> Vec<Fact> {
        vec![fact(&line.section.to_string(), plain(&line.text))]
    }

    fn copy_text(line: &NumberedLine) -> String {
        line.1.text.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice("The report is empty.", "Press esc to go back.")
    }

    fn focus(line: &NumberedLine) -> Focus<'_> {
        Focus {
            callback_id: line.1.callback,
            ..Focus::default()
        }
    }

    fn heading(&self) -> String {
        format!("shift report since {}", self.period)
    }
}
