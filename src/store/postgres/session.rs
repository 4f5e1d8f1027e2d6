//! Runs statements for a thread that blocks. Those whose result nobody needs wait, and travel with the next one.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::maybe_done;
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Error, Statement};

use super::cell::{Cell, size_of_all};
use super::connection::{Connection, closed};
use super::{Settings, new_runtime};
use crate::store::Lease;
use crate::store::error::StoreError;

/// It covers the wait for the write lock. A database that has gone is noticed much sooner, by the end of the lease.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_WAITING_STATEMENTS: usize = 512;
const MOST_WAITING_BYTES: usize = 4 << 20;

pub type Rows = Vec<Vec<Cell>>;

#[derive(Default)]
pub struct Answer {
    pub rows: Rows,
    /// How many rows it changed or gave.
    pub count: u64,
}

/// What is made of a statement's text before it is prepared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    AsWritten,
    ReturningId,
    /// Opens the cursor with this number.
    Cursor(usize),
}

struct Request {
    statement: Statement,
    params: Vec<Cell>,
}

pub struct Session {
    // The connection comes before the runtime, so that it is dropped first.
    connection: Connection,
    runtime: Runtime,
    pub lease: Lease,
    prepared: HashMap<(&'static str, Form), Statement>,
    waiting: Vec<Request>,
    waiting_bytes: usize,
}

impl Session {
    /// The session is named after the lease, so that the others can end it once that has lapsed.
    pub fn open(settings: &Settings, lease: Lease, more_settings: &str) -> Result<Self, StoreError> {
        let runtime = new_runtime()?;
        let connect = async {
            let mut connection = Connection::open(settings, |_| {}).await?;
            let name = format!("SET application_name = 'hostgate {}'", lease.id());
            connection.set_up(&format!("{name}; {more_settings}")).await?;
            Ok::<_, StoreError>(connection)
        };

        Ok(Self {
            connection: runtime.block_on(lease.run(connect)).ok_or_else(closed)??,
            runtime,
            lease,
            prepared: HashMap::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
        })
    }

    /// Whether the server closed the connection while it was idle.
    pub fn is_closed(&mut self) -> bool {
        self.runtime.block_on(async {
            // This lets the runtime look at the socket.
            tokio::task::yield_now().await;
            self.connection.until_lost().now_or_never().is_some()
        })
    }

    fn exchange<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T, Error>) -> Result<T, StoreError> {
        let exchange = self.lease.run(self.connection.exchange(EXCHANGE_TIMEOUT, work));
        self.runtime.block_on(exchange).ok_or_else(closed)?
    }

    fn prepare(&mut self, sql: &'static str, form: Form) -> Result<Statement, StoreError> {
        if let Some(statement) = self.prepared.get(&(sql, form)) {
            return Ok(statement.clone());
        }

        let numbered = sql.replace('?', "$");
        let text = match form {
            Form::AsWritten => numbered,
            Form::ReturningId => format!("{numbered} RETURNING id"),
            Form::Cursor(number) => format!("DECLARE rows_{number} NO SCROLL CURSOR FOR {numbered}"),
        };
        let statement = self.exchange(async |client| client.prepare(&text).await)?;
        self.prepared.insert((sql, form), statement.clone());
        Ok(statement)
    }

    fn push(&mut self, sql: &'static str, form: Form, params: Vec<Cell>) -> Result<(), StoreError> {
        let statement = self.prepare(sql, form)?;
        self.waiting_bytes += size_of_all(&params);
        self.waiting.push(Request { statement, params });
        Ok(())
    }

    /// If the statement fails, so does the next `ask`.
    pub fn send(&mut self, sql: &'static str, form: Form, params: Vec<Cell>) -> Result<(), StoreError> {
        self.push(sql, form, params)?;
        if self.waiting.len() >= MOST_WAITING_STATEMENTS || self.waiting_bytes >= MOST_WAITING_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn ask(&mut self, sql: &'static str, form: Form, params: Vec<Cell>) -> Result<Answer, StoreError> {
        self.push(sql, form, params)?;
        self.flush()
    }

    /// Sends all that waits in one round trip. Returns the last answer, or the first failure.
    pub fn flush(&mut self) -> Result<Answer, StoreError> {
        self.flush_and(None)
    }

    /// The next rows of a cursor.
    pub fn fetch(&mut self, cursor: usize, most: usize) -> Result<Rows, StoreError> {
        Ok(self.flush_and(Some(&format!("FETCH {most} FROM rows_{cursor}")))?.rows)
    }

    /// For statements that take no parameters and cannot be prepared, as in a transaction that has failed.
    pub fn run_script(&mut self, script: &str) -> Result<(), StoreError> {
        self.exchange(async |client| client.batch_execute(script).await)
    }

    fn flush_and(&mut self, unprepared: Option<&str>) -> Result<Answer, StoreError> {
        let requests = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;

        self.exchange(async |client| {
            let mut answers = Vec::from_iter(
                requests
                    .iter()
                    .map(|request| Box::pin(maybe_done(run(client, request)))),
            );
            let mut last = pin!(maybe_done(run_unprepared(client, unprepared)));

            // The first poll of each sends it, so this fixes their order.
            for answer in &mut answers {
                let _ = answer.as_mut().now_or_never();
            }
            let _ = last.as_mut().now_or_never();

            let mut latest = Answer::default();
            for mut answer in answers {
                answer.as_mut().await;
                latest = answer.as_mut().take_output().transpose()?.unwrap_or_default();
            }
            last.as_mut().await;
            Ok(last.take_output().transpose()?.flatten().unwrap_or(latest))
        })
    }
}

fn cells_in(row: &tokio_postgres::Row) -> Result<Vec<Cell>, Error> {
    (0..row.len()).map(|column| row.try_get(column)).collect()
}

async fn run(client: &Client, request: &Request) -> Result<Answer, Error> {
    let mut stream = pin!(client.query_raw(&request.statement, &request.params).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        rows.push(cells_in(&row)?);
    }

    Ok(Answer {
        rows,
        count: stream.rows_affected().unwrap_or_default(),
    })
}

async fn run_unprepared(client: &Client, sql: Option<&str>) -> Result<Option<Answer>, Error> {
    let Some(sql) = sql else { return Ok(None) };
    let rows: Rows = client
        .query_typed(sql, &[])
        .await?
        .iter()
        .map(cells_in)
        .collect::<Result<_, _>>()?;

    Ok(Some(Answer {
        count: rows.len() as u64,
        rows,
    }))
}
