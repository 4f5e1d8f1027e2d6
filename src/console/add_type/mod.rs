//! Adding a server type from the console: takes the operator from one form to the next, and then writes the type.

mod handover;
mod job;
mod offers;

use std::mem;

use super::app::App;
use super::commands::CommandResult;
use super::event::Effect;
use super::form::{Form, FormContext, FormHandler, Ticket};
use super::style::{Tone, fact, plain};
use crate::domain::health::Level;
use crate::domain::new_type::NewType;
use crate::domain::type_choices::{Choice, Kind, TypeChoices};
use crate::domain::{Problem, Result};
use crate::protocol::{ListGroups, ListTypeChoices, Reply, TypeRow};

/// The type as far as it has been described.
#[derive(Clone)]
struct Draft {
    new_type: NewType,
    /// What has been chosen on the controller so far.
    picked: Vec<(Kind, Choice)>,
}

impl Draft {
    /// Fails if one type could not name this beside what was chosen before.
    fn pick(&mut self, choices: &TypeChoices, kind: Kind, choice: &Choice) -> CommandResult {
        self.picked.push((kind, choice.clone()));

        let picked = Vec::from_iter(self.picked.iter().map(|(kind, choice)| (*kind, choice)));
        self.new_type.organization = choices.organization_for(&picked).map_err(message)?;
        Ok(())
    }
}

fn message(problem: Problem) -> String {
    problem.message
}

/// Each holds what the forms before it have given.
#[derive(Clone)]
enum Page {
    Loading,
    NameAndJob,
    JobSettings(String, job::Job),
    /// With the groups that the lasting inventory has.
    Handover(Draft, Vec<String>),
    Confirming(NewType),
}

struct AddingType {
    page: Page,
    /// The earlier forms with their answers, to which esc goes back.
    earlier: Vec<(Page, Form)>,
    /// None with no controller.
    choices: Option<TypeChoices>,
    /// The request that the form waits for, and the draft that the next form goes on from.
    awaited: Option<(Ticket, Option<Draft>)>,
}

pub fn open(app: &mut App) {
    let handler = AddingType {
        page: Page::Loading,
        earlier: Vec::new(),
        choices: None,
        awaited: None,
    };

    let mut form = Form::new("Add a type", "add", Vec::new());
    form.waiting_for = Some("reading the controller…");
    app.open_form(form, handler);
}

impl AddingType {
    fn go_on(&mut self, page: Page, next: Form, form: &mut Form) {
        let left = (mem::replace(&mut self.page, page), mem::replace(form, next));
        self.earlier.push(left);
    }

    fn take_answers(&mut self, form: &mut Form, context: &mut FormContext) -> CommandResult {
        let choices = self.choices.as_ref();
        match self.page.clone() {
            Page::Loading => {}
            Page::NameAndJob => {
                let (name, job) = job::read_first_form(form, choices)?;
                let mut fields = job::settings_fields(&job, choices);
                fields.push(handover::destination_field(choices));

                let next = Form::new(format!("Add the type {name}"), "go on", fields);
                self.go_on(Page::JobSettings(name, job), next, form);
            }
            Page::JobSettings(name, job) => {
                let mut draft = job::read_settings(&name, &job, form, choices)?;
                handover::read_destination(&mut draft, form, choices)?;
                self.ask_about_handover(draft, form, context);
            }
            Page::Handover(draft, known_groups) => {
                let new_type = handover::read_form(draft.new_type, &known_groups, form)?;
                self.confirm(new_type, form, context.app);
            }
            Page::Confirming(new_type) => {
                self.awaited = Some((context.act(|tag| Effect::AddType(tag, new_type.into())), None));
                form.waiting_for = Some("adding and checking…");
            }
        }
        Ok(())
    }

    fn ask_about_handover(&mut self, draft: Draft, form: &mut Form, context: &mut FormContext) {
        let Some(handover) = &draft.new_type.handover else {
            return self.confirm(draft.new_type, form, context.app);
        };

        let ticket = context.ask(ListGroups {
            inventory: handover.inventory.clone(),
            organization: draft.new_type.organization.clone(),
        });
        self.awaited = Some((ticket, Some(draft)));
        form.waiting_for = Some("reading its groups…");
    }

    fn confirm(&mut self, mut new_type: NewType, form: &mut Form, app: &App) {
        let mut known = app.status.iter().flat_map(|status| &status.types);
        new_type.replace = known.any(|name| name.to_lowercase() == new_type.name.to_lowercase());

        let (title, verb) = if new_type.replace {
            ("Overwrite", "overwrite")
        } else {
            ("Add", "add")
        };
        let mut next = Form::new(
            format!("{title} the type {} on {}?", new_type.name, app.site_name()),
            verb,
            Vec::new(),
        );
        next.intro
            .push(fact("Type", plain(format!("{} {}", new_type.name, new_type.summary()))));
        if new_type.create_inventory {
            next.intro
                .push(fact("Creates", plain("its provisioning inventory, on the controller")));
        }
        if new_type.replace {
            next.intro
                .push(fact("Warning", Tone::Attention.text("a type of this name exists")));
        }
        self.go_on(Page::Confirming(new_type), next, form);
    }

    fn finish(row: &TypeRow, context: &mut FormContext) {
        context.close();
        context.app.tell(match row.health {
            Level::Error => Err(Problem::refused(format!(
                "added type {}, which cannot run yet: {}",
                row.name,
                row.note()
            ))),
            Level::Ok | Level::Warning => Ok(format!("added type {}", row.name)),
        });
    }
}

impl FormHandler for AddingType {
    fn opened(&mut self, _: &mut Form, context: &mut FormContext) {
        self.awaited = Some((context.ask(ListTypeChoices { check_templates: true }), None));
    }

    fn submitted(&mut self, form: &mut Form, context: &mut FormContext) {
        if let Err(why) = self.take_answers(form, context) {
            form.message = Some(Tone::Bad.text(why));
        }
    }

    fn replied(&mut self, ticket: Ticket, reply: Result<Reply>, form: &mut Form, context: &mut FormContext) {
        let Some((_, draft)) = self.awaited.take_if(|(own, _)| *own == ticket) else {
            return;
        };
        form.waiting_for = None;

        match (reply, draft) {
            (Ok(Reply::ListTypeChoices(choices)), _) => {
                self.choices = *choices;
                self.page = Page::NameAndJob;
                *form = job::first_form(self.choices.as_ref());
            }
            (Ok(Reply::ListGroups(groups)), Some(draft)) => {
                let next = handover::form(&draft.new_type, &groups);
                self.go_on(Page::Handover(draft, *groups), next, form);
            }
            (Ok(Reply::CheckType(row)), _) => Self::finish(&row, context),
            (Ok(_), _) => {}
            (Err(problem), _) if matches!(self.page, Page::Loading) => {
                context.app.tell(Err(problem));
                context.close();
            }
            (Err(problem), _) => form.message = Some(Tone::Bad.text(problem)),
        }
    }

    fn dismissed(&mut self, form: &mut Form, context: &mut FormContext) {
        // A type that is being written cannot be taken back, and its result is shown when it comes.
        let is_being_written = matches!(self.page, Page::Confirming(_)) && self.awaited.is_some();
        self.awaited = None;

        match self.earlier.pop().filter(|_| !is_being_written) {
            Some(earlier) => (self.page, *form) = earlier,
            None => context.close(),
        }
    }
}
