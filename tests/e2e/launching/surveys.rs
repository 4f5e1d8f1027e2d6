//! Answers get the survey's types, and a bad one launches nothing.

use super::*;
use crate::team::shared::files_under;

const LAUNCH: &str = "launch Patch --limit web --var window=now";

#[test]
fn choices_are_read_from_a_list_or_from_lines() {
    for choices in [json!(["dns", "ntp"]), json!("dns\nntp")] {
        let (awx, site, _) = patching(|patch| {
            patch.survey = survey();
            patch.survey[1]["choices"] = choices;
        });

        site.run_line(&format!("{LAUNCH} --var services=ntp"))
            .expect(0, "launched Patch");

        assert_eq!(only_launch(&awx).extra_vars["services"], json!(["ntp"]));
    }
}

#[test]
fn an_optional_number_is_left_out_when_blank_and_sent_as_a_number_otherwise() {
    let (awx, site, _) = patching(|patch| patch.survey = survey());

    for answer in ["", "0"] {
        site.run_line(&format!("{LAUNCH} --var disk_gb={answer}"))
            .expect(0, "launched");
    }

    let sent = awx
        .launches()
        .into_iter()
        .map(|job| job.body["extra_vars"].get("disk_gb").cloned());
    assert_eq!(Vec::from_iter(sent), [None, Some(json!(0))]);
}

#[test]
fn a_bad_answer_is_told_its_field_and_what_that_allows() {
    let (awx, site, _) = patching(|patch| patch.survey = survey());

    for (flags, words) in [
        ("", "`window` is required, and must be one of now, tonight"),
        (
            "--var window=later",
            "`window` must be one of now, tonight, not `later`",
        ),
        (
            "--var disk_gb=big",
            "`disk_gb` must be a whole number from 0 to 500, not `big`",
        ),
        ("--var disk_gb=501", "from 0 to 500"),
        ("--var services=dns,smtp", "`services` must be any of dns, ntp"),
        ("--var passphrase=hunter2", "--secret-var"),
        ("--secret-var passphrase=hunter2", "give a reference"),
        ("--var window=now --var window=now", "given twice"),
    ] {
        let ran = site
            .run_line(&format!("launch Patch --limit web {flags}"))
            .expect(2, words);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
    assert!(awx.requests_to("POST", "/").is_empty());
}

#[test]
fn a_password_reaches_the_controller_and_nothing_else() {
    const PASSWORD: &str = "pw-example-1";
    let (awx, site, _) = patching(|patch| patch.survey = survey());
    let elsewhere = Site::new("");
    let file = elsewhere.write("password", PASSWORD);
    let _server = site.serve();

    let ran = site.run_line(&format!(
        "{LAUNCH} --secret-var 'passphrase=file:{}' --wait --json",
        file.display()
    ));

    let job = only_launch(&awx);
    assert_eq!(job.body["extra_vars"]["passphrase"], PASSWORD);
    let shown = [
        ran.expect(0, ""),
        site.run(&["audit"]),
        site.run(&["show", &awx_job(job.id), "--json"]),
    ];
    assert!(!format!("{shown:?}").contains(PASSWORD));
    for path in files_under(site.root()) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(PASSWORD),
            "{path:?}"
        );
    }
}
