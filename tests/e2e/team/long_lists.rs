//! Lists and logs of any length are printed in the same memory, and in the same form as short ones.

use serde_json::{Value, json};

use super::bulk::{add_audit_entries, copy_first_callback, peak_memory, peak_memory_of, write_long_line};
use super::shared::{API, Api, NOTE, rows};
use crate::support::column;
use crate::support::site::Site;
#[cfg(unix)]
use crate::support::terminal::{ENTER, Terminal};

/// Over what the same command takes for a short list. Holding any of these lists whole takes more.
const MOST_GROWTH_MIB: f64 = 20.0;

/// Runs a command in little more than `baseline` MiB, and returns what it printed.
#[track_caller]
fn printed_within(baseline: f64, site: &Site, command: &str) -> String {
    let mut output = Vec::new();
    let peak = peak_memory_of(site, &command.split(' ').collect::<Vec<_>>(), &mut output);
    assert!(
        peak < baseline + MOST_GROWTH_MIB,
        "`{command}` took {peak:.0} MiB, and {baseline:.0} for a short list"
    );
    String::from_utf8(output).unwrap()
}

fn parsed(text: &str) -> Value {
    text.parse().unwrap()
}

fn hosts(numbers: impl Iterator<Item = u32>) -> Vec<String> {
    numbers.map(|number| format!("host{number}")).collect()
}

#[test]
fn a_long_audit_trail_is_streamed_oldest_first_as_json_and_as_an_aligned_table() {
    let site = Site::new(API);
    let token = site.token(&["ada", "--role", "viewer"]);
    add_audit_entries(&site, 30_000, 600);
    let baseline = peak_memory_of(&site, &["audit", "--last", "2000", "--json"], std::io::sink());

    let all = printed_within(baseline, &site, "audit --json");
    assert_eq!(column(&parsed(&all), "target")[1..], hosts(1..=30_000));
    assert!(all.starts_with("[\n  {\n    \"id\": \"1\",\n") && all.ends_with("\n  }\n]\n"));
    assert_eq!(
        all.matches("\n  },\n  {\n").count(),
        30_000,
        "no seam shows between two pages"
    );

    let _server = site.serve();
    let remote = Api::of(&site).jump_host(&token);
    let table = printed_within(baseline, &remote, "audit --last 25500 --filter action:purge");
    let targets: Vec<&str> = table
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().nth(3).unwrap())
        .collect();
    assert_eq!(targets, hosts(4501..=30_000));
    let reason_at = table.find("REASON");
    assert!(
        table.lines().skip(1).all(|line| line.find('x') == reason_at),
        "the columns line up on every page"
    );

    let few = remote.json(&["audit", "--filter", "target:host2999"]);
    assert_eq!(column(&few, "target"), hosts([2999].into_iter().chain(29_990..=29_999)));
    assert_eq!(remote.run(&["audit", "--json", "--filter", "absent"]).out, "[]\n");
}

#[test]
fn many_callbacks_are_streamed_whether_they_are_open_or_not() {
    let site = Site::new(NOTE);
    let server = site.serve();
    let rack = site.token(&["rack"]);
    server.call(&rack, "note", 1);
    site.run(&["deny", &server.call(&rack, "note", 2)]).expect(0, "denied");
    drop(server);
    copy_first_callback(&site, 1000);
    let baseline = peak_memory_of(&site, &["callbacks", "--all", "--json"], std::io::sink());
    copy_first_callback(&site, 19_000);

    let ids: Vec<String> = (1..=20_002).map(|id| id.to_string()).collect();
    assert_eq!(
        column(
            &parsed(&printed_within(baseline, &site, "callbacks --all --json")),
            "id"
        ),
        ids
    );

    let open = printed_within(baseline, &site, "callbacks");
    let listed = open.lines().skip(1).map(|line| line.split(' ').next().unwrap());
    assert!(listed.eq(ids.iter().filter(|id| *id != "2")));
    assert_eq!(
        rows(&site.json(&["callbacks", "--all", "--filter", "state:denied"])).len(),
        1
    );
}

fn site_with_one_job() -> Site {
    let site = Site::new(NOTE);
    site.run(&["provision", "--type", "note", "--host", "127.0.0.1", "--name", "one"])
        .expect(0, "done");
    site
}

#[test]
#[cfg(unix)]
fn one_huge_line_of_output_is_streamed_as_json_and_into_a_saved_log() {
    let site = site_with_one_job();
    write_long_line(&site, 1);
    let baseline = peak_memory_of(&site, &["logs", "local:1", "--json"], std::io::sink());
    write_long_line(&site, 12);

    let printed = parsed(&printed_within(baseline, &site, "logs local:1 --json"));
    assert!(printed == json!({"id": "local:1", "complete": true, "output": "x".repeat(12 << 20)}));

    let mut console = Terminal::open(&site, &[]);
    console.press("2").see("local:1").press(ENTER).see("xxxxxxxx");
    let before = peak_memory(console.pid()).unwrap();
    console.press("s").see("saved to");
    assert!(
        peak_memory(console.pid()).unwrap() < before + 8.0,
        "it held most of the 12 MiB"
    );
    let mut files = std::fs::read_dir(site.root()).unwrap().flatten();
    let saved = files
        .find(|file| file.file_name().to_string_lossy().starts_with("hostgate-local-1"))
        .unwrap();
    assert_eq!(saved.metadata().unwrap().len(), 12 << 20);
}

#[test]
fn streamed_output_is_the_json_that_a_serializer_would_write() {
    let site = site_with_one_job();
    for output in [String::new(), "é \"quoted\" \\ \ttab\n".repeat(20_000)] {
        site.write("state/jobs/1/output.log", &output);
        let whole = json!({"id": "local:1", "output": output, "complete": true});
        for follow in [&[][..], &["--follow"]] {
            assert!(site.run(&[&["logs", "local:1", "--json"], follow].concat()).out == format!("{whole:#}\n"));
        }
    }
}
