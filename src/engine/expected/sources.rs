//! Keeps each list that the config names in step with its source. A source that is down keeps its last rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::Expected;
use super::changes::check_machine;
use super::update::replace_rows;
use crate::config::expected::SourceTable;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::expected::{ExpectedList, ListName, ListSource, SourceRows};
use crate::engine::services::LoadedConfig;
use crate::secrets::commands;
use crate::secrets::hashing::sha256;
use crate::secrets::masking::mask;
use crate::store::Db;

/// A source is left alone for this many times as long as it took to read, so that a large one is not read all the time.
const PAUSE_PER_READ: u32 = 10;
/// A source that has timed out took long, and must still be tried again soon.
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// After this, a request gets the rows as they were last read.
const LONGEST_WAIT_OF_REQUEST: Duration = Duration::from_secs(10);
const NO_TABLE: &str = "its table is no longer in the config; drop what is left with `hostgate expected remove`";

pub(super) struct LastRead {
    table: SourceTable,
    ended: Instant,
    took: Duration,
    has_failed: bool,
}

/// Its lock is held during a read, so that everyone who asks meanwhile shares that one.
pub(super) type ReadSlot = Arc<tokio::sync::Mutex<Option<LastRead>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Timer,
    Request,
}

impl LastRead {
    fn pause(&self, occasion: Occasion) -> Duration {
        let pause = match occasion {
            Occasion::Timer => self.table.period().max(self.took * PAUSE_PER_READ),
            // A quick source can be asked as often as anyone likes.
            Occasion::Request if self.took < Duration::from_secs(1) => Duration::ZERO,
            Occasion::Request => self.took * PAUSE_PER_READ,
        };
        if self.has_failed {
            pause.min(LONGEST_PAUSE_AFTER_FAILURE)
        } else {
            pause
        }
    }
}

impl Expected {
    pub async fn run_sources(self: Arc<Self>) {
        let mut known_names = None;

        loop {
            let config = self.config.get();
            let names = Vec::from_iter(config.expected.keys().cloned());
            if known_names.as_ref() != Some(&names) {
                let result = self.empty_lists_without_table(&config).await;
                self.alerts
                    .set_from("expected lists", "a list's rows stay after its table has gone", &result);
                known_names = result.is_ok().then_some(names);
            }

            self.alerts
                .watch(
                    "reading the expected lists",
                    self.read_sources(&config, Occasion::Timer),
                )
                .await;
            self.clock.next_second().await;
        }
    }

    pub(super) async fn read_sources_for_request(&self) {
        let config = self.config.get();
        self.clock
            .timeout(LONGEST_WAIT_OF_REQUEST, self.read_sources(&config, Occasion::Request))
            .await;
    }

    async fn read_sources(&self, config: &LoadedConfig, occasion: Occasion) {
        let reads = config
            .expected
            .iter()
            .map(|(name, table)| self.read_if_due(config, name, table, occasion));
        join_all(reads).await;
    }

    async fn read_if_due(&self, config: &LoadedConfig, name: &ListName, table: &SourceTable, occasion: Occasion) {
        let slot = self.reads.lock().entry(name.clone()).or_default().clone();
        let mut last = slot.lock().await;
        let is_recent = |last: &LastRead| last.table == *table && self.clock.elapsed(last.ended) < last.pause(occasion);
        if last.as_ref().is_some_and(is_recent) {
            return;
        }

        let started = self.clock.instant();
        let Some(rows) = commands::unless_skipped(read_source(config, name, table)).await else {
            return;
        };
        let took = self.clock.elapsed(started);

        let list = ExpectedList::new(name.clone(), table.source(), table.origin());
        let fault = self.change(move |db| save_reading(db, list, rows)).await;
        let fault = fault.unwrap_or_else(|problem| Some(problem.message));
        self.alerts.set_for(
            "sources",
            name,
            fault.as_ref().map(|fault| format!("list {name} {fault}")),
        );

        *last = Some(LastRead {
            table: table.clone(),
            ended: self.clock.instant(),
            took,
            has_failed: fault.is_some(),
        });
    }

    /// Rows that nothing keeps up to date must not go on steering rules.
    async fn empty_lists_without_table(&self, config: &LoadedConfig) -> Result<()> {
        let mut lists = self.store.read(|db| db.expected_lists()).await?;
        lists.retain(|list| list.source != ListSource::Csv && !config.expected.contains_key(&list.name));

        for mut list in lists {
            self.alerts.clear_for("sources", &list.name);
            self.reads.lock().remove(&list.name);
            list.problem = Some(NO_TABLE.into());
            list.content_hash = None;
            self.change(move |db| update_from_source(db, &list, SourceRows::default()))
                .await?;
        }
        Ok(())
    }
}

/// The source's machines that pass the checks of a row.
pub(super) async fn read_source(config: &LoadedConfig, name: &ListName, table: &SourceTable) -> Result<SourceRows> {
    let SourceRows { machines, skipped } = config.backends.source(name)?.machines().await?;
    let mut checked = SourceRows {
        machines: Vec::new(),
        skipped,
    };

    for mut machine in machines {
        let result = check_machine(config, &mut machine, table.server_type.as_deref());
        checked.add(&machine.label(), result.map(|()| machine));
    }
    Ok(checked)
}

/// Returns the rest of the alert, if the source could not be read.
fn save_reading(db: &Db, mut list: ExpectedList, rows: Result<SourceRows>) -> Result<Option<String>> {
    let known = db.expected_list(&list.name)?;

    let rows = match rows {
        Ok(rows) => rows,
        Err(problem) => {
            let mut list = known.unwrap_or(list);
            list.problem = Some(mask(&problem.message).into_owned());
            db.save_expected_list(&list)?;

            let kept = list
                .read_at
                .map_or("has no rows yet".into(), |at| format!("keeps its rows of {at:.0}"));
            return Ok(Some(format!("{kept}: {problem}")));
        }
    };

    list.read_at = Some(db.now());
    list.skipped = rows.skipped.clone();
    list.content_hash = Some(sha256(&serde_json::to_vec(&rows).unwrap_or_default()));
    if known.is_some_and(|known| known.content_hash == list.content_hash) {
        db.save_expected_list(&list)?;
    } else {
        update_from_source(db, &list, rows)?;
    }
    Ok(None)
}

fn update_from_source(db: &Db, list: &ExpectedList, rows: SourceRows) -> Result<()> {
    let change = replace_rows(db, list, rows.machines)?;

    if change.is_any() {
        db.audit(
            ENGINE,
            AuditAction::ImportList,
            &list.name,
            &format!("{change} from {}", list.origin),
        )?;
    }
    Ok(())
}
