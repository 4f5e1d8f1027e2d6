//! Takes a launch from one form to the next, and sends the requests that each needs.

use std::mem;

use super::choices;
use super::fields::{self, Preset};
use super::{ChosenHosts, review};
use crate::console::app::App;
use crate::console::commands::CommandResult;
use crate::console::event::Effect;
use crate::console::form::{Field, Form, FormContext, FormHandler, Labelled, Ticket};
use crate::console::style::{Tone, fact, plain};
use crate::domain::launch::{InventoryLink, LaunchSpec, Template};
use crate::domain::text::clipped;
use crate::domain::{Code, Problem, Result};
use crate::protocol::{
    InventoryRow, JobRow, Launch, LaunchPreview, ListInventories, ListTemplates, MatchHosts, PreviewLaunch, Reply,
};

const TEMPLATE: &str = "template";
/// In characters. Longer texts would leave no room for the fields.
const MAX_SHOWN_LIMIT: usize = 100;
const MAX_SHOWN_PROBLEM: usize = 200;

enum Page {
    Loading,
    ChoosingTemplate,
    Filling,
    /// The form is kept, so that esc goes back to it with its answers.
    Confirming {
        filled: Box<Form>,
        request: Launch,
    },
}

pub struct Launching {
    page: Page,
    template: Option<Template>,
    hosts: Option<ChosenHosts>,
    hosts_inventory: Option<InventoryLink>,
    templates: Labelled<Template>,
    inventories: Labelled<InventoryLink>,

    /// The request that the form waits for.
    awaited: Option<Ticket>,
    /// The launch that is being previewed.
    submitted: LaunchSpec,
    /// The count of hosts that is in flight, with what it is for. Only one is, however fast the operator types.
    counting: Option<(Ticket, LaunchSpec)>,
}

impl Launching {
    pub fn open(app: &mut App, template: Option<Template>, hosts: Option<ChosenHosts>) {
        let handler = Self {
            page: Page::Loading,
            template,
            hosts,
            hosts_inventory: None,
            templates: Labelled::default(),
            inventories: Labelled::default(),
            awaited: None,
            submitted: LaunchSpec::default(),
            counting: None,
        };

        let mut form = Form::new("Launch", "launch", Vec::new());
        form.waiting_for = Some("reading the controller…");
        app.open_form(form, handler);
    }

    fn take_inventories(&mut self, rows: &[InventoryRow], form: &mut Form, context: &mut FormContext) -> CommandResult {
        self.inventories = choices::inventories(rows);
        match &self.hosts {
            Some(hosts) => {
                self.hosts_inventory = Some(choices::inventory_of(hosts, rows)?);
                self.awaited = Some(context.ask(ListTemplates { fresh: false }));
            }
            None => self.show_fields(form, context),
        }
        Ok(())
    }

    fn show_templates(&mut self, form: &mut Form) {
        let field = Field::choice(TEMPLATE, "Template", self.templates.labels()).required();
        *form = Form::new(
            "Launch a template",
            "choose",
            vec![field.placeholder("type to narrow the list")],
        );
        if let Some(hosts) = &self.hosts {
            let place = format!("{} in {}", clipped(&hosts.limit, MAX_SHOWN_LIMIT), hosts.inventory_name);
            form.intro.push(fact("Runs on", plain(place)));
        }
        self.page = Page::ChoosingTemplate;
    }

    fn show_fields(&mut self, form: &mut Form, context: &mut FormContext) {
        let Some(template) = &self.template else { return };
        let preset = self.hosts.as_ref().zip(self.hosts_inventory.as_ref());
        let preset = preset.map(|(hosts, inventory)| Preset {
            inventory,
            limit: &hosts.limit,
        });

        *form = fields::form_for(template, &self.inventories, preset);
        form.summary = vec![fact("Runs on", Tone::Quiet.text("counting…"))];
        self.page = Page::Filling;
        self.counting = None;
        self.count_hosts(form, context);
    }

    fn target_spec(&self, form: &Form) -> Option<LaunchSpec> {
        let mut spec = fields::target_spec(self.template.as_ref()?, &self.inventories, form);
        // With no field for it, the engine still checks that the template's inventory is that of the marked hosts.
        let of_hosts = self.hosts_inventory.as_ref().map(|inventory| inventory.id.clone());
        spec.inventory = spec.inventory.or(of_hosts);
        Some(spec)
    }

    fn count_hosts(&mut self, form: &Form, context: &mut FormContext) {
        if self.counting.is_none()
            && let Some(spec) = self.target_spec(form)
        {
            let ticket = context.ask(MatchHosts {
                spec: spec.clone().into(),
            });
            self.counting = Some((ticket, spec));
        }
    }

    fn take_count(&mut self, counted: &LaunchSpec, reply: Result<Reply>, form: &mut Form, context: &mut FormContext) {
        if !matches!(self.page, Page::Filling) {
            return;
        }
        if self.target_spec(form).as_ref() != Some(counted) {
            return self.count_hosts(form, context);
        }

        form.summary = match reply {
            Ok(Reply::MatchHosts(targets)) => review::summary(&targets),
            Ok(_) => Vec::new(),
            Err(problem) => vec![fact(
                "Runs on",
                Tone::Attention.text(clipped(&problem.message, MAX_SHOWN_PROBLEM)),
            )],
        };
    }

