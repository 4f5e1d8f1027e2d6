//! `hostgate` with no command: the console, joined to whichever engine serves the profile.

use std::io::IsTerminal;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::remote::server_settings;
use super::session::{Holder, Session};
use super::{Exit, Options, logging, print};
use crate::config::{Config, Home, edit};
use crate::console::{App, Console, Leave, Link, Site};
use crate::domain::{Problem, Result};

pub fn require_terminal() -> Result<()> {
    if std::io::stdout().is_terminal() && std::io::stdin().is_terminal() {
        return Ok(());
    }
    Err(Problem::invalid(
        "the console needs a terminal; for scripts there are commands, listed by `hostgate --help`",
    ))
}

pub fn new_app(home: &Home, is_demo: bool) -> App {
    let site = Site {
        profile: home.profile.clone(),
        profiles: home.profiles(),
        is_demo,
        link: Link::Own,
    };
    App::new(site, Timestamp::now(), TimeZone::system())
}

/// Draws a first frame, and only then looks for the engine.
async fn connect(console: &mut Console, app: &mut App, options: &Options, home: &Home) -> Result<Session> {
    let server = server_settings(&Config::load(home))?;
    if let Some(server) = &server {
        app.site.link = Link::Remote(server.url.authority().into());
    }
    console.draw(app)?;
    if server.is_none() && !options.read_only {
        edit::ensure_starter(home)?;
        logging::to_file(home);
    }
    let session = Session::for_console(options, home.clone()).await?;
    if server.is_none() {
        app.site.link = match session.is_attached() {
            true if app.site.link == Link::Service || Holder::latest(home) == Holder::Service => Link::Service,
            true => Link::Attached,
            false => Link::Own,
        };
    }
    session.glimpse_jobs();
    Ok(session)
}

pub async fn close(session: Session) {
    let _spinner = print::progress("finishing what is in flight", None);
    session.close().await;
    logging::flush();
}

pub async fn run(options: &Options) -> Result<Exit> {
    require_terminal()?;
    let mut home = options.home()?;
    let (mut console, mut app) = (Console::open()?, new_app(&home, false));
    let mut session = connect(&mut console, &mut app, options, &home).await?;
    loop {
        let left = console.run(&mut app, &session.client, &home.config_file()).await;
        // A console that has seen a service leaves the home to it, even if another console runs the engine meanwhile.
        if app.site.link == Link::Attached && Holder::latest(&home) == Holder::Service {
            app.site.link = Link::Service;
        }

        let next_home = match left {
            Ok(Leave::Profile(name)) => home.with_profile(&name)?,
            Ok(Leave::Rejoin) if app.site.link == Link::Service => {
                session.reattach().unwrap_or_else(|problem| app.tell(Err(problem)));
                continue;
            }
            Ok(Leave::Rejoin | Leave::TakeOver) => home.clone(),
            result @ (Ok(Leave::Quit) | Err(_)) => {
                drop(console);
                close(session).await;
                return result.map(|_| Exit::Success);
            }
        };
        // A profile that cannot be opened leaves the operator where they were.
        if next_home == home {
            match connect(&mut console, &mut app, options, &home).await {
                Ok(next) => session = next,
                Err(problem) => app.tell(Err(problem)),
            }
        } else if let Err(problem) = Config::load(&next_home) {
            app.tell(Err(problem));
        } else {
            // First, since both profiles may want the same port. A client of another process holds none.
            let client_only = if session.is_attached() {
                Some(session)
            } else {
                session.close().await;
                None
            };
            let mut next_app = new_app(&next_home, false);
            match connect(&mut console, &mut next_app, options, &next_home).await {
                Ok(next) => (session, app, home) = (next, next_app, next_home),
                Err(problem) => {
                    session = match client_only {
                        Some(session) => session,
                        None => connect(&mut console, &mut app, options, &home).await?,
                    };
                    app.tell(Err(problem));
                }
            }
        }
    }
}
