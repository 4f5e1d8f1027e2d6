//! Writes the engine's state in Prometheus's text format. Each figure is read from the store when it is asked for.

use std::sync::Arc;

use strum::IntoEnumIterator;

use super::Client;
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::callback::State;
use crate::domain::time::elapsed;
use crate::engine::Engine;
use crate::protocol::{GetStatus, Status};

pub async fn render(engine: &Arc<Engine>, actor: Actor) -> Result<String> {
    let client = Client::in_process(engine.clone(), actor);
    let status = client.ask(GetStatus { seen: None }).await?;
    let (totals, oldest_pending) = engine.totals().await?;
    let mut page = Page::default();

    let mut callbacks = page.gauge("callbacks", "Callbacks on record, by state.");
    for state in State::iter() {
        let total = totals.get(&state).copied().unwrap_or_default();
        callbacks.labelled("state", &state.to_string(), total);
    }

    let waited = oldest_pending.map_or(0, |since| elapsed(since, status.now).as_secs());
    let help = "How long the oldest pending callback has waited.";
    page.gauge("oldest_pending_seconds", help).value(waited);

    write_counts(&mut page, &status);
    write_health(&mut page, &status);
    Ok(page.text)
}

fn write_counts(page: &mut Page, status: &Status) {
    let counts = &status.counts;

    page.gauge("active_jobs", "Jobs that are waiting or running, whoever started them.")
        .value(counts.active_jobs);
    page.gauge("cleanup_pending", "Temporary hosts that are still to be removed.")
        .value(counts.cleanup_pending);

    let help = "Refused calls from sources that were refused in the last 24 hours.";
    page.gauge("refused_calls", help).value(counts.refused);
}

fn write_health(page: &mut Page, status: &Status) {
    let mut paused = page.gauge("type_paused", "1 while launches of this type are paused.");
    for name in &status.types {
        let is_paused = status.pauses.iter().any(|pause| pause.covers(name));
        paused.labelled("type", name, is_paused.into());
    }

    let mut controller_up = page.gauge("controller_up", "1 if the controller answered the last poll.");
    if let Some(controller) = &status.controller {
        let is_up = controller.problem.is_none() && controller.last_ok.is_some();
        controller_up.value(is_up.into());
    }

    page.gauge("replicas", "Replicas that share this store; 0 with SQLite.")
        .value(status.replicas.len() as u64);
    let is_follower = status
        .replicas
        .iter()
        .any(|replica| replica.answering && !replica.leader);
    page.gauge("leader", "1 if this engine launches, polls and sweeps.")
        .value((!is_follower).into());

    page.gauge("alerts", "Faults that need an operator; `hostgate status` names them.")
        .value(status.alerts.len() as u64);
}

#[derive(Default)]
struct Page {
    text: String,
}

impl Page {
    /// Writes a gauge's header. Its samples follow.
    fn gauge(&mut self, name: &'static str, help: &str) -> Gauge<'_> {
        self.text += &format!("# HELP hostgate_{name} {help}\n# TYPE hostgate_{name} gauge\n");
        Gauge { page: self, name }
    }
}

struct Gauge<'a> {
    page: &'a mut Page,
    name: &'static str,
}

impl Gauge<'_> {
    fn value(&mut self, value: u64) {
        self.page.text += &format!("hostgate_{} {value}\n", self.name);
    }

    fn labelled(&mut self, label: &str, label_value: &str, value: u64) {
        let escaped = label_value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        self.page.text += &format!("hostgate_{}{{{label}=\"{escaped}\"}} {value}\n", self.name);
    }
}
