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

/// Pretty JSON that cannot steer a terminal.
pub fn json_text(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value).map_err(|error| Problem::unavailable(error.to_string()))?;
    if text.is_ascii() && !text.contains('\x7f') {
        return Ok(text);
    }

    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        // JSON leaves the controls above ASCII as they are, and some terminals obey them.
        if c != '\n' && is_unprintable(c) {
            safe += &format!("\\u{:04x}", u32::from(c))
        } else {
            safe.push(c)
        }
    }
    Ok(safe)
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw(&(json_text(value)? + "\n")).map(drop)
}

/// The width of each column of a table.
struct Widths<const N: usize>([usize; N]);

impl<const N: usize> Widths<N> {
    fn fit(&mut self, row: &[String; N]) {
        for (width, cell) in self.0.iter_mut().zip(row) {
            *width = printable(cell).width().max(*width);
        }
    }

    /// The last cell is not padded, so it can be long.
    fn line(&self, row: &[String; N]) -> String {
        let mut line = String::new();
        for (cell, width) in row.iter().map(|cell| printable(cell)).zip(self.0) {
            line += &cell;
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        format!("{}\n", line.trim_end())
    }
}

/// Aligned columns.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let rows = Vec::from_iter(rows);
    let mut widths = Widths([0; N]);
    rows.iter().for_each(|row| widths.fit(row));

    raw(&rows.iter().map(|row| widths.line(row)).collect::<String>()).map(drop)
}

/// Prints a list in parts, as JSON or as a table. All parts are measured before the first is written.
pub struct ListWriter<'a, T, const N: usize> {
    json: bool,
    header: [String; N],
    cells: &'a dyn Fn(&T) -> [String; N],
    widths: Widths<N>,
    has_begun: bool,
}

impl<'a, T: Serialize, const N: usize> ListWriter<'a, T, N> {
    pub fn new(options: &Options, header: [&str; N], cells: &'a dyn Fn(&T) -> [String; N]) -> Self {
        let widths = Widths(header.map(str::width));
        Self {
            json: options.json,
            header: header.map(String::from),
            cells,
            widths,
            has_begun: false,
        }
    }

    pub fn measure(&mut self, rows: &[T]) {
        if !self.json {
            rows.iter().for_each(|row| self.widths.fit(&(self.cells)(row)));
        }
    }

    /// Returns false once nobody is reading.
    pub fn write(&mut self, rows: &[T]) -> Result<bool> {
        if rows.is_empty() {
            return Ok(true);
        }

        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if self.json {
            let array = json_text(&rows)?;
            let items = &array["[".len()..array.len() - "\n]".len()];
            return raw(&format!("{}{items}", if is_first { "[" } else { "," }));
        }

        let header = is_first.then(|| self.widths.line(&self.header));
        let lines = rows.iter().map(|row| self.widths.line(&(self.cells)(row)));
        raw(&header.into_iter().chain(lines).collect::<String>())
    }

    /// `if_empty` says what to do next.
    pub fn finish(self, if_empty: &str) -> Result<()> {
        if self.json {
            raw(if self.has_begun { "\n]\n" } else { "[]\n" })?;
        } else if !self.has_begun {
            remark(if_empty);
        }
        Ok(())
    }

    /// For a list that is all in memory.
    pub fn write_whole(mut self, rows: &[T], if_empty: &str) -> Result<()> {
        self.measure(rows);
        self.write(rows)?;
        self.finish(if_empty)
    }
}

/// A list as JSON or as a table. `if_empty` says what to do next.
pub fn list<T: Serialize, const N: usize>(
    options: &Options,
    rows: &[T],
    if_empty: &str,
    header: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    ListWriter::new(options, header, &cells).write_whole(rows, if_empty)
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
    value
        .map(|value| value.to_string())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "-".into())
}

/// A bar, or with no `steps` a spinner, on standard error if that is a terminal. It clears itself when dropped.
pub fn progress(what: &str, steps: Option<usize>) -> ProgressBar {
    let (bar, template) = match steps {
        _ if !io::stderr().is_terminal() => return ProgressBar::hidden(),
        Some(steps) => (
            ProgressBar::new(steps as u64),
            "{spinner} {prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}",
        ),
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
