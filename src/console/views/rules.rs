//! The config's rules, in their order. It opens from the Callbacks and Expected views.

use super::prelude::*;
use super::rule_tests::RuleTests;
use crate::domain::ruling::RuleAction;
use crate::protocol::{ListRules, RuleRow};

pub struct Rules;

/// The key that opens this view.
pub const SHOW: Binding = Binding::new(Group::GoTo, &[Key::Char('u')], SHOW_RULES)
    .help("Show the rules")
    .needing_no_row();

const SHOW_RULES: Command = Command::Custom(CustomCommand {
    name: "show-rules",
    run: |app| {
        app.open_view(Rules);
        Ok(())
    },
    is_useful: |_| true,
});

const TEST: Command = Command::Custom(CustomCommand {
    name: "test-rules",
    run: |app| {
        app.open_view(RuleTests);
        Ok(())
    },
    is_useful: |_| true,
});

pub fn action_tone(action: RuleAction) -> Tone {
    match action {
        RuleAction::Approve => Tone::Good,
        RuleAction::Hold => Tone::Attention,
        RuleAction::Deny => Tone::Bad,
    }
}

impl View for Rules {
    type Row = RuleRow;
    type RowId = String;

    const TITLE: &str = "Rules";
    const COLUMNS: &[Column] = &[
        Column::new("NO", 4),
        Column::new("NAME", 28),
        Column::new("THEN", 40),
        Column::last("WHEN"),
    ];
    const KEYS: &[Binding] = &[Binding::new(Group::GoTo, &[Key::Char('t')], TEST)
        .label("test")
        .help("Try the rules on the open callbacks")];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.audit)
    }

    fn query(&self, _: FetchOptions) -> Query<RuleRow> {
        Query::new(ListRules {})
    }

    fn id(rule: &RuleRow) -> String {
        rule.name.clone()
    }

    fn cells(rule: &RuleRow, _: &DisplayClock) -> Vec<Text> {
        vec![
            Tone::Quiet.text(rule.number),
            plain(&rule.name),
            action_tone(rule.then).text(rule.action()),
            plain(&rule.when),
        ]
    }

    fn sort_key(rule: &RuleRow, column: Option<&str>) -> SortKey {
        match column {
            Some("NAME") => SortKey::text(&rule.name),
            Some("THEN") => SortKey::ranked(rule.then as u8, rule.number.into()),
            Some("WHEN") => SortKey::text(&rule.when),
            _ => SortKey::number(rule.number.into()),
        }
    }

    fn facts(rule: &RuleRow, _: &DisplayClock) -> Vec<Fact> {
        vec![fact("When", plain(&rule.when)), fact("Then", plain(rule.action()))]
    }

    fn copy_text(rule: &RuleRow) -> String {
        rule.name.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "The config has no rules.",
            "A [[rules]] table approves, holds or denies the machines that match it.",
        )
    }
}
