//! The threads that run reads. Reads that queue up share one snapshot, and so one transaction.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Db;
use super::driver::{Driver, Scope};
use super::error::StoreError;
use crate::clock::Clock;
use crate::domain::Result;

/// It gets an error in place of the `Db` if no transaction could begin, and returns whether it has succeeded.
type Read = Box<dyn FnOnce(Result<&Db>) -> bool + Send>;

#[derive(Clone)]
pub struct Readers(mpsc::Sender<Read>);

impl Readers {
    /// Starts a thread for each driver. They end when the last clone of this is dropped.
    pub fn start(drivers: Vec<Box<dyn Driver>>, clock: &Clock, most_per_snapshot: usize) -> Self {
        let (sender, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));

        for driver in drivers {
            let (queue, clock) = (queue.clone(), clock.clone());
            std::thread::spawn(move || {
                while let Some(reads) = next_reads(&queue, most_per_snapshot) {
                    run_together(reads, driver.as_ref(), &clock);
                }
            });
        }
        Self(sender)
    }

    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let read: Read = Box::new(move |db| {
            // Nobody waits for the result any more, as when a console has closed.
            if sender.is_closed() {
                return db.is_ok();
            }

            let result = db.and_then(work);
            let has_succeeded = result.is_ok();
            let _ = sender.send(result);
            has_succeeded
        });

        self.0.send(read).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }
}

/// All are taken before their snapshot is, so it holds every write that any of them may expect.
fn next_reads(queue: &Mutex<mpsc::Receiver<Read>>, most: usize) -> Option<Vec<Read>> {
    let queue = queue.lock();
    let first = queue.recv().ok()?;
    Some(std::iter::once(first).chain(queue.try_iter()).take(most).collect())
}

fn run_together(reads: Vec<Read>, driver: &dyn Driver, clock: &Clock) {
    let mut is_open = false;
    for read in reads {
        let begun = if is_open { Ok(()) } else { driver.begin(Scope::Read) };
        let db = Db::new(driver, clock.now());

        // A query that fails may spoil the transaction for the rest.
        is_open = read(begun.map(|()| &db).map_err(Into::into));
        if !is_open {
            driver.roll_back(Scope::Read);
        }
    }

    if is_open && driver.commit(Scope::Read).is_err() {
        driver.roll_back(Scope::Read);
    }
}
