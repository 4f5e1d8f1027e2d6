//! Reads from standard input, or from the operator at the terminal.

use std::io::{self, BufRead, IsTerminal, Read, StdinLock};

use super::{Options, print};
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::text::{self, MAX_SECRET_BYTES};
use crate::secrets::{ExposeSecret, Secret};

/// For the answer to a question.
const MAX_LINE_BYTES: u64 = 64 * 1024;
/// For a whole document, such as a stack file.
const MAX_DOCUMENT_MIB: u64 = 16;
const MAX_DOCUMENT_BYTES: u64 = MAX_DOCUMENT_MIB * 1024 * 1024;

pub fn is_terminal() -> bool {
    io::stdin().is_terminal()
}

/// Whether someone can answer a question. With `--json`, the caller is taken to be a script.
pub fn can_ask(options: &Options) -> bool {
    !options.json && is_terminal()
}

pub async fn line() -> Result<String> {
    from_stdin(|stdin| {
        let mut line = String::new();
        stdin.take(MAX_LINE_BYTES).read_line(&mut line)?;
        Ok(line)
    })
    .await
}

/// All of standard input.
pub async fn document() -> Result<Vec<u8>> {
    let bytes = from_stdin(|stdin| {
        let mut bytes = Vec::new();
        stdin.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
    .await?;

    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Problem::invalid(format!(
            "standard input is over the limit of {MAX_DOCUMENT_MIB} MiB; check what is piped in"
        )));
    }
    Ok(bytes)
}

/// A secret of any number of lines: all of standard input, or what is typed without echo if that is a terminal.
pub async fn multiline_secret(prompt: &'static str) -> Result<Secret> {
    let bytes = if is_terminal() {
        prompt_without_echo(prompt).await?
    } else {
        from_stdin(text::read_limited).await?
    };
    text::decode(&bytes).map_err(unusable_secret)
}

/// A token or a password. Of several lines it takes the first, which is where password managers print it.
pub async fn secret(prompt: &'static str) -> Result<Secret> {
    let bytes = if is_terminal() {
        prompt_without_echo(prompt).await?
    } else {
        from_stdin(read_until_line_end).await?
    };
    let given = text::decode(&bytes).map_err(unusable_secret)?;
    let mut secret = given.expose_secret();

    if let Some(first) = first_of_several_lines(secret) {
        print::warning("standard input has more than one line; the first is taken as the secret");
        secret = first;
    }
    text::only_line(secret).map_err(unusable_secret)
}

fn first_of_several_lines(given: &str) -> Option<&str> {
    let mut lines = text::filled_lines(given);
    let first = lines.next()?;
    lines.next()?;

    // A comment, the heading of a key or a piece of a binary file must not become a password.
    let is_not_a_password = first.starts_with(['#', '-']) || given.contains('\0');
    (!is_not_a_password).then_some(first)
}

fn unusable_secret(why: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("cannot use the secret on standard input: {why}"))
}

/// Reads up to a line end that follows some text, along with whatever came with it. The writer may keep the pipe open.
fn read_until_line_end(stdin: StdinLock<'static>) -> io::Result<Vec<u8>> {
    let mut stdin = stdin.take(MAX_SECRET_BYTES + 1);
    let mut bytes = Vec::new();

    loop {
        let chunk = stdin.fill_buf()?;
        let count = chunk.len();
        if count == 0 {
            return Ok(bytes);
        }
        bytes.extend_from_slice(chunk);
        stdin.consume(count);

        // In UTF-16, half of the line end may still be to come, so the text must decode first.
        if files::decode(&bytes).is_ok_and(|text| text.trim_start().contains('\n')) {
            return Ok(bytes);
        }
    }
}

/// A pasted key is read to its last line, or the rest of it would go to the shell.
async fn prompt_without_echo(prompt: &'static str) -> Result<Vec<u8>> {
    read_on_thread("from the terminal", move || {
        let mut text = rpassword::prompt_password(prompt)?;
        while text.trim_start().starts_with("-----BEGIN") && !text.contains("-----END") {
            text = format!("{text}\n{}", rpassword::read_password()?);
        }
        Ok(text.into_bytes())
    })
    .await
}

async fn from_stdin<T: Send + 'static>(read: fn(StdinLock<'static>) -> io::Result<T>) -> Result<T> {
    read_on_thread("standard input", move || read(io::stdin().lock())).await
}

/// Reads without blocking the runtime, so that signals are still handled.
async fn read_on_thread<T: Send + 'static>(
    source: &str,
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let result = tokio::task::spawn_blocking(read)
        .await
        .map_err(io::Error::other)
        .flatten();
    result.map_err(|error| Problem::invalid(format!("cannot read {source}: {error}")).caused_by(error))
}
