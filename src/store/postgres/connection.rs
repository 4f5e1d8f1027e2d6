//! One connection to PostgreSQL, on which every exchange has a time limit.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{AsyncMessage, Client, Error};

use super::Settings;
use crate::store::error::StoreError;

/// Each statement is planned for its values, since a plan for the usual state or address would scan for a rare one. Every
/// query has an index, which must be used even while the statistics still take its table for a small one.
const SESSION_SETTINGS: &str = "
    SET search_path = hostgate;
    SET default_transaction_isolation = 'read committed';
    SET standard_conforming_strings = on;
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SET plan_cache_mode = force_custom_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off;";
const SETUP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection {
    client: Client,
    /// Moves the bytes. It is polled in place of being spawned, so that dropping it closes the socket at once.
    socket: Fuse<BoxFuture<'static, StoreError>>,
}

impl Connection {
    /// `on_notification` is given the payload of each, but only during `exchange` and `until_lost`.
    pub async fn open(
        settings: &Settings,
        on_notification: impl Fn(&str) + Send + 'static,
    ) -> Result<Self, StoreError> {
        let login = settings.config.connect(settings.tls.clone());
        let Ok(connected) = tokio::time::timeout(settings.login_timeout(), login).await else {
            return Err(no_answer());
        };
        let (client, mut connection) = connected.map_err(login_failure)?;

        let socket = poll_fn(move |context| {
            loop {
                match ready!(connection.poll_message(context)) {
                    Some(Ok(AsyncMessage::Notification(notification))) => on_notification(notification.payload()),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return Poll::Ready(StoreError::Unreachable(cause_of(&error))),
                    None => return Poll::Ready(closed()),
                }
            }
        });
        Ok(Self {
            client,
            socket: socket.boxed().fuse(),
        })
    }

    /// Applies the settings of all sessions, and then `more`. Do this only once a pooler is known to keep sessions apart.
    pub async fn set_up(&mut self, more: &str) -> Result<(), StoreError> {
        self.run_script(SETUP_TIMEOUT, &format!("{SESSION_SETTINGS} {more}"))
            .await
    }

    /// After `StoreError::Unreachable`, the connection is of no more use.
    pub async fn exchange<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, StoreError> {
        if self.socket.is_terminated() {
            return Err(closed());
        }
        tokio::select! {
            biased;
            result = work(&self.client) => Ok(result?),
            lost = &mut self.socket => Err(lost),
            () = tokio::time::sleep(limit) => Err(no_answer()),
        }
    }

    /// Unless they say otherwise, the statements are one transaction, which needs nothing more from this process to end.
    pub async fn run_script(&mut self, limit: Duration, statements: &str) -> Result<(), StoreError> {
        self.exchange(limit, async |client| client.batch_execute(statements).await)
            .await
    }

    pub async fn until_lost(&mut self) -> StoreError {
        if self.socket.is_terminated() {
            return closed();
        }
        (&mut self.socket).await
    }
}

pub fn closed() -> StoreError {
    StoreError::Unreachable("the connection was closed".into())
}

fn no_answer() -> StoreError {
    StoreError::Unreachable("it did not answer in time".into())
}

/// The driver's own message names only the kind of error.
fn cause_of(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(source)) => source.to_string(),
        (None, None) => error.to_string(),
    }
}

fn io_cause(error: &Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

/// Tells what will pass by itself from what someone must mend.
fn login_failure(error: Error) -> StoreError {
    let cause = cause_of(&error);
    let is_tls_fault = |error: &io::Error| error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    let is_class = |classes: &[&str]| {
        let code = error.code().map_or("", SqlState::code);
        classes.iter().any(|class| code.starts_with(class))
    };

    // The driver has no types for the first two.
    let advice = if cause == "database does not allow writes" {
        "it is a standby, or is set to read-only; name the primary in its URL, or list all servers there"
    } else if cause == "server does not support TLS" {
        "turn on `ssl` in PostgreSQL, or on loopback add sslmode=disable to its URL"
    } else if io_cause(&error).is_some_and(is_tls_fault) {
        "use a host name that its certificate has, and give its CA with sslrootcert=FILE in its URL"
    } else if is_class(&["28"]) || cause == "password missing" {
        "check the user and the password in its URL, and pg_hba.conf"
    } else if is_class(&["3D", "42"]) {
        "create the database, with hostgate's user as its owner"
    } else {
        return StoreError::Unreachable(cause);
    };
    StoreError::Unusable(format!("{cause}; {advice}"))
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let cause = cause_of(&error);
        let Some(refusal) = error.as_db_error() else {
            return if error.is_closed() || io_cause(&error).is_some() {
                Self::Unreachable(cause)
            } else {
                Self::Failed(format!("{error}: {cause}").into())
            };
        };

        match *refusal.code() {
            _ if refusal.parsed_severity() != Some(Severity::Error) => Self::Unreachable(cause),
            SqlState::DISK_FULL => Self::Full(cause.into()),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => Self::Damaged(cause.into()),
            SqlState::INSUFFICIENT_PRIVILEGE => Self::Unusable(format!("{cause}; make hostgate's user its owner")),
            _ => Self::Failed(cause.into()),
        }
    }
}
