//! Importing a long expected list, and taking calls beside it and a hundred rules.

use std::ops::Range;
use std::time::Duration;

use crate::intake::{load, post, roomy_site};
use crate::measure::{mebibytes, median, millis, report, report_within, timed, try_mebibytes};
use crate::support::site::{Server, Site};

const ROWS: u32 = 100_000;
const RULES: u32 = 100;
const CALLS: u32 = 5000;
const ROUNDS: u32 = 15;

/// A MAC, a serial and a UUID, in no order that an index could gain from.
fn identifiers(number: u32) -> [String; 3] {
    let mixed = number.wrapping_mul(2_654_435_761);
    [
        format!("5254{mixed:08x}"),
        format!("SN{mixed:08X}"),
        format!("{mixed:08x}-7fa8-60fa-8a1b-0123{number:08x}"),
    ]
}

fn write_list(site: &Site, rows: u32) {
    let row = |number| format!("node{number},{},PowerEdge R650,4711\n", identifiers(number).join(","));
    let rows: String = (0..rows).map(row).collect();
    site.write(
        "order.csv",
        &format!("Host Name,MAC,Service Tag,UUID,Model,Order\n{rows}"),
    );
}

/// The time, and the peak memory in MiB, of an import by a command with no engine running.
fn import(site: &Site) -> (Duration, f64) {
    let mut peak = 0.0;
    let took = timed(|| {
        let mut command = site.command(&["expected", "import", "order.csv", "--list", "order", "--type", "web"]);
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        // A process that has ended shows no memory.
        while let Some(now) = try_mebibytes(child.id(), "VmHWM") {
            peak = now;
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(child.wait().unwrap().success());
    });
    (took, peak)
}

fn import_into_new_home(rows: u32) -> Duration {
    median((0..3).map(|_| {
        let site = roomy_site();
        write_list(&site, rows);
        import(&site).0
    }))
}

/// Calls a second. Each of the machines is on the list, if there is one.
fn rate(server: &Server, token: &str, numbers: Range<u32>) -> f64 {
    let call = |number: u32| {
        let ([_, a, b, c], [mac, serial, uuid]) = (number.to_be_bytes(), identifiers(number));
        let facts = format!(r#"{{"serial":"{serial}","uuid":"{uuid}","vendor":"Dell Inc.","model":"PowerEdge R650"}}"#);
        let body = format!(
            r#"{{"server_type":"web","ipaddress":"127.{}.{b}.{c}","macaddress":"{mac}","facts":{facts}}}"#,
            a + 16
        );
        post("/v1/callbacks", token, &body)
    };
    load(server, numbers, "202", call).rate()
}

/// No rule matches, so every call is compared with all of them.
fn add_rules(site: &Site) {
    let rule = |number| {
        format!(
            "[[rules]]\nname = \"rule {number}\"\nthen = \"approve\"\n\
             when = {{ expected = \"order\", model = \"PowerEdge*\", network = \"10.{number}.0.0/16\" }}\n"
        )
    };
    let rules: String = (0..RULES).map(rule).collect();
    site.write("config.toml", &(site.read("config.toml") + &rules));
}

pub fn run() {
    let (plain, listed) = (roomy_site(), roomy_site());
    write_list(&listed, ROWS);
    for work in ["import 100,000 rows", "import them again"] {
        let (took, peak) = import(&listed);
        let figure = format!("{}, {peak:.0} MiB", millis(took));
        report(work, figure, "5 s and 150 MiB", took.as_secs() < 5 && peak < 150.0);
    }
    report_within(
        "import 100,000 rows",
        import_into_new_home(ROWS),
        "10,000",
        import_into_new_home(ROWS / 10),
        12.0,
    );

    add_rules(&listed);
    let engines = [&plain, &listed].map(|site| (site.serve(), site.token(&["rack"])));
    let round = |round: u32| {
        engines
            .each_ref()
            .map(|(server, token)| rate(server, token, round * CALLS..(round + 1) * CALLS))
    };
    let mut rounds = Vec::from_iter((0..ROUNDS).map(round));
    rounds.sort_by(|[a, b], [c, d]| (b / a).total_cmp(&(d / c)));

    let [without, with] = rounds[rounds.len() / 2];
    assert_eq!(listed.json(&["expected", "lists"])[0]["arrived"], ROUNDS * CALLS);
    let memory = mebibytes(engines[1].0.pid(), "VmHWM");
    let figure = format!(
        "{with:.0} a second, {memory:.0} MiB; without them {without:.0}; {:.0}%",
        100.0 * with / without
    );
    report(
        "calls beside 100,000 rows and 100 rules",
        figure,
        "80%",
        with / without >= 0.8,
    );
}
