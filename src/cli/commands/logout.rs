//! `hostgate logout` forgets a profile's credential.

use clap::Args;
use serde_json::json;

use crate::app::logout;
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;

/// Forget this profile's credential
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate logout --profile staging")]
pub struct Logout {}

impl Command for Logout {
    async fn run(self, options: &Options) -> Result<Exit> {
        let forgotten = logout::run(&options.context()).await?;

        let sentence = match forgotten.first() {
            Some(reference) => format!(
                "forgot {}; it stays valid on the server until it is revoked there",
                reference.label()
            ),
            None => "not logged in".to_owned(),
        };
        print::outcome(options, &json!({"forgotten": forgotten}), &sentence)?;
        Ok(Exit::Success)
    }
}
