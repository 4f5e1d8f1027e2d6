//! The form that spares a temporary host from sweeps and purges, and the dialog that lifts that.

use super::app::App;
use super::commands::CommandResult;
use super::dialog::{Action, Selection, SimpleAction, Target, TargetId, describe};
use super::event::Effect;
use super::form::{Field, Form, FormContext, FormHandler, Ticket};
use super::style::Tone;
use crate::domain::Result;
use crate::domain::time::parse_duration;
use crate::protocol::{KeepHost, PurgeRow, Reply};

const LIFT: SimpleAction = SimpleAction {
    verb: "Stop keeping",
    max_in_flight: 1,
    request: |target, reason| {
        Some(
            KeepHost {
                host: target.row()?.into(),
                keep: false,
                period: None,
                reason,
            }
            .into(),
        )
    },
};

struct KeepForm {
    host_id: String,
}

pub fn open(app: &mut App, host: &PurgeRow) -> CommandResult {
    if let Some(kept) = &host.kept {
        let target = Target::new(TargetId::Row(host.id.clone()), host.name.clone(), kept.to_string());
        app.open_dialog(Selection::of_rows(
            Action::Simple(LIFT),
            "host",
            [Ok(target)].into_iter(),
        )?);
        return Ok(());
    }

    let fields = vec![
        Field::text("for", "For")
            .placeholder("until someone lifts it")
            .hint("a duration, such as 8h or 3d")
            .check(|text| parse_duration(text).map(drop).map_err(|problem| problem.message)),
        Field::text("reason", "Reason").hint("for the audit trail and the next shift"),
    ];
    app.pin_cursor();
    app.open_form(
        Form::new(format!("Keep {}", host.name), "keep", fields),
        KeepForm {
            host_id: host.id.clone(),
        },
    );
    Ok(())
}

impl FormHandler for KeepForm {
    fn submitted(&mut self, form: &mut Form, context: &mut FormContext) {
        let request = KeepHost {
            host: self.host_id.clone(),
            keep: true,
            period: parse_duration(form.text("for")).ok(),
            reason: Some(form.text("reason").into()),
        };
        form.waiting_for = Some("keeping…");
        context.act(|tag| Effect::Ask(tag, request.into()));
    }

    fn replied(&mut self, _: Ticket, reply: Result<Reply>, form: &mut Form, context: &mut FormContext) {
        form.waiting_for = None;

        match reply {
            Ok(reply) => {
                context
                    .app
                    .all_lists_mut()
                    .for_each(|list| list.handle_action_reply(&reply));
                context.app.tell(Ok(describe(&reply)));
                context.close();
            }
            Err(problem) => form.message = Some(Tone::Bad.text(problem)),
        }
    }
}
