//! Writes to standard output and standard error. Text from outside is escaped here, so that it cannot steer a terminal.

use std::io::{self, Write};

use serde::Serialize;

use super::{Exit, Options, logging};
use crate::domain::text::{is_unprintable, printable};
use crate::domain::{Problem, Result};
use crate::secrets::masking::mask;

/// Writes text that is already safe. Returns false once nobody is reading, as under `| head`.
pub fn raw(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Problem::unavailable(format!("cannot write the output: {error}")).caused_by(error)),
    }
}

pub fn line(text: &str) -> Result<()> {
    raw(&format!("{}\n", printable(text)))?;
    Ok(())
}

/// Writes a line for the operator to standard error, apart from the output that a script reads.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Like `note`, but the cursor stays on the line, for the answer.
pub fn prompt(text: &str) {
    let _ = write!(io::stderr(), "{} ", printable(text));
}

/// Like `note`, with the program's name in front.
pub fn warning(text: &str) {
    note(&format!("hostgate: {text}"));
}

/// Writes a problem's message to standard error. With `HOSTGATE_LOG=debug`, its code and its causes follow.
pub fn problem(problem: &Problem) {
    warning(&problem.message);
    if !logging::is_debug() {
        return;
    }

    note(&format!("  code: {}", problem.code));
    for cause in problem.causes() {
        // A cause comes from a library or another system, so nothing has masked it yet.
        note(&format!("  caused by: {}", mask(&cause.to_string())));
    }
}

/// Reports the sources that a list could not read. The command fails if there are any.
pub fn problems(problems: &[Problem]) -> Exit {
    problems.iter().for_each(problem);
    Exit::success_if(problems.is_empty())
}

/// Pretty JSON with every control character escaped.
pub fn json_text(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Problem::unavailable(format!("cannot write the result as JSON: {error}")).caused_by(error))?;
    if text.is_ascii() && !text.contains('\x7f') {
        return Ok(text);
    }

    // JSON leaves the control characters above ASCII as they are, and some terminals obey them.
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        if c != '\n' && is_unprintable(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw(&(json_text(value)? + "\n"))?;
    Ok(())
}

/// Prints the result of an action: `value` with `--json`, and otherwise the sentence.
pub fn outcome(options: &Options, value: &impl Serialize, sentence: &str) -> Result<()> {
    if options.json { json(value) } else { line(sentence) }
}

/// Prints a file that hostgate has generated: `value` with `--json`, and otherwise the text as it is.
pub fn document(options: &Options, value: &impl Serialize, text: &str) -> Result<()> {
    if options.json {
        return json(value);
    }
    raw(text)?;
    Ok(())
}
