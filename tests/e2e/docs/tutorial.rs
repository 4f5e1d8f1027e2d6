//! Types the commands of docs/tutorial.md into one shell, and compares what they print with what the page shows.
//!
//! Only the page's `console` blocks are run. In them, `$ ` starts a command, and `…` stands for any text or lines.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::read;
use crate::support::site::Site;
use crate::support::{column, eventually};

/// The test listens on a free port in place of this one.
const ADDRESS_ON_PAGE: &str = "127.0.0.1:8470";
const FOLDER_ON_PAGE: &str = "hostgate-tutorial";
const PRINT_EXIT_CODE: &str = "echo $?";

struct Step {
    command: String,
    shown: Vec<String>,
}

fn is_unfinished(command: &str) -> bool {
    let in_here_document = command.contains("<<'EOF'") && !command.ends_with("\nEOF");
    in_here_document || command.ends_with('\\')
}

fn steps(page: &str) -> Vec<Step> {
    let block = Regex::new(r"(?ms)^```console\n(.*?)^```").unwrap();
    let lines = block
        .captures_iter(page)
        .flat_map(|found| found.get(1).unwrap().as_str().lines());

    let mut steps: Vec<Step> = Vec::new();
    for line in lines {
        if let Some(step) = steps.last_mut().filter(|step| is_unfinished(&step.command)) {
            step.command += &format!("\n{line}");
        } else if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step {
                command: command.into(),
                shown: Vec::new(),
            });
        } else {
            steps.last_mut().unwrap().shown.push(line.into());
        }
    }
    steps
}

/// Column widths depend on the text that the page leaves out, so they are not compared.
fn single_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn matches(shown: &[String], printed: &str) -> bool {
    let mut pattern = String::new();
    for line in shown {
        pattern += &match line.as_str() {
            "…" => r"(?:.*\n)*".into(),
            _ => regex::escape(&single_spaced(line)).replace('…', ".*") + r"\n",
        };
    }

    let printed: String = printed.lines().map(|line| single_spaced(line) + "\n").collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&printed)
}

/// A shell in the site's folder, with the binary under test on its `PATH`. Dropping it ends all that it started.
struct Shell<'a> {
    site: &'a Site,
    bash: Child,
}

impl<'a> Shell<'a> {
    fn start(site: &'a Site) -> Self {
        let programs = site.path("bin");
        fs::create_dir(&programs).unwrap();
        symlink(fs::canonicalize(&site.program).unwrap(), programs.join("hostgate")).unwrap();

        let bash = Command::new("bash")
            .env_clear()
            .envs(&site.env)
            .env_remove("HOSTGATE_HOME")
            .env("PATH", format!("{}:{}", programs.display(), site.env["PATH"]))
            .current_dir(site.root())
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { site, bash }
    }

    /// Returns the command's exit code, and all that it printed. The next command finds that code in `$?`.
    fn run(&mut self, command: &str) -> (i32, String) {
        let _ = fs::remove_file(self.site.path("exit-code"));
        let script =
            format!("{{\n{command}\n}} </dev/null >~/printed 2>&1; code=$?; echo $code >~/exit-code; (exit $code)");
        writeln!(self.bash.stdin.as_mut().unwrap(), "{script}").unwrap();

        let code = eventually(|| {
            let written = self.site.read("exit-code");
            written.trim().parse().map_err(|_| format!("`{command}` has not ended"))
        });
        (code, self.site.read("printed"))
    }
}

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.bash), Signal::KILL);
        let _ = self.bash.wait();
    }
}

fn assert_outcome(site: &Site) {
    let provisioned = site.callback("1");
    assert_eq!(provisioned["state"], "done");
    assert_eq!(provisioned["cleanup"], "removed");
    assert_eq!(site.callback("2")["state"], "denied");

    assert_eq!(column(&site.json(&["jobs"]), "status"), ["successful", "failed"]);
    assert_eq!(column(&site.json(&["hosts", "local"]), "name"), [""; 0]);
}

#[test]
fn the_tutorial_provisions_a_machine_and_prints_what_the_page_shows() {
    let mut site = Site::without_config();
    let home = site.path(FOLDER_ON_PAGE);
    site.env.insert("HOSTGATE_HOME".into(), home.display().to_string());

    let steps = steps(&read("docs/tutorial.md"));
    let mut shell = Shell::start(&site);
    let mut address = "127.0.0.1:0".to_owned();

    for (index, step) in steps.iter().enumerate() {
        // The last step deletes the home.
        if index == steps.len() - 1 {
            assert_outcome(&site);
        }

        let command = step.command.replace(ADDRESS_ON_PAGE, &address);
        let (code, printed) = shell.run(&command);
        let printed = printed.replace(&address, ADDRESS_ON_PAGE);

        let page_shows_the_code = steps.get(index + 1).is_some_and(|next| next.command == PRINT_EXIT_CODE);
        assert!(
            code == 0 || page_shows_the_code,
            "`{command}` exited with {code}:\n{printed}"
        );
        assert!(
            matches(&step.shown, &printed),
            "`{command}` printed:\n{printed}\nbut docs/tutorial.md shows:\n{}",
            step.shown.join("\n")
        );

        // The page tells its reader to give the engine a second to come up.
        if command.ends_with('&') {
            let log = format!("{FOLDER_ON_PAGE}/serve.log");
            let listener = eventually(|| site.listener().ok_or_else(|| site.read(&log)));
            address = listener.url.trim_start_matches("http://").into();
        }
    }

    assert!(!home.exists(), "the tutorial did not clean up");
}

#[test]
fn only_the_text_that_the_page_leaves_out_may_differ() {
    let shown = ["ID  AGE".to_owned(), "1   …".to_owned(), "…".to_owned()];

    assert!(matches(&shown, "ID AGE\n1 5s\n2 9s"));
    assert!(!matches(&shown, "ID AGE\n2 5s"));
    assert!(!matches(&shown, "a warning\nID AGE\n1 5s"));
    assert!(!matches(&[], "anything"));
}
