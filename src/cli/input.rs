//! What commands read from standard input, or from the person at the terminal.

use std::io::{self, IsTerminal};

use crate::domain::{Problem, Result};
use crate::secrets::{self, Secret};

pub async fn line() -> Result<String> {
    from_stdin(|stdin, line| stdin.read_line(line)).await
}

pub async fn bytes() -> Result<Vec<u8>> {
    from_stdin(io::Read::read_to_end).await
}

/// Reads without blocking the runtime, so that signals are still heard.
async fn from_stdin<T: Default + Send + 'static>(read: fn(&mut io::Stdin, &mut T) -> io::Result<usize>) -> Result<T> {
    let read = tokio::task::spawn_blocking(move || {
        let mut input = T::default();
        read(&mut io::stdin(), &mut input).map(|_| input)
    });
    read.await
        .map_err(io::Error::other)
        .flatten()
        .map_err(|error| Problem::invalid(format!("cannot read standard input: {error}")))
}

/// A secret from standard input, or typed without echo if that is a terminal.
pub async fn secret(prompt: &'static str) -> Result<Secret> {
    let text = if io::stdin().is_terminal() {
        let typed = tokio::task::spawn_blocking(move || rpassword::prompt_password(prompt)).await;
        typed
            .map_err(io::Error::other)
            .flatten()
            .map_err(|error| Problem::invalid(format!("cannot read from the terminal: {error}")))?
    } else {
        line().await?
    };
    secrets::from_line(&text)
        .ok_or_else(|| Problem::invalid("the secret is empty; pipe it to standard input, or type it"))
}
