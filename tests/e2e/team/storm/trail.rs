//! Holds the audit trail to what the controller really did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::support::awx::{Act, FakeAwx, JobView};
use crate::support::eventually;
use crate::support::site::Site;

const MARKER: &str = "hostgate_marker";

#[derive(Debug, Deserialize)]
struct Entry {
    action: String,
    target: String,
    reason: String,
}

impl Entry {
    /// The first job that its reason names.
    fn job(&self) -> Option<u64> {
        static JOB: LazyLock<Regex> = LazyLock::new(|| Regex::new("awx:([0-9]+)").unwrap());
        JOB.captures(&self.reason).map(|found| found[1].parse().unwrap())
    }

    /// How many hosts a purge's intent or error is about.
    fn hosts(&self) -> usize {
        self.reason
            .split(' ')
            .find_map(|word| word.parse().ok())
            .unwrap_or_default()
    }

    fn is(&self, actions: &[&str]) -> bool {
        actions.contains(&self.action.as_str())
    }
}

/// One temporary host: what the trail says of it, and what the controller did.
#[derive(Default)]
struct History {
    entries: Vec<Entry>,
    jobs: BTreeMap<u64, JobView>,
    canceled: BTreeSet<u64>,
    deletions: usize,
}

type Check = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl History {
    fn count(&self, actions: &[&str]) -> usize {
        self.entries.iter().filter(|entry| entry.is(actions)).count()
    }

    fn check_launches(&self) -> Check {
        let mut recorded: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.is(&["launch"]))
            .map(Entry::job)
            .collect();
        recorded.sort_unstable();
        require(
            recorded.into_iter().eq(self.jobs.keys().copied().map(Some)),
            "launch entries and jobs differ",
        )?;

        let markers: BTreeSet<_> = self
            .jobs
            .values()
            .filter_map(|job| job.extra_vars[MARKER].as_str())
            .collect();
        require(markers.len() == self.jobs.len(), "two jobs have one marker")
    }

    /// `done` and `cancel` speak of the jobs that were launched since the last run ended.
    fn check_endings(&self) -> Check {
        let mut launched: Vec<u64> = Vec::new();
        for entry in &self.entries {
            match entry.action.as_str() {
                "launch" if !entry.reason.contains("started late") => launched.extend(entry.job()),
                "done" => require(
                    launched.iter().any(|job| self.jobs[job].did_work),
                    "done, but no job did the work",
                )?,
                "cancel" => {
                    let job = entry.job().or(launched.last().copied());
                    require(
                        job.is_none_or(|job| self.canceled.contains(&job)),
                        "cancel, but the controller took none",
                    )?
                }
                _ => {}
            }
            if entry.is(&["done", "fail", "retry", "relaunch"]) {
                launched.clear();
            }
        }
        require(
            self.canceled.len() <= self.count(&["cancel", "error"]),
            "a cancel is not on the trail",
        )
    }

    fn check_removals(&self) -> Check {
        let recorded = self.count(&["purge", "remove_host", "replace_host"]);
        // Such an entry says only that the host is gone: a reply was lost, or the host was never added.
        let found_gone = self
            .entries
            .iter()
            .filter(|entry| entry.reason.contains("no longer found"))
            .count();
        require(
            recorded - found_gone <= self.deletions,
            "a removal is on the trail that the controller never made",
        )?;
        require(self.deletions <= recorded, "a removal is not on the trail")
    }

    fn check_intents(&self) -> Check {
        let open = self
            .entries
            .iter()
            .fold(0_usize, |open, entry| match entry.action.as_str() {
                "intent" => open + 1,
                "cancel" | "error" => open.saturating_sub(1),
                _ => open,
            });
        require(open == 0, "an intent has no result")
    }

    fn check(&self) -> Check {
        self.check_launches()?;
        self.check_endings()?;
        self.check_removals()?;
        self.check_intents()
    }

    fn describe(&self) -> String {
        let entries = self
            .entries
            .iter()
            .map(|entry| format!("  {}: {}\n", entry.action, entry.reason));
        let jobs = self.jobs.values().map(|job| {
            format!(
                "  job {} {} is {}; did work: {}\n",
                job.id, job.extra_vars[MARKER], job.status, job.did_work
            )
        });
        let story: String = entries.chain(jobs).collect();
        format!(
            "{story}  cancels taken: {:?}; deletions: {}",
            self.canceled, self.deletions
        )
    }
}

/// A purge's intent and errors are entries of the inventory, and count hosts. Each host that went has its own entry.
fn check_purges(inventory: &History, hosts: &BTreeMap<String, History>) -> Check {
    let total = |action| {
        inventory
            .entries
            .iter()
            .filter(|entry| entry.is(&[action]))
            .map(Entry::hosts)
            .sum::<usize>()
    };
    let purged: usize = hosts.values().map(|host| host.count(&["purge"])).sum();
    require(purged <= total("intent"), "a host was purged with no intent")?;
    require(
        total("intent") <= purged + total("error"),
        "a purge's intent has no result",
    )
}

fn histories(awx: &FakeAwx, site: &Site) -> BTreeMap<String, History> {
    let mut hosts: BTreeMap<String, History> = BTreeMap::new();
    for entry in Vec::<Entry>::deserialize(site.json(&["audit", "--last", "1000000"])).unwrap() {
        hosts.entry(entry.target.clone()).or_default().entries.push(entry);
    }
    for job in awx.launches() {
        hosts.entry(job.limit.clone()).or_default().jobs.insert(job.id, job);
    }
    for act in awx.acts() {
        match act {
            Act::DeletedHost(name) => hosts.entry(name).or_default().deletions += 1,
            Act::AcceptedCancel(job) => drop(hosts.entry(awx.job(job).limit).or_default().canceled.insert(job)),
        }
    }
    hosts
}

/// It waits, since a late job is found, and an intent that a kill cut short is settled, only at a later look.
pub fn assert_true(awx: &FakeAwx, site: &Site, seed: u64) {
    eventually(|| {
        let mut hosts = histories(awx, site);
        let inventory = hosts.remove("Provisioning Servers").unwrap_or_default();
        check_purges(&inventory, &hosts).map_err(|why| format!("seed {seed}: {why}\n{}", inventory.describe()))?;

        let fault = |(host, history): (String, History)| {
            history
                .check()
                .err()
                .map(|why| format!("seed {seed}: {host}: {why}\n{}", history.describe()))
        };
        let faults: Vec<String> = hosts.into_iter().filter_map(fault).take(5).collect();
        require(faults.is_empty(), &faults.join("\n"))
    });
}
