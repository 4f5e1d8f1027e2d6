//! Shows a use case's progress: its messages, its jobs' output, and spinners and bars on standard error.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{logging, print};
use crate::app::wait::{self, Waiting};
use crate::app::{Progress, Session};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::domain::text::printable;
use crate::protocol::CallbackRow;

const TICK: Duration = Duration::from_millis(120);

/// The callback to which use cases report.
pub fn printer(json: bool) -> Arc<dyn Fn(Progress<'_>) + Send + Sync> {
    let current_spinner = Mutex::new(None);

    Arc::new(move |progress| match progress {
        // With --json, standard output holds the result alone.
        Progress::Output(line) if json => print::note(line),
        // The job goes on even if nobody reads its output.
        Progress::Output(line) => drop(print::line(line)),
        Progress::Note(text) => print::note(text),
        Progress::Warning(text) => print::warning(text),
        Progress::StepStarted(name) => *current_spinner.lock() = Some(spinner(name)),
        Progress::StepEnded => *current_spinner.lock() = None,
    })
}

/// A spinner, which clears itself when it is dropped.
pub fn spinner(name: &str) -> ProgressBar {
    animate(ProgressBar::new_spinner(), name, "{spinner} {prefix} {elapsed}")
}

/// A bar, which clears itself when it is dropped.
pub fn bar(name: &str, steps: usize) -> ProgressBar {
    let template = "{spinner} {prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}";
    animate(ProgressBar::new(steps as u64), name, template)
}

fn animate(bar: ProgressBar, name: &str, template: &str) -> ProgressBar {
    // An animation would garble the lines of a log on the same terminal.
    if !io::stderr().is_terminal() || logging::is_requested() {
        return ProgressBar::hidden();
    }

    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_prefix(name.to_owned());
    bar.enable_steady_tick(TICK);
    bar
}

/// Shows a bar until these callbacks have ended, and returns them.
pub async fn wait_for_callbacks(session: &Session, ids: Vec<CallbackId>) -> Result<Vec<CallbackRow>> {
    let bar = bar("provisioning", ids.len());
    let mut last_message = String::new();

    let show = |waiting: Waiting<'_>| {
        bar.set_position(waiting.ended as u64);
        let Some(row) = waiting.first_open else {
            return;
        };

        let message = format!("{} {}: {}", row.host_name, row.state, row.note());
        // With no bar, the message is printed, because a silent wait looks like a hang.
        if bar.is_hidden() && message != last_message {
            print::note(&message);
        }
        bar.set_message(printable(&message).into_owned());
        last_message = message;
    };
    wait::for_callbacks(session, ids, show).await
}
