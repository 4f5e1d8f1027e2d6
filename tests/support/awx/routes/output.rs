//! A job's output, as events and as one text, each with its own way of holding some back.

use jiff::Timestamp;
use serde_json::json;

use crate::support::awx::http::{Answer, Reply, Request};
use crate::support::awx::state::State;
use crate::support::awx::{job_rows, play, query};

const EVENT_CHARACTERS: usize = 1024;
const LARGEST_STDOUT: usize = 1 << 20;

pub fn events(state: &mut State, request: &Request, id: u64) -> Answer {
    let mut page = query::page(&job_rows::EVENT, request, state.jobs[&id].saved_events())?;
    for row in page["results"].as_array_mut().into_iter().flatten() {
        let created: Timestamp = serde_json::from_value(row["created"].take()).expect("an event has a time");
        row["created"] = state.time(created).into();
    }
    if !request.flag("no_truncate") {
        for row in page["results"].as_array_mut().into_iter().flatten() {
            let stdout = row["stdout"].as_str().unwrap_or_default();
            if stdout.chars().count() > EVENT_CHARACTERS {
                let kept: String = stdout.chars().take(EVENT_CHARACTERS - 1).collect();
                row["stdout"] = format!("{kept}…\x1b[0m").into();
            }
        }
    }
    Ok(Reply::ok(page))
}

pub fn stdout(state: &mut State, request: &Request, id: u64) -> Answer {
    let parts = state.jobs[&id].saved_events().filter_map(|row| row["stdout"].as_str());
    let mut text: String = parts
        .filter(|part| !part.is_empty())
        .map(|part| part.replace("\r\n", "\n") + "\n")
        .collect();
    let format = request.param("format").unwrap_or_default();
    let too_large = text.len() > LARGEST_STDOUT && !format.ends_with("_download");
    if too_large {
        text = format!(
            "Standard Output too large to display ({} bytes), only download supported for sizes over \
             {LARGEST_STDOUT} bytes.",
            text.len()
        );
    }
    Ok(match format.as_str() {
        "txt" | "txt_download" => Reply::text(200, "text/plain; charset=utf-8", play::unpaint(&text)),
        "ansi" | "ansi_download" => Reply::text(200, "text/plain; charset=utf-8", text),
        "json" => {
            let lines: Vec<&str> = text.split_inclusive('\n').collect();
            let bound = |name| {
                request
                    .param(name)
                    .filter(|_| !too_large)
                    .and_then(|line| line.parse().ok())
            };
            let end = bound("end_line").unwrap_or(usize::MAX).min(lines.len());
            let start = bound("start_line").unwrap_or(0).min(end);
            let range = json!({ "start": start, "end": end, "absolute_end": lines.len() });
            Reply::ok(json!({ "range": range, "content": lines[start..end].concat() }))
        }
        _ => Reply::html(200, "Job Stdout", &play::unpaint(&text)),
    })
}
