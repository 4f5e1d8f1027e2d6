//! Connects the open form to the console: its handler gets the answers, sends requests and gets their replies.

use crossterm::event::KeyEvent;

use super::input::Intent;
use super::{Field, Form};
use crate::console::app::App;
use crate::console::commands::{CommandResult, Hint};
use crate::console::event::{Effect, Id, Tag};
use crate::domain::{Problem, Result};
use crate::protocol::{Reply, Request};

/// What a form is for. It holds whatever the form needs besides its fields.
pub trait FormHandler {
    /// The form has just opened. This is the place to ask for what it will show.
    fn opened(&mut self, _form: &mut Form, _context: &mut FormContext) {}

    /// The operator changed the field with this key.
    fn changed(&mut self, _key: &str, _form: &mut Form, _context: &mut FormContext) {}

    /// The operator submitted the form, and every field has passed its check. The form stays until it is closed.
    fn submitted(&mut self, form: &mut Form, context: &mut FormContext);

    /// The reply to a request from `FormContext::ask`. If the engine has gone, this is an error that says so.
    fn replied(&mut self, _ticket: Ticket, _reply: Result<Reply>, _form: &mut Form, _context: &mut FormContext) {}

    /// The operator pressed esc. A form with several steps can go back one instead of closing.
    fn dismissed(&mut self, _form: &mut Form, context: &mut FormContext) {
        context.close();
    }
}

/// Identifies one request of a form, so that its handler can tell replies apart and drop those that are out of date.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket(Id);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FormTag {
    ticket: Ticket,
    /// Whether the request changes something. If so, its result is shown even after the form has closed.
    is_action: bool,
}

/// What a handler can do besides changing its form.
pub struct FormContext<'a> {
    pub app: &'a mut App,
    awaited: &'a mut Vec<Ticket>,
    is_closed: bool,
}

impl FormContext<'_> {
    /// Sends a request to the engine. Its reply goes to `FormHandler::replied`.
    pub fn ask(&mut self, request: impl Into<Request>) -> Ticket {
        self.send(false, |tag| Effect::Ask(tag, request.into()))
    }

    /// As `ask`, for an effect that changes something. Its result is shown even if the form has closed by then.
    pub fn act(&mut self, effect: impl FnOnce(Tag) -> Effect) -> Ticket {
        self.send(true, effect)
    }

    fn send(&mut self, is_action: bool, effect: impl FnOnce(Tag) -> Effect) -> Ticket {
        let ticket = Ticket(self.app.new_id());
        self.awaited.push(ticket);
        self.app.effects.push(effect(Tag::Form(FormTag { ticket, is_action })));
        ticket
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }
}

pub struct OpenForm {
    pub form: Form,
    handler: Box<dyn FormHandler>,
    /// The requests whose replies have not come yet.
    awaited: Vec<Ticket>,
}

/// All that a field holds, to tell whether a key changed it.
fn contents(field: &Field) -> (String, usize) {
    (field.value().to_owned(), field.chosen().len())
}

impl App {
    pub(in crate::console) fn open_form(&mut self, form: Form, handler: impl FormHandler + 'static) {
        self.form = Some(OpenForm {
            form,
            handler: Box::new(handler),
            awaited: Vec::new(),
        });
        self.call_handler(|handler, form, context| handler.opened(form, context));
    }

    pub(in crate::console) fn handle_form_key(&mut self, event: KeyEvent) -> CommandResult {
        let max_scroll = self.overlay_scroll_range().max_scroll;
        self.edit_form(|form| form.handle_key(event, max_scroll))
    }

    pub(in crate::console) fn handle_form_paste(&mut self, text: &str) -> CommandResult {
        self.edit_form(|form| form.paste(text).map(|()| Intent::Nothing))
    }

    /// Applies the operator's input, and tells the handler what came of it.
    fn edit_form(&mut self, edit: impl FnOnce(&mut Form) -> Result<Intent, Hint>) -> CommandResult {
        let Some(OpenForm { form, .. }) = &mut self.form else {
            return Ok(());
        };

        let (index, before) = (form.focus, form.fields.get(form.focus).map(contents));
        let is_confirmation = form.fields.is_empty();
        let intent = edit(form);

        if let Some(field) = form.fields.get_mut(index)
            && before != Some(contents(field))
        {
            // An error from a failed submit is about the new value, and must stay.
            if intent.is_ok() {
                field.error = None;
            }
            form.message = None;
            let key = field.key.clone();
            self.call_handler(|handler, form, context| handler.changed(&key, form, context));
        }

        match intent? {
            Intent::Nothing => {}
            Intent::Submit => {
                if is_confirmation {
                    self.require_pause()?;
                }
                // The form's next step may be a confirmation.
                self.awaits_pause = true;
                self.call_handler(|handler, form, context| {
                    form.message = None;
                    handler.submitted(form, context);
                });
            }
            Intent::Dismiss => self.call_handler(|handler, form, context| handler.dismissed(form, context)),
        }
        Ok(())
    }

    pub(in crate::console) fn handle_form_reply(&mut self, tag: FormTag, reply: Result<Reply>) {
        let open = self.form.as_mut().filter(|open| open.awaited.contains(&tag.ticket));
        match open {
            Some(open) => {
                open.awaited.retain(|ticket| *ticket != tag.ticket);
                self.call_handler(|handler, form, context| handler.replied(tag.ticket, reply, form, context));
            }
            None if tag.is_action => self.tell(reply.map(|_| "done; the Audit view has the result".into())),
            None => {}
        }
    }

    /// Stops waiting for replies that may never come.
    pub(in crate::console) fn forget_form_requests(&mut self) {
        let awaited = self.form.as_mut().map(|open| std::mem::take(&mut open.awaited));
        for ticket in awaited.unwrap_or_default() {
            let lost = Problem::unavailable("the engine did not answer; check what was done before you try again");
            self.call_handler(|handler, form, context| handler.replied(ticket, Err(lost), form, context));
        }
    }

    /// The form is taken out of the console meanwhile, so that the handler can change both.
    fn call_handler(&mut self, call: impl FnOnce(&mut dyn FormHandler, &mut Form, &mut FormContext)) {
        let Some(mut open) = self.form.take() else { return };
        let mut context = FormContext {
            app: self,
            awaited: &mut open.awaited,
            is_closed: false,
        };
        call(open.handler.as_mut(), &mut open.form, &mut context);

        // The handler may have opened another form.
        if !context.is_closed && self.form.is_none() {
            self.form = Some(open);
        }
    }
}
