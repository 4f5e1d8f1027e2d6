//! `hostgate demo-job` is the program that the demo's server types run.

use clap::Args;

use crate::cli::{Command, Exit, Options};
use crate::demo;
use crate::domain::Result;

/// What the demo's types run
#[derive(Args)]
#[command(hide = true)]
pub struct DemoJob {}

impl Command for DemoJob {
    async fn run(self, _options: &Options) -> Result<Exit> {
        let has_succeeded = demo::run_job().unwrap_or(false);
        Ok(Exit::success_if(has_succeeded))
    }
}
