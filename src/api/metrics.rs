//! The engine's state in Prometheus's text format. Each figure is read from the store when it is asked for.

use std::sync::Arc;

use strum::IntoEnumIterator;

use super::Client;
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::callback::State;
use crate::domain::time::elapsed;
use crate::engine::Engine;
use crate::protocol::GetStatus;

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let samples: String = samples
        .into_iter()
        .map(|(labels, value)| format!("hostgate_{name}{labels} {value}\n"))
        .collect();
    format!("# HELP hostgate_{name} {help}\n# TYPE hostgate_{name} gauge\n{samples}")
}

fn label(name: &str, value: &str) -> String {
    format!(
        "{{{name}=\"{}\"}}",
        value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
    )
}

pub async fn render(engine: &Arc<Engine>, actor: Actor) -> Result<String> {
    let status = Client::in_process(engine.clone(), actor)
        .ask(GetStatus { seen: None })
        .await?;
    let (totals, oldest_pending) = engine.totals().await?;
    let one = |value: u64| [(String::new(), value)];
    let by_state = State::iter().map(|state| {
        (
            label("state", &state.to_string()),
            totals.get(&state).copied().unwrap_or_default(),
        )
    });
    let paused = status.types.iter().map(|name| {
        (
            label("type", name),
            status.pauses.iter().any(|pause| pause.covers(name)).into(),
        )
    });
    let controller_up = status
        .controller
        .iter()
        .map(|feed| (String::new(), (feed.problem.is_none() && feed.last_ok.is_some()).into()));
    let waited = oldest_pending.map_or(0, |since| elapsed(since, status.now).as_secs());
    Ok([
        gauge("callbacks", "Callbacks on record, by state.", by_state),
        gauge(
            "oldest_pending_seconds",
            "How long the oldest pending callback has waited.",
            one(waited),
        ),
        gauge(
            "active_jobs",
            "Jobs that are waiting or running, whoever started them.",
            one(status.counts.active_jobs),
        ),
        gauge(
            "cleanup_pending",
            "Temporary hosts that are still to be removed.",
            one(status.counts.cleanup_pending),
        ),
        gauge(
            "refused_calls",
            "Refused calls from sources that were refused in the last 24 hours.",
            one(status.counts.refused),
        ),
        gauge("type_paused", "1 while launches of this type are held.", paused),
        gauge(
            "controller_up",
            "1 if the controller answered the last poll.",
            controller_up,
        ),
        gauge(
            "alerts",
            "Faults that need an operator; `hostgate status` names them.",
            one(status.alerts.len() as u64),
        ),
    ]
    .concat())
}
