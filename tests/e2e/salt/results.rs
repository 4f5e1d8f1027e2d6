//! What a state run is judged by, when the master, a proxy or the minion answers oddly.

use jiff::Timestamp;
use serde_json::json;

use super::{WEB, arrive, site_with_salt};
use crate::support::salt::Twist;
use crate::support::{assert_contains, wait_until};

#[test]
fn a_run_that_a_proxy_refused_after_the_master_had_published_it_is_followed() {
    let (salt, site) = site_with_salt(WEB);
    for status in [200, 302, 404, 408] {
        salt.master().twists.insert("state.apply", Twist::ReplaceReply(status));
        site.run(&["approve", &arrive(&salt, &site, &format!("web{status}")), "--wait"])
            .expect(0, "done");
    }
    assert_eq!(salt.master().calls_of("state.apply").len(), 4);
}

#[test]
fn a_job_cache_that_cannot_be_read_is_an_alert_and_no_verdict() {
    let (salt, site) = site_with_salt(WEB);
    let _server = site.serve();
    salt.master().job_cache_is_broken = true;
    let id = arrive(&salt, &site, "web1");
    site.run(&["approve", &id]).expect(0, "");
    wait_until("it is an alert", || {
        site.run(&["status"]).out.contains("cannot read its job cache")
    });

    salt.master().job_cache_is_broken = false;
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1"]));
}

#[test]
fn a_run_that_the_minion_ends_with_an_error_code_fails() {
    let (salt, site) = site_with_salt(WEB);
    salt.master().retcode = 2;
    site.run(&["approve", &arrive(&salt, &site, "web1"), "--wait"])
        .expect(1, "with the code 2");
}

#[test]
fn an_error_that_only_quotes_a_busy_minions_words_is_not_retried() {
    let (salt, site) = site_with_salt(&format!("[jobs]\nretry_delay = \"1s\"\n{WEB}"));
    salt.master()
        .returns
        .push(json!(["Rendering SLS 'base:web' failed: nginx is running as PID 7"]));
    site.run(&["approve", &arrive(&salt, &site, "web1"), "--wait"])
        .expect(1, "Rendering SLS");
}

#[test]
fn output_is_cut_at_its_limit_and_a_failure_past_it_still_counts() {
    let (salt, site) = site_with_salt(WEB);
    let changes = json!({"stdout": "x\n".repeat(1_500_000)});
    salt.master().returns.push(json!({
        "cmd_|-chatty_|-a_|-run": {"result": true, "comment": "", "changes": changes, "__run_num__": 0},
        "cmd_|-last_|-b_|-run": {"result": false, "comment": "no mirror", "__run_num__": 1},
    }));
    site.run(&["approve", &arrive(&salt, &site, "web1"), "--wait"])
        .expect(1, "[last] cmd.run: no mirror");

    let output = site.read("state/salt-jobs/1/output.log");
    assert!(output.len() < (8 << 20) + 1000, "{} bytes", output.len());
    assert_contains(&output[8 << 20..], "past the limit of 8 MiB\n\nok=1 changed=1 failed=1");
}

#[test]
fn a_run_that_ended_while_hostgate_was_stopped_lasts_as_long_as_the_minion_says() {
    let (salt, site) = site_with_salt(WEB);
    let server = site.serve();
    salt.master().returns.push(json!(null));
    let id = arrive(&salt, &site, "web1");
    site.run(&["approve", &id]).expect(0, "");
    site.wait_for(&id, "state", "running");
    drop(server);

    let states = json!({"a": {"result": true, "duration": 1.5}, "b": {"result": true, "duration": 2.5}});
    *salt.master().results.values_mut().next().unwrap() = json!({"web1": {"return": states}});
    let job = site.json(&["jobs"])[0].take();
    let [start, end] =
        ["started_at", "finished_at"].map(|key| job[key].as_str().unwrap().parse::<Timestamp>().unwrap());
    assert_eq!(end.duration_since(start).as_millis(), 4);
}
