//! `hostgate man` makes man pages from the help of each command.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory};
use clap_mangen::roff::{Roff, roman};
use serde_json::json;

use crate::cli::{Cli, Command, Exit, Options, print};
use crate::domain::text::counted;
use crate::domain::{Problem, Result};

const PROGRAM: &str = env!("CARGO_PKG_NAME");

/// Print the man page, or write one for each command
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate man | man -l -\n  hostgate man --dir ~/.local/share/man/man1")]
pub struct Man {
    /// Write hostgate.1, hostgate-approve.1 and the rest into this folder
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Command for Man {
    async fn run(self, options: &Options) -> Result<Exit> {
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();

        match self.dir {
            Some(folder) => write_all_pages(&root, &folder, options)?,
            None => print_main_page(&root, options)?,
        }
        Ok(Exit::Success)
    }
}

fn print_main_page(root: &clap::Command, options: &Options) -> Result<()> {
    let page = render_page(root)
        .map_err(|error| Problem::unavailable(format!("cannot make the page: {error}")).caused_by(error))?;

    let text = String::from_utf8_lossy(&page);
    print::document(options, &json!({"text": text}), &text)
}

fn write_all_pages(root: &clap::Command, folder: &Path, options: &Options) -> Result<()> {
    let files = std::fs::create_dir_all(folder)
        .and_then(|()| write_pages(root, folder))
        .map_err(|error| Problem::io("write pages in", folder, error))?;

    let sentence = format!("wrote {} in {}", counted(files.len(), "page"), folder.display());
    print::outcome(options, &json!({"files": files}), &sentence)
}

/// Writes the pages of a command and of all its subcommands, and returns their paths.
fn write_pages(command: &clap::Command, folder: &Path) -> io::Result<Vec<String>> {
    let path = folder.join(format!("{}.1", command.get_display_name().unwrap_or(PROGRAM)));
    std::fs::write(&path, render_page(command)?)?;

    let mut written = vec![path.display().to_string()];
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        written.extend(write_pages(inner, folder)?);
    }
    Ok(written)
}

fn render_page(command: &clap::Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();

    // clap_mangen would run the lines of the examples together, so `footer` lays out what follows the options.
    let without_footer = command.clone().after_help(None::<&str>).after_long_help(None::<&str>);
    clap_mangen::Man::new(without_footer)
        // An empty date would be dropped from the title line, and the later fields would move up.
        .date("\"\"")
        .source(format!("{PROGRAM} {}", env!("CARGO_PKG_VERSION")))
        .manual("User Commands")
        .render(&mut page)?;

    footer(command).to_writer(&mut page)?;
    Ok(page)
}

/// The sections after the options: examples, environment, exit status and "see also".
fn footer(command: &clap::Command) -> Roff {
    let mut roff = Roff::new();

    if let Some(text) = command.get_after_long_help().or(command.get_after_help()) {
        for paragraph in text.to_string().split("\n\n") {
            add_paragraph(&mut roff, paragraph);
        }
    }
    if command.get_name() != PROGRAM {
        roff.control("SH", ["SEE ALSO"]).control("BR", [PROGRAM, "(1)"]);
    }
    roff
}

fn add_paragraph(roff: &mut Roff, paragraph: &str) {
    if let Some((heading, lines)) = paragraph.split_once(":\n") {
        roff.control("SH", [heading.to_uppercase().as_str()]);
        // Between `nf` and `fi`, roff keeps the line breaks.
        roff.control("nf", []);
        for line in lines.lines() {
            roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        roff.control("fi", []);
    } else if let Some(codes) = paragraph.strip_prefix("Exit codes: ") {
        roff.control("SH", ["EXIT STATUS"]).text([roman(codes)]);
    } else {
        roff.control("PP", []).text([roman(paragraph)]);
    }
}
