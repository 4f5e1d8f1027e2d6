//! The form that imports an expected list from a CSV file on this machine.

use super::app::App;
use super::commands::CommandResult;
use super::event::Effect;
use super::form::{Field, Form, FormContext, FormHandler, Ticket};
use super::style::Tone;
use crate::domain::expected::{ColumnChoice, FileImport, ListName};
use crate::domain::{Problem, Result};
use crate::protocol::Reply;

const NO_TYPE: &str = "(as each machine claims)";

struct ImportForm;

pub fn open(app: &mut App) {
    let types = app.status.iter().flat_map(|status| status.types.iter().cloned());
    let types = [NO_TYPE.to_owned()].into_iter().chain(types).collect();

    let fields = vec![
        Field::text("file", "File")
            .required()
            .hint("a CSV file with a MAC, a serial or a UUID in each row"),
        Field::text("list", "List")
            .required()
            .hint("a name such as po-4711; an existing list is updated")
            .check(|text| hint(text.parse::<ListName>())),
        Field::choice("type", "Type", types).with_value(NO_TYPE),
        Field::text("columns", "Columns")
            .placeholder("found by their headers")
            .hint("if a header is unusual, as in serial='Chassis SN'")
            .check(|text| hint(column_choices(text))),
    ];
    app.open_form(Form::new("Import an expected list", "import", fields), ImportForm);
}

fn hint<T>(result: Result<T>) -> CommandResult {
    result.map(drop).map_err(|problem| problem.message)
}

fn column_choices(text: &str) -> Result<Vec<ColumnChoice>> {
    let words = shell_words::split(text).map_err(|_| Problem::invalid("a quote is not closed"))?;
    words.iter().map(|word| word.parse()).collect()
}

fn import_of(form: &Form) -> Result<FileImport> {
    Ok(FileImport {
        file: form.text("file").trim().into(),
        list: form.text("list").parse()?,
        server_type: form
            .chosen("type")
            .into_iter()
            .find(|name| *name != NO_TYPE)
            .map(str::to_owned),
        columns: column_choices(form.text("columns"))?,
        reason: None,
    })
}

impl FormHandler for ImportForm {
    fn submitted(&mut self, form: &mut Form, context: &mut FormContext) {
        match import_of(form) {
            Ok(import) => {
                form.waiting_for = Some("importing…");
                context.act(|tag| Effect::ImportList(tag, import.into()));
            }
            Err(problem) => form.message = Some(Tone::Bad.text(problem)),
        }
    }

    fn replied(&mut self, _: Ticket, reply: Result<Reply>, form: &mut Form, context: &mut FormContext) {
        form.waiting_for = None;

        match reply {
            Ok(Reply::ImportExpected(change)) => {
                context.app.tell(Ok(format!("list {} has {change}", change.list)));
                context.close();
            }
            Ok(_) => {}
            Err(problem) => form.message = Some(Tone::Bad.text(problem)),
        }
    }
}
