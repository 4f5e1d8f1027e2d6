//! `completions` and `man`: the command line's own definition, in the forms that shells and man(1) read.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, roman};
use serde_json::json;

use super::{Cli, Exit, Options, print};
use crate::domain::text::counted;
use crate::domain::{Problem, Result};

const NAME: &str = env!("CARGO_PKG_NAME");

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}

fn print_text(options: &Options, bytes: &[u8]) -> Result<Exit> {
    let text = String::from_utf8_lossy(bytes);
    if options.json {
        print::json(&json!({"text": text}))
    } else {
        print::raw(&text).map(drop)
    }
    .map(|()| Exit::Success)
}

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = "Examples:\n  source <(hostgate completions bash)\n  \
    hostgate completions fish > ~/.config/fish/completions/hostgate.fish")]
pub struct Completions {
    /// The shell that will read it
    shell: Shell,
}

impl Completions {
    pub fn run(self, options: &Options) -> Result<Exit> {
        // The generators would offer hidden commands too.
        let all = Cli::command();
        let offered = Command::new(NAME)
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments());
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut offered.subcommands(visible(&all)), NAME, &mut script);
        print_text(options, &script)
    }
}

/// Print the man page, or write one for each command
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate man | man -l -\n  hostgate man --dir ~/.local/share/man/man1")]
pub struct Man {
    /// Write hostgate.1, hostgate-approve.1 and the rest into this folder
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Man {
    pub fn run(self, options: &Options) -> Result<Exit> {
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();
        let Some(folder) = self.dir else {
            let page = page(&root).map_err(|error| Problem::unavailable(format!("cannot make the page: {error}")))?;
            return print_text(options, &page);
        };
        let mut files = Vec::new();
        std::fs::create_dir_all(&folder)
            .and_then(|()| write_pages(&root, &folder, &mut files))
            .map_err(|error| Problem::io("write pages in", &folder, error))?;
        let sentence = format!("wrote {} in {}", counted(files.len(), "page"), folder.display());
        print::outcome(options, &json!({"files": files}), &sentence)
    }
}

fn write_pages(command: &Command, folder: &Path, written: &mut Vec<String>) -> io::Result<()> {
    let path = folder.join(format!("{}.1", command.get_display_name().unwrap_or(NAME)));
    std::fs::write(&path, page(command)?)?;
    written.push(path.display().to_string());
    visible(command).try_for_each(|inner| write_pages(inner, folder, written))
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    // clap_mangen would run the lines of the examples together, so what follows the options is laid out here.
    let bare = command.clone().after_help(None::<&str>).after_long_help(None::<&str>);
    let (mut page, mut rest) = (Vec::new(), Roff::new());
    // An empty date would be dropped from the title line, and the later fields would move up.
    let man = clap_mangen::Man::new(bare)
        .date("\"\"")
        .source(format!("{NAME} {}", env!("CARGO_PKG_VERSION")));
    man.manual("User Commands").render(&mut page)?;

    let closing = command
        .get_after_long_help()
        .or(command.get_after_help())
        .map(ToString::to_string);
    for paragraph in closing.iter().flat_map(|text| text.split("\n\n")) {
        if let Some((heading, lines)) = paragraph.split_once(":\n") {
            rest.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
            for line in lines.lines() {
                rest.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
            }
            rest.control("fi", []);
        } else if let Some(codes) = paragraph.strip_prefix("Exit codes: ") {
            rest.control("SH", ["EXIT STATUS"]).text([roman(codes)]);
        } else {
            rest.control("PP", []).text([roman(paragraph)]);
        }
    }
    if command.get_name() != NAME {
        rest.control("SH", ["SEE ALSO"]).control("BR", [NAME, "(1)"]);
    }
    rest.to_writer(&mut page).map(|()| page)
}
