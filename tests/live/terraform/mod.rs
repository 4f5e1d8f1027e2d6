//! The examples of docs/terraform.md, on OpenTofu and Terraform with an offline provider mirror.

mod ansible;
mod machines;
mod stacks;

use std::path::Path;

use crate::programs::{installed, program, run, site_with_ansible, source};
use crate::support::site::{BINARY, Site};

const PASSWORD: &str = "pa$${word} \"of\" %{the} database";

/// Makes a test for each tool out of each function.
macro_rules! with_both_tools {
    ($($name:ident),* $(,)?) => {
        $(mod $name {
            #[test]
            fn opentofu() {
                super::$name("tofu");
            }

            #[test]
            fn terraform() {
                super::$name("terraform");
            }
        })*
    };
}
use with_both_tools;

/// A home that holds a copy of the examples, and all temporary files too.
fn site_with(tool: &str, config: &str) -> Site {
    let mut site = site_with_ansible(config);
    run(program(&site, "cp").arg("-R").arg(source("docs/terraform/.")).arg(".")).expect(0, "");
    std::fs::create_dir(site.path("tmp")).unwrap();
    let shown = |path: &Path| path.display().to_string();
    let path = format!("{}:{}", shown(Path::new(BINARY).parent().unwrap()), site.env["PATH"]);
    let env = [
        ("PATH", path),
        ("TMPDIR", shown(&site.path("tmp"))),
        ("HOSTGATE_TERRAFORM", shown(&installed("terraform/bin").join(tool))),
        ("TF_CLI_CONFIG_FILE", shown(&installed("terraform/cli.tfrc"))),
        ("CHECKPOINT_DISABLE", "1".into()),
        ("DB_PASSWORD", PASSWORD.into()),
    ];
    site.env.extend(env.map(|(name, value)| (name.to_owned(), value)));
    site
}

/// The names of the home's files that hold any of `words`.
fn files_holding(site: &Site, words: &[&str]) -> Vec<String> {
    let mut grep = program(site, "grep");
    grep.args(["-rlsF", "--devices=skip", "--exclude-dir=providers", "-f", "-", "."]);
    let found = crate::support::site::finish(&mut grep, &words.join("\n")).out;
    let mut names: Vec<String> = found
        .lines()
        .map(|name| name.trim_start_matches("./").to_owned())
        .collect();
    names.sort();
    names
}

fn state_of(site: &Site, folder: &str) -> serde_json::Value {
    serde_json::from_str(&site.read(&format!("{folder}/terraform.tfstate"))).unwrap()
}
