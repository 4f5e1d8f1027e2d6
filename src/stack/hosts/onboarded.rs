//! Remembers which of a stack's machines have been onboarded, so that an apply onboards only the new ones.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::{Machine, machines};
use crate::domain::Result;
use crate::files;
use crate::stack::folder::Folder;

const FILE_NAME: &str = "hostgate-onboarded.json";

/// The machines that need no onboarding.
///
/// As a rule they are those in the state before an apply, so everyone who shares that state agrees on them. While any
/// machine still has to be onboarded, the list is kept in a file instead, so that no failure or crash loses track of it.
pub struct OnboardedHosts {
    path: PathBuf,
    done: BTreeSet<String>,
}

fn identities(output: &Value) -> BTreeSet<String> {
    machines(output).iter().flatten().map(Machine::identity).collect()
}

impl OnboardedHosts {
    pub fn open(folder: &Folder, output_before: &Value) -> Result<Self> {
        let path = folder.path.join(FILE_NAME);
        let done = files::read_json(&path)?.unwrap_or_else(|| identities(output_before));
        Ok(Self { path, done })
    }

    pub fn save(&self) -> Result<()> {
        files::write_json(&self.path, &self.done)
    }

    /// The machines in `output` that have not been onboarded, and an error for each one that could not be read.
    pub fn new_among(&self, output: &Value) -> Vec<Result<Machine>> {
        let mut all = machines(output);
        all.retain(|found| match found {
            Ok(machine) => !self.done.contains(&machine.identity()),
            Err(_) => true,
        });
        all
    }

    /// Forgets the machines that have gone, so that one that comes back counts as new.
    pub fn keep_only(&mut self, output: &Value) {
        let present = identities(output);
        self.done.retain(|identity| present.contains(identity));
    }

    pub fn add(&mut self, machine: &Machine) -> Result<()> {
        self.done.insert(machine.identity());
        self.save()
    }

    /// Removes the file. Call this once no machine is left to onboard.
    pub fn close(self) -> Result<()> {
        files::remove_if_present(&self.path).map(drop)
    }
}
