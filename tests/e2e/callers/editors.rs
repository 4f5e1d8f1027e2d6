//! config.toml as Windows editors save it.

use std::fs;

use super::*;
use crate::support::awx::FakeAwx;

const CONFIG: &str = "# Büro\n[awx]\nurl = \"URL\"\n\n[types.\"Büro\"]\ncommand = ['true'] # kept\n";

#[test]
fn a_config_saved_on_windows_is_read_and_keeps_its_line_ends_through_our_edits() {
    let awx = FakeAwx::start();
    let config = CONFIG.replace("URL", &awx.url());
    for saved in as_windows_saves(&config) {
        let site = Site::without_config();
        fs::write(site.path("config.toml"), saved).unwrap();
        assert_eq!(column(&site.json(&["types"]), "name"), ["Büro"]);

        site.write("stypes.yml", "stypes: {RHEL: {Template: T}}");
        site.json(&["types", "import", "stypes.yml"]);
        let wanted = format!("{config}\n[types.RHEL]\ntemplate = \"T\"\n").replace('\n', "\r\n");
        assert_eq!(site.read("config.toml"), wanted);
    }
}

#[test]
fn a_config_in_a_legacy_code_page_is_refused_by_line() {
    let site = Site::without_config();
    fs::write(
        site.path("config.toml"),
        CONFIG.chars().map(|c| c as u8).collect::<Vec<_>>(),
    )
    .unwrap();
    site.run(&["types"])
        .expect(2, "line 1 is not UTF-8 text; save it as UTF-8");
}
