//! The steps after a job, on a real AWX: the next stage and the hand-over, beside their bare requests.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::commands::{Controller, TEMPLATE};
use crate::fixture::route;
use crate::measure::{median, millis, report, timed};
use crate::support::rig::{Rig, text};

const ROUNDS: u16 = 5;
const ALLOWANCE: Duration = Duration::from_secs(1);
const FEW: u16 = 20;
const MANY: u16 = 200;

fn time_of(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// When each entry with this action was made.
fn times_of(callback: &Value, action: &str) -> Vec<Timestamp> {
    let entries = callback["timeline"].as_array().unwrap().iter();
    entries
        .filter(|entry| entry["action"] == action)
        .map(|entry| time_of(&entry["at"]))
        .collect()
}

fn report_delay(work: &str, ours: Duration, bare: Duration) {
    let more = ours.saturating_sub(bare);
    let figure = format!(
        "{}; bare requests {}; {} more",
        millis(ours),
        millis(bare),
        millis(more)
    );
    report(work, figure, "at most 1 s more", more <= ALLOWANCE);
}

/// What any client must ask to learn that a job has ended, and what it did on its host.
fn bare_verdict(controller: &Controller, job: &Value) -> Duration {
    let read = |below| controller.bare(Method::GET, &route(job, below), None);
    read("") + read("job_host_summaries/")
}

/// From the controller's own time for a job's end, to the next launch or the hand-over being on record.
fn steps(controller: &Controller, rig: &Rig, production: &Value, web: &Value) {
    let awx = &controller.awx;
    let mut samples = Vec::new();

    for round in 1..=ROUNDS {
        let id = rig.start("staged", round);
        // Asking sooner would take the processor from what is measured.
        std::thread::sleep(Duration::from_secs(20));
        let callback = rig.wait_for(&id, "cleanup", "removed");
        controller.settle();

        let job = |index: usize| awx.get(&format!("jobs/{}/", &text(&callback["jobs"][index])["awx:".len()..]));
        let (first, second) = (job(0), job(1));
        let since_end = |job: &Value, at: Timestamp| at.duration_since(time_of(&job["finished"])).unsigned_abs();

        let name = format!("bare{round}");
        let host = json!({"name": name, "variables": r#"{"ansible_host": "127.0.0.1"}"#});
        let mut bare_handover = bare_verdict(controller, &second);
        bare_handover += controller.bare(Method::POST, &route(web, "hosts/"), Some(host));
        bare_handover += controller.bare(Method::GET, &route(production, &format!("hosts/?name={name}")), None);

        let launch = json!({"limit": name, "inventory": production["id"]});
        let bare_stage = bare_verdict(controller, &first)
            + controller.bare(Method::POST, &route(&controller.template, "launch/"), Some(launch));
        controller.settle();

        samples.push([
            since_end(&first, times_of(&callback, "launch")[1]),
            bare_stage,
            since_end(&second, times_of(&callback, "hand_over")[0]),
            bare_handover,
        ]);
    }

    let [stage, bare_stage, handover, bare_handover] =
        [0, 1, 2, 3].map(|index| median(samples.iter().map(|sample| sample[index])));
    report_delay("a job's end to the next stage", stage, bare_stage);
    report_delay("a job's end to the hand-over", handover, bare_handover);
}

/// The job is the command `true`, so that the time is that of the approvals and the hand-overs.
fn many(rig: &Rig) {
    let mut numbers = 100..;
    let mut hand_over = |count: u16| {
        let ids = Vec::from_iter(
            numbers
                .by_ref()
                .take(count.into())
                .map(|number| rig.call("quick", number)),
        );
        let mut command = rig.command(&["approve", "--wait"]);
        timed(|| assert!(command.args(ids).output().unwrap().status.success()))
    };

    let (few, many) = (
        median([hand_over(FEW), hand_over(FEW), hand_over(FEW)]),
        hand_over(MANY),
    );
    let ratio = many.div_duration_f64(few);
    let figure = format!(
        "{}; {FEW} of them {}; {ratio:.1} times as long",
        millis(many),
        millis(few)
    );
    report(&format!("{MANY} hand-overs"), figure, "within 12", ratio <= 12.0);
}

pub fn run(controller: &Controller) {
    let (production, web) = controller.awx.add_production();
    let handover = "handover = { inventory = \"Production\", groups = [\"web\"], name = \"web{n:03}\" }";
    let rig = Rig::new(controller.awx.site(&format!(
        "[types.staged]\ntemplate = \"{TEMPLATE}\"\nthen = [{{ template = \"{TEMPLATE}\" }}]\n{handover}\n\
         [types.quick]\ncommand = [\"true\"]\n{handover}"
    )));

    steps(controller, &rig, &production, &web);
    many(&rig);
}
