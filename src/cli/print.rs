//! Everything that commands write. Outside text is made harmless here, on its way out.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::session::Session;
use super::{Exit, Options};
use crate::domain::text::{is_unprintable, printable};
use crate::domain::{Problem, Result};

/// Writes text that is already safe. Returns false once nobody is reading, as under `| head`.
pub fn raw(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Problem::unavailable(format!("cannot write the output: {error}"))),
    }
}

pub fn line(text: &str) -> Result<()> {
    raw(&format!("{}\n", printable(text))).map(drop)
}

/// Something for the person, kept apart from the output that a script reads.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// A line of a running job. With --json, standard output holds the result alone. A reader that has gone stops nothing.
pub fn progress_line(options: &Options, text: &str) {
    if options.json { remark(text) } else { drop(line(text)) }
}

pub fn complain(text: &str) {
    remark(&format!("hostgate: {text}"));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(|error| Problem::unavailable(error.to_string()))?;
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        // JSON leaves the controls above ASCII as they are, and some terminals obey them.
        if c != '\n' && is_unprintable(c) { safe += &format!("\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    raw(&(safe + "\n")).map(drop)
}

/// Aligned columns. The last is not padded, so it can be long.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    let widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or_default());
    let padded = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    raw(&rows.iter().map(padded).collect::<String>()).map(drop)
}

/// A list as JSON or as a table. `if_empty` says what to do next.
pub fn list<T: Serialize, const N: usize>(
    options: &Options,
    rows: &[T],
    if_empty: &str,
    header: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    match rows {
        _ if options.json => json(&rows),
        [] => {
            remark(if_empty);
            Ok(())
        }
        _ => columns(std::iter::once(header.map(String::from)).chain(rows.iter().map(cells))),
    }
}

/// The result of one action, as JSON or as a sentence.
pub fn outcome(options: &Options, value: &impl Serialize, sentence: &str) -> Result<Exit> {
    if options.json { json(value) } else { line(sentence) }.map(|()| Exit::Success)
}

/// Reports the places that a listing could not read.
pub fn gaps(problems: &[Problem]) -> Exit {
    problems.iter().for_each(|problem| complain(&problem.message));
    Exit::success_if(problems.is_empty())
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

/// A bar, or with no `steps` a spinner, on standard error if that is a terminal. It clears itself when dropped.
pub fn progress(what: &str, steps: Option<usize>) -> ProgressBar {
    let (bar, template) = match steps {
        _ if !io::stderr().is_terminal() => return ProgressBar::hidden(),
        Some(steps) => (ProgressBar::new(steps as u64), "{spinner} {prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}"),
        None => (ProgressBar::new_spinner(), "{spinner} {prefix} {elapsed}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_prefix(what.to_owned());
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// Asks for something that may take a while.
pub async fn patiently<A: crate::protocol::Ask>(session: &Session, what: &str, request: A) -> Result<A::Reply> {
    let _spinner = progress(what, None);
    session.ask(request).await
}
