//! `hostgate salt keygen` prints a minion's key pair for Terraform's `external` data source, or deletes it.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::app::salt_keygen::{self, Deleted};
use crate::cli::{Command, Exit, Options, input, print};
use crate::config::salt::DottedName;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::ExposeSecret;

const EXAMPLE_QUERY: &str = r#"{"host": "web1", "site": "dc1"}"#;

/// Make keys for Salt minions that do not exist yet
#[derive(Subcommand)]
#[command(after_help = "Example:\n  echo '{\"host\": \"web1\", \"site\": \"dc1\"}' | hostgate salt keygen")]
pub enum Salt {
    Keygen(Keygen),
}

/// Print the key pair of the minion HOST.SITE.DOMAIN; the first call creates it
///
/// Reads `host` and `site` as JSON on standard input, as Terraform's `external` data source sends them.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  echo '{\"host\": \"web1\", \"site\": \"dc1\"}' | hostgate salt keygen\n  \
    hostgate salt keygen -d web1.dc1"
)]
pub struct Keygen {
    /// Delete this minion's key from the master, and hostgate's copy of its pair; the full minion id works too
    #[arg(short, long, value_name = "HOST.SITE")]
    delete: Option<DottedName>,
    /// The last part of the minion's id [default: salt_keygen.domain, or internal]
    #[arg(long)]
    domain: Option<DottedName>,
}

impl Command for Salt {
    async fn run(self, options: &Options) -> Result<Exit> {
        let Self::Keygen(args) = self;
        let keygen = salt_keygen::Keygen::new(&options.context(), args.domain)?;

        if let Some(name) = args.delete {
            print_deleted(&keygen.delete(name).await?, options)?;
            return Ok(Exit::Success);
        }

        let pair = keygen.pair(read_query().await?).await?;
        print::json(&json!({
            "salt_private_key": indented(pair.private.expose_secret()),
            "salt_public_key": indented(&pair.public),
        }))?;
        Ok(Exit::Success)
    }
}

/// Reads Terraform's query from standard input, and returns `HOST.SITE`.
async fn read_query() -> Result<DottedName> {
    if input::is_terminal() {
        return Err(bad_query("no query was piped in"));
    }

    let text = files::decode(&input::document().await?)?;
    let query: Value = serde_json::from_str(&text)
        .map_err(|error| bad_query(&format!("the query is not JSON ({error})")).caused_by(error))?;

    let host = name_in(&query, "host")?;
    let site = name_in(&query, "site")?;
    host.within(&site)
}

fn name_in(query: &Value, key: &str) -> Result<DottedName> {
    let Some(text) = query[key].as_str() else {
        return Err(bad_query(&format!("the query has no text for `{key}`")));
    };
    text.parse().map_err(|problem: Problem| problem.about(key))
}

fn bad_query(why: &str) -> Problem {
    Problem::invalid(format!("{why}; give {EXAMPLE_QUERY} on standard input"))
}

/// Indents a key as a YAML block, because its placeholder in the cloud-init template starts a line.
fn indented(pem: &str) -> String {
    pem.trim().lines().map(|line| format!("    {line}\n")).collect()
}

fn print_deleted(deleted: &Deleted, options: &Options) -> Result<()> {
    let id = &deleted.id;
    if options.json {
        return print::json(&json!({"id": id, "removed_key": deleted.key, "removed_copy": deleted.had_copy}));
    }

    if deleted.key.is_none() && !deleted.had_copy {
        print::warning(&format!(
            "there was no key for {id}; if it is in another domain, give --domain"
        ));
    }
    Ok(())
}
