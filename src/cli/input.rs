//! What commands read from standard input, or from the person at the terminal.

use std::io::{self, BufRead, IsTerminal, Read, StdinLock};

use super::print;
use crate::domain::{Problem, Result};
use crate::secrets::text::{self, MAX_SECRET_BYTES};
use crate::secrets::{ExposeSecret, Secret};

/// For the answer to a question.
const MAX_LINE_BYTES: u64 = 64 * 1024;
/// For a whole document, such as a stack file.
const MAX_INPUT_BYTES: u64 = 16 * 1024 * 1024;

pub async fn line() -> Result<String> {
    from_stdin(|stdin| {
        let mut line = String::new();
        stdin.take(MAX_LINE_BYTES).read_line(&mut line).map(|_| line)
    })
    .await
}

pub async fn bytes() -> Result<Vec<u8>> {
    let bytes = from_stdin(|stdin| {
        let mut bytes = Vec::new();
        stdin.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = bytes.await?;

    if bytes.len() as u64 > MAX_INPUT_BYTES {
        let limit = MAX_INPUT_BYTES >> 20;
        return Err(Problem::invalid(format!(
            "standard input is over the limit of {limit} MiB; check what is piped in"
        )));
    }
    Ok(bytes)
}

/// Reads without blocking the runtime, so that signals are still heard.
async fn from_stdin<T: Send + 'static>(read: fn(StdinLock<'static>) -> io::Result<T>) -> Result<T> {
    let read = tokio::task::spawn_blocking(move || read(io::stdin().lock()));
    read.await
        .map_err(io::Error::other)
        .flatten()
        .map_err(|error| Problem::invalid(format!("cannot read standard input: {error}")))
}

/// Reads up to a line end that follows some text, along with whatever came with it. The writer may keep the pipe open.
fn read_until_line_end(stdin: StdinLock<'static>) -> io::Result<Vec<u8>> {
    let mut stdin = stdin.take(MAX_SECRET_BYTES + 1);
    let mut bytes = Vec::new();
    loop {
        let count = stdin.fill_buf().map(|chunk| {
            bytes.extend_from_slice(chunk);
            chunk.len()
        })?;
        stdin.consume(count);

        // In UTF-16, half of the line end may still be to come, so the text must decode first.
        let has_line = || crate::files::decode(&bytes).is_ok_and(|text| text.trim_start().contains('\n'));
        if count == 0 || has_line() {
            return Ok(bytes);
        }
    }
}

/// Asks without echo. A pasted key is read to its last line, or the rest of it would go to the shell.
async fn typed(prompt: &'static str) -> Result<Vec<u8>> {
    let typing = tokio::task::spawn_blocking(move || {
        let mut text = rpassword::prompt_password(prompt)?;
        while text.trim_start().starts_with("-----BEGIN") && !text.contains("-----END") {
            text = format!("{text}\n{}", rpassword::read_password()?);
        }
        Ok(text.into_bytes())
    });
    typing
        .await
        .map_err(io::Error::other)
        .flatten()
        .map_err(|error| Problem::invalid(format!("cannot read from the terminal: {error}")))
}

fn unusable(why: String) -> Problem {
    Problem::invalid(format!("cannot take the secret from standard input: {why}"))
}

/// A secret of any number of lines: all of standard input, or typed without echo if that is a terminal.
pub async fn whole_secret(prompt: &'static str) -> Result<Secret> {
    let bytes = if io::stdin().is_terminal() {
        typed(prompt).await?
    } else {
        from_stdin(text::read_limited).await?
    };
    text::decode(&bytes).map_err(unusable)
}

/// A token or password. Of several lines it is the first, which is where password managers print it.
pub async fn secret(prompt: &'static str) -> Result<Secret> {
    let bytes = if io::stdin().is_terminal() {
        typed(prompt).await?
    } else {
        from_stdin(read_until_line_end).await?
    };
    let given = text::decode(&bytes).map_err(unusable)?;
    let given = given.expose_secret();

    let mut lines = text::filled_lines(given);
    let secret = match lines.next() {
        // A comment or the heading of a key must not become a password.
        Some(first) if lines.next().is_some() && !first.starts_with(['#', '-']) && !given.contains('\0') => {
            print::complain("standard input has more than one line; the first is taken as the secret");
            first
        }
        _ => given,
    };
    text::only_line(secret).map_err(unusable)
}
