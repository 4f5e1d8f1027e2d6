//! Benchmarks of the real binary. Each figure is printed beside a peer or a floor from the same run.

#[path = "../../tests/e2e/team/bulk.rs"]
mod bulk;
#[path = "../../tests/live/controller/fixture.rs"]
#[allow(dead_code)]
mod fixture;
#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod history;
mod intake;
mod keys;
mod measure;
mod queue;
mod screens;

fn main() {
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let wanted = |group: &str| named.is_empty() || named.iter().any(|name| name == group);
    if wanted("intake") {
        intake::run();
    }
    if wanted("console") {
        keys::run();
    }
    if wanted("queue") {
        queue::run();
    }
    if wanted("job-folders") {
        history::job_folders();
    }
    if wanted("streaming") {
        history::streaming();
    }
    let (console, commands) = (
        wanted("awx") || wanted("awx-console"),
        wanted("awx") || wanted("awx-commands"),
    );
    if (console || commands) && std::env::var_os("AWX_URL").is_none() {
        println!("awx: not run; set AWX_URL and AWX_TOKEN");
    } else if console || commands {
        let controller = commands::Controller::set_up();
        if console {
            screens::run(&controller);
        }
        if commands {
            commands::run(&controller);
        }
    }
}
