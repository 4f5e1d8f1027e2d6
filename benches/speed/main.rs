//! Benchmarks of the real binary. Each figure is printed beside a peer or a floor from the same run.

#[path = "../../tests/e2e/team/bulk.rs"]
mod bulk;
#[path = "../../tests/live/controller/fixture.rs"]
#[allow(dead_code)]
mod fixture;
#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod expected;
mod handovers;
mod history;
mod intake;
mod keys;
mod measure;
mod proofs;
mod queue;
mod replicas;
mod screens;

use self::commands::Controller;

type AwxGroup = (&'static str, fn(&Controller));

const AWX_GROUPS: [AwxGroup; 4] = [
    ("awx-console", screens::run),
    ("awx-commands", commands::run),
    ("awx-approval", commands::approval),
    ("awx-handover", handovers::run),
];

fn main() {
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let wanted = |group: &str| named.is_empty() || named.iter().any(|name| name == group);
    if wanted("intake") {
        intake::run();
    }
    if wanted("expected") {
        expected::run();
    }
    if wanted("proofs") {
        proofs::run();
    }
    if wanted("console") {
        keys::run();
    }
    if wanted("queue") {
        queue::run();
    }
    if wanted("replicas") {
        replicas::run();
    }
    if wanted("full-site") {
        replicas::full_site();
    }
    if wanted("job-folders") {
        history::job_folders();
    }
    if wanted("streaming") {
        history::streaming();
    }

    let mut on_awx = Vec::from(AWX_GROUPS);
    on_awx.retain(|(name, _)| wanted("awx") || wanted(name));
    if on_awx.is_empty() {
        return;
    }
    if std::env::var_os("AWX_URL").is_none() {
        return println!("awx: not run; set AWX_URL and AWX_TOKEN");
    }

    let controller = Controller::set_up();
    on_awx.into_iter().for_each(|(_, run)| run(&controller));
}
