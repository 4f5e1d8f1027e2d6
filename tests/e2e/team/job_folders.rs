//! The work for a job does not grow with the jobs before it.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use super::bulk::copy_first_job;
use super::shared::NOTE;
use crate::support::site::Site;
use crate::support::{column, wait_until};

fn provision(site: &Site) -> Vec<String> {
    let done = site.json(&["provision", "--type", "note", "--host", "127.0.0.1", "--name", "one"]);
    serde_json::from_value(done["jobs"].clone()).unwrap()
}

#[cfg(unix)]
fn set_mode_of_jobs(site: &Site, mode: u32) {
    fs::set_permissions(site.path("state/jobs"), fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
#[cfg(unix)]
fn a_job_and_a_listing_do_not_list_the_folder_of_all_jobs() {
    let mut site = Site::new(NOTE);
    if rustix::process::geteuid().is_root() {
        // Root may list any folder, but not as another user in a namespace of its own.
        let script = format!(
            "#!/bin/sh\nexec unshare --map-user=1000 --map-group=1000 '{}' \"$@\"",
            site.program
        );
        site.program = site.write("not-root", &script).display().to_string();
    }
    provision(&site);
    copy_first_job(&site, 100..=300);
    assert_eq!(
        provision(&site),
        ["local:301"],
        "folders that were copied in are noticed"
    );

    set_mode_of_jobs(&site, 0o300);
    let mut newest = column(&site.json(&["jobs", "--last", "3"]), "id");
    newest.sort();
    assert_eq!(newest, ["local:299", "local:300", "local:301"]);
    assert_eq!(provision(&site), ["local:302"]);
    set_mode_of_jobs(&site, 0o700);

    site.write("state/jobs.index", "damaged");
    assert_eq!(provision(&site), ["local:303"]);
    assert_eq!(column(&site.json(&["jobs", "--last", "1000"]), "id").len(), 205);
}

#[test]
fn retention_reads_no_job_past_the_first_that_is_too_young_and_goes_on_past_a_damaged_one() {
    let site = Site::new(&format!("{NOTE}[retention]\nlogs = \"30d\""));
    provision(&site);
    copy_first_job(&site, 2..=70);
    let young = site.read("state/jobs/1/job.json");
    let year = jiff::Timestamp::now().strftime("\"%Y-").to_string();
    site.write("state/jobs/1/job.json", "damaged");
    site.write("state/jobs/2/job.json", &young.replace(&year, "\"2020-"));
    // Out of order, as no real job is, so that it would go if it were read.
    site.write("state/jobs/4/job.json", &young.replace(&year, "\"2020-"));

    let _server = site.serve();
    wait_until("the damaged job is an alert", || {
        site.run(&["status"]).out.contains("jobs/1/job.json")
    });
    assert!(!site.path("state/jobs/2").exists());
    assert!(site.path("state/jobs/3").exists() && site.path("state/jobs/4").exists());
}
