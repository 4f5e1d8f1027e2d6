//! The Templates view: the controller's job templates and workflows, and the key that launches one.

use super::prelude::*;
use crate::console::launch;
use crate::console::links::WebPage;
use crate::domain::access::Role;
use crate::domain::launch::TemplateKind;
use crate::protocol::{ListTemplates, TemplateRow};

/// Each survey costs the controller a request, and templates seldom change.
const REFRESH_SECONDS: u64 = 300;

#[derive(Default)]
pub struct Templates;

const LAUNCH: Command = Command::Custom(CustomCommand {
    name: "launch-template",
    run: launch_current,
    is_useful: |app| current(app).is_some_and(|row| row.refusal.is_none()),
});

impl View for Templates {
    type Row = TemplateRow;
    type RowId = String;

    const TITLE: &str = "Templates";
    const COLUMNS: &[Column] = &[
        Column::new("ID", 10).on_screens_from(100),
        Column::new("NAME", 40),
        Column::new("KIND", 8),
        Column::new("INVENTORY", 24),
        Column::new("ORGANIZATION", 24).on_screens_from(120),
        Column::last("ASKS"),
    ];
    const KEYS: &[Binding] = &[Binding::new(Group::Act, &[launch::KEY], LAUNCH)
        .label("launch")
        .help("Launch this template")
        .needs(Role::Operator)];
    const SHOWS_READ_TIME: bool = true;

    fn refresh(_: &Revisions) -> Refresh {
        Refresh::every(REFRESH_SECONDS)
    }

    fn query(&self, options: FetchOptions) -> Query<TemplateRow> {
        Query::new(ListTemplates { fresh: options.fresh })
    }

    fn id(row: &TemplateRow) -> String {
        row.template.id.clone()
    }

    fn cells(row: &TemplateRow, _: &DisplayClock) -> Vec<Text> {
        let template = &row.template;
        let asks = match row.refusal {
            Some(_) => Tone::Quiet.text("cannot be launched"),
            None => plain(row.asks()),
        };
        vec![
            Tone::Quiet.text(&template.id),
            plain(&template.name),
            plain(template.kind),
            or_dash(row.inventory_name()),
            or_dash(template.organization.as_ref()),
            asks,
        ]
    }

    fn sort_key(row: &TemplateRow, column: Option<&str>) -> SortKey {
        let template = &row.template;
        match column {
            Some("ID") => SortKey::text(&template.id).within_rank(template.id.len()),
            Some("NAME") => SortKey::text(&template.name),
            Some("KIND") => SortKey::text(&template.kind.to_string()),
            Some("INVENTORY") => SortKey::optional_text(row.inventory_name()),
            Some("ORGANIZATION") => SortKey::optional_text(template.organization.as_deref()),
            Some(_) => SortKey::text(&row.asks()),
            None => SortKey::text(&template.name).within_rank(row.refusal.is_some().into()),
        }
    }

    fn facts(row: &TemplateRow, _: &DisplayClock) -> Vec<Fact> {
        row.facts()
            .into_iter()
            .map(|(label, text)| fact(label, plain(text)))
            .collect()
    }

    fn copy_text(row: &TemplateRow) -> String {
        row.template.name.clone()
    }

    fn focus(row: &TemplateRow) -> Focus<'_> {
        let page = WebPage::Template {
            id: &row.template.id,
            is_workflow: row.template.kind == TemplateKind::Workflow,
        };
        Focus {
            web_page: Some(page),
            ..Focus::default()
        }
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice(
            "There are no templates to show.",
            "Run `hostgate login URL` to connect AWX or AAP, with an account that has the Execute role on a template.",
        )
    }
}

fn current(app: &App) -> Option<&TemplateRow> {
    app.list_of::<Templates>()?.table.current()
}

fn launch_current(app: &mut App) -> CommandResult {
    let row = current(app).ok_or("there is no template to launch")?;
    if let Some(refusal) = &row.refusal {
        return Err(refusal.clone());
    }

    launch::open_for_template(app, row.template.clone());
    Ok(())
}
