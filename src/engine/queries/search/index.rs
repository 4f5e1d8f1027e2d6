//! The leader's loop that saves the blocks which searches read.

use std::sync::Arc;
use std::time::Duration;

use super::lines_of;
use super::sources::{AuditTrail, Source};
use crate::domain::Result;
use crate::engine::queries::Queries;
use crate::store::{BlockVersion, Db, SearchBlock, ids_of_block};

const PERIOD: Duration = Duration::from_secs(10);
/// A search waits for one such batch at most.
const BLOCKS_PER_BATCH: usize = 4;
/// With more changes than this during one batch, calls are pouring in, and they need the processor more.
const BUSY_CHANGES: u64 = 20;

struct NewBlock {
    number: u64,
    version: Option<BlockVersion>,
    text: SearchBlock<String>,
}

/// The blocks that have rows and are not saved, but for the last, to which rows are still added.
fn missing_blocks<S: Source>(db: &Db, source: &S) -> Result<Vec<u64>> {
    let saved = db.saved_block_numbers(S::LIST, &source.stamp())?;
    let mut missing = Vec::new();

    let mut from = 0;
    loop {
        while saved.binary_search(&from).is_ok() {
            from += 1;
        }
        let Some(number) = db.next_block(S::LIST, from)? else {
            break;
        };
        if saved.binary_search(&number).is_err() && db.next_block(S::LIST, number + 1)?.is_some() {
            missing.push(number);
        }
        from = number + 1;
    }
    Ok(missing)
}

fn make_block<S: Source>(db: &Db, source: &S, number: u64) -> Result<NewBlock> {
    let ids = ids_of_block(number);
    let (volatile, steady): (Vec<_>, Vec<_>) = source.rows(db, ids.clone())?.into_iter().partition(S::is_volatile);

    let text = SearchBlock {
        count: steady.len() as u64,
        left_out: volatile.iter().map(|row| S::head(row).id).collect(),
        lines: lines_of::<S>(&steady, ids.start),
    };
    Ok(NewBlock {
        number,
        version: db.block_version(S::LIST, number)?,
        text,
    })
}

impl Queries {
    pub async fn run_search_index(self: Arc<Self>) {
        loop {
            self.clock.next_second().await;

            let callbacks = self.save_missing_blocks(|| self.row_context()).await;
            let audit = self.save_missing_blocks(|| |_: &Db| Ok(AuditTrail)).await;
            // Searches stay right without it, so this is no alert.
            if let Err(problem) = callbacks.and(audit) {
                tracing::warn!(%problem, "the search index is not up to date");
            }
            self.clock.sleep(PERIOD).await;
        }
    }

    async fn save_missing_blocks<S: Source, Open>(&self, opener: impl Fn() -> Open) -> Result<()>
    where
        Open: FnOnce(&Db) -> Result<S> + Send + 'static,
    {
        let open = opener();
        let missing = self.store.scan(move |db| missing_blocks(db, &open(db)?)).await?;

        for numbers in missing.chunks(BLOCKS_PER_BATCH).map(<[u64]>::to_vec) {
            let open = opener();
            let make = move |db: &Db| {
                let source = open(db)?;
                let blocks = numbers.into_iter().map(|number| make_block(db, &source, number));
                Ok((source.stamp(), db.revision()?, blocks.collect::<Result<Vec<_>>>()?))
            };
            let (stamp, revision, blocks) = self.store.scan(make).await?;

            let save = move |db: &Db| {
                for block in blocks {
                    if db.block_version(S::LIST, block.number)? == block.version {
                        db.save_block(S::LIST, block.number, &stamp, &block.text)?;
                    }
                }
                db.revision()
            };
            if self.store.write(save).await? > revision + BUSY_CHANGES {
                self.clock.next_second().await;
            }
        }
        Ok(())
    }
}
