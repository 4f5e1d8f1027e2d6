//! The limits on what a local job sends: its output, and a playbook's events.

use super::Rig;
use super::local::running;
use crate::support::assert_contains;
use crate::support::site::Site;

#[test]
fn output_stops_at_the_cap_and_its_end_still_says_why_the_job_failed() {
    let script = "echo first\nyes | head -c 5000000\necho 'no licence left'\nexit 3";
    let rig = running(script, "[jobs]\nmax_output = \"100KiB\"");
    rig.provision("job", 1).1.expect(1, "exit 3: no licence left");

    let output = rig.run(&["logs", "local:1"]).out;
    assert!(
        (90 * 1024..=100 * 1024).contains(&output.len()),
        "{} bytes",
        output.len()
    );
    assert!(output.starts_with("first\n") && output.ends_with("y\nno licence left\n"));
    assert_eq!(
        output
            .matches("hostgate: the output was cut, since it reached `jobs.max_output` (100.0 KiB)")
            .count(),
        1
    );
}

#[test]
fn a_cap_that_is_no_size_or_too_small_is_refused() {
    for cap in ["\"lots\"", "\"10\"", "\"-1MiB\""] {
        Site::new(&format!("[jobs]\nmax_output = {cap}"))
            .run(&["serve"])
            .expect(2, "write one like 100MiB");
    }
}

/// A site whose ansible-playbook prints a good recap, and writes as its events what `script` prints.
fn with_events(script: &str) -> Rig {
    let mut site = Site::new("[types.play]\nplaybook = \"play.yml\"");
    site.write("play.yml", "");
    let recap = r#"printf '\nPLAY RECAP\n%s : ok=1 unreachable=0 failed=0\n' "$4""#;
    site.write(
        "bin/ansible-playbook",
        &format!("#!/bin/sh\n({script}) >\"${{HOSTGATE_EVENTS:-events}}\"\n{recap}"),
    );
    site.env.insert(
        "PATH".into(),
        format!("{}:{}", site.path("bin").display(), site.env["PATH"]),
    );
    Rig::new(site)
}

#[test]
fn a_playbooks_events_outrank_what_it_prints() {
    let rig = with_events(r#"echo '{"counts": {"ok": 0, "changed": 0, "failures": 0, "unreachable": 0}}'"#);
    rig.provision("play", 1).1.expect(1, "nothing ran");
}

#[test]
fn events_past_their_limit_fail_the_job_and_name_the_limit() {
    let rig = with_events(r#"printf '{"task": "'; yes | tr -d '\n' | head -c 300000; echo '"}'"#);
    let (id, _) = rig.provision("play", 1);
    assert_contains(
        &rig.ends(&id, "failed", "events")["reason"].to_string(),
        "larger than 256.0 KiB",
    );
}