    fn show_confirmation(&mut self, preview: LaunchPreview, form: &mut Form, app: &App) {
        let Some(template) = &self.template else { return };
        let reason = form.text(fields::REASON).to_owned();
        form.summary = review::summary(&preview.targets);

        let confirmation = review::confirmation(template, &preview, &reason, &app.site_name());
        self.page = Page::Confirming {
            filled: mem::replace(form, confirmation).into(),
            request: Launch {
                spec: mem::take(&mut self.submitted).into(),
                reason: Some(reason),
                seen: Some(preview.seen),
                key: Some(preview.key),
            },
        };
    }

    fn go_back_to_fields(&mut self, form: &mut Form) {
        if let Page::Confirming { filled, .. } = mem::replace(&mut self.page, Page::Filling) {
            *form = *filled;
        }
    }

    fn show_problem(&mut self, problem: Problem, form: &mut Form, context: &mut FormContext) {
        match self.page {
            Page::Loading => {
                context.app.tell(Err(problem));
                return context.close();
            }
            // The same request can be sent again, and starts no second job.
            Page::Confirming { .. } if problem.is_retryable() => {
                let advice = "Pressing y again is safe: it starts no second job";
                form.message = Some(Tone::Bad.text(format!("{advice}. {problem}")));
                return;
            }
            Page::Confirming { .. } => self.go_back_to_fields(form),
            Page::ChoosingTemplate | Page::Filling => {}
        }

        let has_field = |key| form.field(key).is_some();
        match problem.code {
            Code::LimitMissing if has_field(fields::LIMIT) => {
                form.set_error(fields::LIMIT, "give a limit, or say yes to All hosts");
            }
            Code::LimitMissing if has_field(fields::ALL_HOSTS) => {
                form.set_error(
                    fields::ALL_HOSTS,
                    "this template takes no limit, so it needs a yes here",
                );
            }
            Code::LimitMatchesNothing if has_field(fields::LIMIT) => form.set_error(fields::LIMIT, problem.message),
            _ => form.message = Some(Tone::Bad.text(problem)),
        }
    }

    fn follow(row: JobRow, context: &mut FormContext) {
        context.close();
        let app = &mut *context.app;
        if let Some(table) = app.table_mut() {
            table.clear_marks();
        }
        app.tell(Ok(format!("launched {} as {}", row.job.name, row.job.id)));
        app.open_job(row.job.id, Some(row));
    }

    fn take_reply(&mut self, reply: Reply, form: &mut Form, context: &mut FormContext) -> CommandResult {
        match reply {
            Reply::ListInventories(listing) => match listing.problems.first() {
                Some(problem) => return Err(problem.message.clone()),
                None => self.take_inventories(&listing.rows, form, context)?,
            },
            Reply::ListTemplates(rows) if let Some(inventory) = &self.hosts_inventory => {
                self.templates = choices::templates_for(inventory, *rows)?;
                self.show_templates(form);
            }
            Reply::PreviewLaunch(preview) => self.show_confirmation(*preview, form, context.app),
            Reply::Launch(row) => Self::follow(*row, context),
            _ => return Err("the engine sent a reply to another request; use the same version for both".into()),
        }
        Ok(())
    }
}

impl FormHandler for Launching {
    fn opened(&mut self, _: &mut Form, context: &mut FormContext) {
        self.awaited = Some(context.ask(ListInventories { fresh: false }));
    }

    fn changed(&mut self, key: &str, form: &mut Form, context: &mut FormContext) {
        if [fields::INVENTORY, fields::LIMIT].contains(&key) {
            self.count_hosts(form, context);
        }
    }

    fn submitted(&mut self, form: &mut Form, context: &mut FormContext) {
        match &self.page {
            Page::Loading => {}
            Page::ChoosingTemplate => {
                self.template = self.templates.get(form.text(TEMPLATE)).cloned();
                self.show_fields(form, context);
            }
            Page::Filling => {
                let parts = self.target_spec(form).zip(self.template.as_ref());
                let Some(spec) = parts.and_then(|(spec, template)| fields::with_variables(spec, template, form)) else {
                    return;
                };
                self.submitted = spec.clone();
                self.awaited = Some(context.ask(PreviewLaunch { spec: spec.into() }));
                form.waiting_for = Some("checking…");
            }
            Page::Confirming { request, .. } => {
                self.awaited = Some(context.act(|tag| Effect::Ask(tag, request.clone().into())));
                form.waiting_for = Some("launching…");
            }
        }
    }

    fn replied(&mut self, ticket: Ticket, reply: Result<Reply>, form: &mut Form, context: &mut FormContext) {
        if let Some((_, counted)) = self.counting.take_if(|(own, _)| *own == ticket) {
            return self.take_count(&counted, reply, form, context);
        }
        if self.awaited.take_if(|own| *own == ticket).is_none() {
            return;
        }

        if !matches!(self.page, Page::Loading) {
            form.waiting_for = None;
        }
        let taken = reply.and_then(|reply| self.take_reply(reply, form, context).map_err(Problem::refused));
        if let Err(problem) = taken {
            self.show_problem(problem, form, context);
        }
    }

    fn dismissed(&mut self, form: &mut Form, context: &mut FormContext) {
        match self.page {
            // A launch that is on its way cannot be taken back, and its result is shown when it comes.
            Page::Confirming { .. } if self.awaited.is_none() => self.go_back_to_fields(form),
            Page::Filling if self.awaited.take().is_some() => form.waiting_for = None,
            Page::Filling if self.hosts.is_some() => self.show_templates(form),
            _ => context.close(),
        }
    }
}
