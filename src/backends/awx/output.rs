//! A job's output, rebuilt from its events in a scratch file that all viewers share.
//!
//! The `stdout/` route is no use: above 1 MiB it answers 200 with an apology in place of the output.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::Awx;
use super::http::PAGE_SIZE;
use super::jobs::{events_route, is_settled};
use super::wire::{Event, WORKFLOW_JOB};
use crate::backends::Output;
use crate::domain::{Problem, Result};
use crate::files::DiskSpace;
use crate::net::upstream::MIB;
use crate::secrets::masking::mask;

/// Outputs that nobody is reading make way once there are more than this many.
const KEPT_SPOOLS: usize = 16;
/// The most outputs that may be read at once.
const MOST_SPOOLS: usize = 256;
/// Whoever follows an output asks for it far more often than this.
const IN_USE_FOR: Duration = Duration::from_secs(30);
const LARGEST_OUTPUT: usize = 256 * MIB;
/// What an event counts for at least, so that a stream of empty ones ends too.
const SMALLEST_EVENT: usize = 64;
/// However many people watch a job, the controller is asked this often.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// A long output is fetched in turns of this length, so that its start shows while the rest loads.
const TURN: Duration = Duration::from_millis(400);

struct Spool {
    file: NamedTempFile,
    /// The counter of the last event written. Events are saved out of order, so a gap is waited for.
    counter: u64,
    /// How much of `LARGEST_OUTPUT` is used.
    size: usize,
    settled: bool,
    complete: bool,
    caught_up_at: Option<Instant>,
    /// A workflow's nodes that have been listed.
    listed: Vec<u64>,
}

impl Spool {
    fn append(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() && DiskSpace::at(self.file.path()).is_some_and(|disk| !disk.has_room_for_output(text.len()))
        {
            return Err(Problem::unavailable(
                "the output cannot be shown, since the rest of the disk is kept for the store; free some space",
            ));
        }
        self.file
            .write_all(mask(text).as_bytes())
            .map_err(|error| Problem::io("write", self.file.path(), error))
    }
}

type SharedSpool = Arc<tokio::sync::Mutex<Spool>>;

pub struct Spools {
    folder: PathBuf,
    /// By job, each with when it was last asked for.
    open: parking_lot::Mutex<HashMap<u64, (Instant, SharedSpool)>>,
}

impl Spools {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            open: Default::default(),
        }
    }

    fn of(&self, job: u64) -> Result<SharedSpool> {
        let mut open = self.open.lock();
        if let Some((used, spool)) = open.get_mut(&job) {
            *used = Instant::now();
            return Ok(spool.clone());
        }

        if open.len() >= KEPT_SPOOLS {
            open.retain(|_, (used, _)| used.elapsed() < IN_USE_FOR);
        }
        if open.len() >= MOST_SPOOLS {
            // One that is whole can be fetched again with no reader noticing.
            let is_whole = |spool: &SharedSpool| spool.try_lock().is_ok_and(|spool| spool.complete);
            let whole = open.iter().filter(|(_, (_, spool))| is_whole(spool));
            let oldest = whole.min_by_key(|(_, (used, _))| *used).map(|(job, _)| *job);
            let busy = || {
                Problem::unavailable(format!(
                    "the limit of {MOST_SPOOLS} followed outputs is reached; close some"
                ))
            };
            open.remove(&oldest.ok_or_else(busy)?);
        }

        let file = NamedTempFile::new_in(&self.folder).map_err(|error| Problem::io("write in", &self.folder, error))?;
        let spool = Spool {
            file,
            counter: 0,
            size: 0,
            settled: false,
            complete: false,
            caught_up_at: None,
            listed: Vec::new(),
        };
        let spool = SharedSpool::new(spool.into());
        open.insert(job, (Instant::now(), spool.clone()));
        Ok(spool)
    }
}

impl Awx {
    pub(super) async fn spool_output(&self, id: u64) -> Result<Output> {
        let kind = self.kind_of(id).await?;
        let spool = self.spools.of(id)?;
        let mut spool = spool.lock().await;
        if !spool.complete && spool.caught_up_at.is_none_or(|at| at.elapsed() >= ASK_EVERY) {
            spool.caught_up_at = None;
            if kind == WORKFLOW_JOB {
                self.spool_nodes(id, &mut spool).await?;
            } else {
                self.spool_events(&kind, id, &mut spool).await?;
            }
        }
        Ok(Output {
            path: spool.file.path().into(),
            loading: spool.caught_up_at.is_none(),
            complete: spool.complete,
        })
    }

    async fn spool_events(&self, kind: &str, id: u64, spool: &mut Spool) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < TURN {
            let after = spool.counter.to_string();
            let query = [
                ("counter__gt", after.as_str()),
                ("order_by", "counter"),
                ("no_truncate", "1"),
            ];
            let events: Vec<Event> = self.http.first(&events_route(kind, id), &query, PAGE_SIZE).await?;
            let (mut text, mut counter, mut taken) = (String::new(), spool.counter, 0);
            for event in &events {
                if event.counter <= counter || (event.counter != counter + 1 && !spool.settled) {
                    break;
                }
                (counter, taken) = (event.counter, taken + 1);
                if let Some(stdout) = event.stdout.as_deref().filter(|stdout| !stdout.is_empty()) {
                    text += &stdout.replace("\r\n", "\n");
                    text.push('\n');
                }
            }
            spool.append(&text)?;
            spool.counter = counter;
            spool.size += text.len().max(taken * SMALLEST_EVENT);
            if spool.size > LARGEST_OUTPUT {
                let limit = LARGEST_OUTPUT / MIB;
                spool.append(&format!(
                    "hostgate: the output is over the limit of {limit} MiB; the controller has the rest\n"
                ))?;
                spool.complete = true;
                spool.caught_up_at = Some(Instant::now());
                break;
            }
            if taken >= PAGE_SIZE {
                continue;
            }
            // Events read before the job had settled may lack the last ones, so settling means one more read.
            spool.complete = spool.settled;
            spool.settled = spool.settled || is_settled(&self.detail(kind, id).await?, self.http.clock.now());
            if spool.complete || !spool.settled {
                spool.caught_up_at = Some(Instant::now());
                break;
            }
        }
        Ok(())
    }

    /// A workflow prints nothing itself, so its output names the jobs that do.
    async fn spool_nodes(&self, id: u64, spool: &mut Spool) -> Result<()> {
        let ended = is_settled(&self.detail(WORKFLOW_JOB, id).await?, self.http.clock.now());
        let mut nodes = self.nodes(id).await?;
        // In the order of their start, so that an output that is fetched again reads the same.
        nodes.sort_by_key(|node| node.job);
        for node in nodes {
            if let Some(job) = node.job.filter(|job| !spool.listed.contains(job)) {
                let name = node.summary_fields.job.name.unwrap_or_default();
                spool.append(&format!("started awx:{job}  {name}\n"))?;
                spool.listed.push(job);
            }
        }
        (spool.complete, spool.caught_up_at) = (ended, Some(Instant::now()));
        Ok(())
    }
}
