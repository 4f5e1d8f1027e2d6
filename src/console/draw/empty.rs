//! What an empty list says to do next.

use ratatui::text::Line;

use super::text::wrapped;
use crate::console::app::{App, HostSource, Screen};
use crate::console::keys::Place;
use crate::console::style::{Text, Tone, plain};
use crate::console::sync::Feed;
use crate::console::table::AnyTable;

fn first_callback(app: &App) -> Vec<Text> {
    let Some(status) = &app.status else { return Vec::new() };
    let mut advice = vec![Tone::Strong.text("No machine has called in yet.")];
    match &status.listener {
        _ if app.site.is_demo => advice.push(plain("The sample machines are about to.")),
        None => advice.push(plain(
            "Nothing is listening for machines; `hostgate serve` or a console that may act does that.",
        )),
        Some(listener) => {
            let profile = if app.site.profile == "default" {
                String::new()
            } else {
                format!(" --profile {}", app.site.profile)
            };
            // The starter's type runs nothing of consequence.
            let callable = || {
                status
                    .types
                    .iter()
                    .filter(|name| !status.type_gates.contains_key(*name))
            };
            let server_type = callable()
                .find(|name| *name == "hello")
                .or(callable().next())
                .map_or("RHEL", String::as_str);
            advice.extend([
                plain("To send a first callback, run this in another terminal:"),
                plain(""),
            ]);
            let script = match listener.fingerprint {
                Some(_) => vec![
                    format!("  hostgate token create first{profile} |"),
                    format!(
                        "    hostgate snippet curl --token-stdin --type {}{profile} | sh",
                        shell_words::quote(server_type)
                    ),
                ],
                None => vec![
                    format!("  TOKEN=$(hostgate token create first{profile})"),
                    format!("  curl {}/v1/callbacks \\", listener.url),
                    "    -H \"Authorization: Bearer $TOKEN\" \\".into(),
                    format!(
                        "    -d server_type={} -d macaddress=52:54:00:ab:cd:ef",
                        shell_words::quote(server_type)
                    ),
                ],
            };
            advice.extend(script.into_iter().map(|line| Tone::Busy.text(line)));
            advice.extend([
                plain(""),
                plain("For real machines, `hostgate snippet` prints what to put on an image."),
            ]);
        }
    }
    advice.extend(
        (status.counts.refused > 0).then(|| Tone::Attention.text("Some calls were refused: press x to see why.")),
    );
    advice.push(plain(match &status.controller {
        Some(feed) => format!("Press 2 for the jobs on {}, or 3 for its inventories.", feed.name),
        None => "To provision through AWX or AAP, run `hostgate login URL`.".into(),
    }));
    advice
}

pub fn advice(app: &App, table: &dyn AnyTable, feed: &Feed) -> Vec<Line<'static>> {
    let awaits_controller = app
        .status
        .as_ref()
        .and_then(|status| status.controller.as_ref())
        .is_some_and(|feed| feed.last_ok.is_none());
    let say = |headline: &str, next: &str| vec![Tone::Strong.text(headline), plain(next)];
    let texts = match (app.place(), app.stack.last()) {
        _ if !feed.problems.is_empty() && table.tally().all == 0 => say(
            "This could not be read.",
            "It is tried again by itself, or press ctrl-r.",
        ),
        _ if feed.loaded_at.is_none() => vec![Tone::Quiet.text("loading…")],
        _ if table.tally().all > 0 && feed.is_paging() => vec![Tone::Quiet.text("looking further back…")],
        _ if table.tally().all > 0 && feed.next.is_some() => say(
            "Nothing matches so far.",
            "Press G to look further back, or esc to clear the filter.",
        ),
        _ if table.tally().all > 0 => say("Nothing matches the filter.", "Press esc to clear it."),
        (Place::Callbacks, _) => first_callback(app),
        (Place::Jobs, _) if awaits_controller => vec![Tone::Quiet.text("waiting for the controller…")],
        (Place::Jobs, _) => say(
            "No jobs yet.",
            "Approve a callback in view 1. Jobs that others start on the controller show here too.",
        ),
        (_, Some(Screen::Hosts(HostSource::Search(_), _))) => say(
            "No inventory has such a host.",
            "A temporary host is there only from its launch until it is cleaned up. Press esc to go back.",
        ),
        (Place::Hosts, _) => say("This inventory has no hosts.", "Press esc to go back."),
        (Place::Types, _) => say(
            "No server types yet.",
            "Press e to add a [types.NAME] table, or run `hostgate types import provision.yml`.",
        ),
        (Place::Cleanup, _) => say(
            "No temporary hosts are left.",
            "Those of failed jobs stay, and show here until you purge them.",
        ),
        (Place::Refusals, _) => say(
            "No call has been refused.",
            "A machine that is in neither list has not reached the listener: check its URL and the firewall.",
        ),
        _ => say(
            "Nothing is on record yet.",
            "Calls, decisions and removals show here as they happen.",
        ),
    };
    [Line::default()]
        .into_iter()
        .chain(
            texts
                .iter()
                .flat_map(|text| wrapped("   ".into(), text, app.size.0.into())),
        )
        .collect()
}
