//! What the rules would do with each open callback. It opens from the Rules view, and changes nothing.

use super::prelude::*;
use super::rules::action_tone;
use crate::domain::callback::CallbackId;
use crate::protocol::{RuleTest, TestRules};

pub struct RuleTests;

impl View for RuleTests {
    type Row = RuleTest;
    type RowId = CallbackId;

    const TITLE: &str = "Rule test";
    const COLUMNS: &[Column] = &[
        Column::new("ID", 7),
        Column::new("HOST", 24),
        Column::new("RULE", 24),
        Column::new("OUTCOME", 7),
        Column::last("WHY"),
    ];
    const COMMANDS: &[Command] = &[Command::Timeline];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.callbacks)
    }

    fn query(&self, _: FetchOptions) -> Query<RuleTest> {
        Query::new(TestRules { ids: Vec::new() })
    }

    fn id(row: &RuleTest) -> CallbackId {
        row.id
    }

    fn cells(row: &RuleTest, _: &DisplayClock) -> Vec<Text> {
        vec![
            Tone::Quiet.text(row.id),
            plain(&row.host_name),
            or_dash(row.rule.as_ref()),
            action_tone(row.outcome).text(row.outcome),
            plain(&row.why),
        ]
    }

    fn sort_key(row: &RuleTest, column: Option<&str>) -> SortKey {
        match column {
            Some("HOST") => SortKey::text(&row.host_name),
            Some("RULE") => SortKey::optional_text(row.rule.as_deref()),
            Some("OUTCOME") => SortKey::ranked(row.outcome as u8, row.id.0),
            Some("WHY") => SortKey::text(&row.why),
            _ => SortKey::number(row.id.0),
        }
    }

    fn facts(row: &RuleTest, _: &DisplayClock) -> Vec<Fact> {
        vec![
            fact("Outcome", action_tone(row.outcome).text(row.outcome)),
            fact("Why", plain(&row.why)),
        ]
    }

    fn copy_text(row: &RuleTest) -> String {
        row.id.to_string()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "No callback is open.",
            "`hostgate rules test ID` tries the rules on one that has ended.",
        )
    }

    fn focus(row: &RuleTest) -> Focus<'_> {
        Focus {
            callback_id: Some(row.id),
            ..Focus::default()
        }
    }
}
