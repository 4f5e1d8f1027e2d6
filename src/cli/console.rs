//! Runs `hostgate` with no command: the console, connected to whichever engine serves the profile.

use std::io::IsTerminal;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Exit, Options, input, logging, progress};
use crate::app::session::Holder;
use crate::app::{Context, Session, remote};
use crate::config::{Config, Home, edit};
use crate::console::{App, Console, Leave, Link, Site};
use crate::domain::{Problem, Result};

pub fn require_terminal() -> Result<()> {
    if std::io::stdout().is_terminal() && input::is_terminal() {
        return Ok(());
    }
    Err(Problem::invalid(
        "the console needs a terminal; in a script, use the commands that `hostgate --help` lists",
    ))
}

pub fn new_app(home: &Home, is_demo: bool) -> App {
    let site = Site {
        profile: home.profile.clone(),
        profiles: home.profiles(),
        is_demo,
        link: Link::Own,
    };
    let mut app = App::new(site, Timestamp::now(), TimeZone::system());
    // The engine reports a config that cannot be read.
    if let Ok(config) = Config::load(home) {
        app.configure(&config.console);
    }
    app
}

/// Gives the terminal back, and waits for an engine in this process to stop.
pub async fn close(console: Console, session: Session) {
    drop(console);
    let _spinner = progress::spinner("waiting for work in progress to finish");
    session.close().await;
}

pub async fn run(options: &Options) -> Result<Exit> {
    require_terminal()?;
    let context = options.context();
    let home = context.home()?;
    let mut console = Console::open()?;
    let mut profile = OpenProfile::open(&mut console, &context, home).await?;

    loop {
        let left = console.run(&mut profile.app, &profile.session).await;
        profile.notice_service();

        match left {
            Ok(Leave::Rejoin) if profile.app.site.link == Link::Service => profile.reattach(),
            Ok(Leave::Rejoin | Leave::TakeOver) => profile.reconnect(&mut console, &context).await,
            Ok(Leave::Profile(name)) => profile = profile.switch_to(&name, &mut console, &context).await?,
            Ok(Leave::Quit) | Err(_) => {
                close(console, profile.session).await;
                return left.map(|_| Exit::Success);
            }
        }
    }
}

/// The profile that the console shows.
struct OpenProfile {
    home: Home,
    app: App,
    session: Session,
}

impl OpenProfile {
    async fn open(console: &mut Console, context: &Context, home: Home) -> Result<Self> {
        let mut app = new_app(&home, false);
        let session = connect(console, &mut app, context, &home).await?;
        Ok(Self { home, app, session })
    }

    /// A console that has seen a service leaves the home to it, even if another console runs the engine meanwhile.
    fn notice_service(&mut self) {
        if self.app.site.link == Link::Attached && Holder::latest(&self.home) == Holder::Service {
            self.app.site.link = Link::Service;
        }
    }

    /// Looks for the service at its new address, and never takes its place.
    fn reattach(&mut self) {
        if let Err(problem) = self.session.reattach() {
            self.app.tell(Err(problem));
        }
    }

    /// Joins whichever engine runs now, or else becomes it.
    async fn reconnect(&mut self, console: &mut Console, context: &Context) {
        match connect(console, &mut self.app, context, &self.home).await {
            Ok(session) => self.session = session,
            Err(problem) => self.app.tell(Err(problem)),
        }
    }

    /// Opens another profile. If that fails, the operator stays in this one and is told why.
    async fn switch_to(mut self, name: &str, console: &mut Console, context: &Context) -> Result<Self> {
        let next_home = self.home.with_profile(name)?;
        if next_home == self.home {
            self.reconnect(console, context).await;
            return Ok(self);
        }
        if let Err(problem) = Config::load(&next_home) {
            self.app.tell(Err(problem));
            return Ok(self);
        }

        // Our own engine stops first, since both profiles may want the same port. An attached session holds no port.
        let Self { home, mut app, session } = self;
        let still_open = if session.is_attached() {
            Some(session)
        } else {
            session.close().await;
            None
        };
        let problem = match Self::open(console, context, next_home).await {
            Ok(next) => return Ok(next),
            Err(problem) => problem,
        };

        let session = match still_open {
            Some(session) => session,
            None => connect(console, &mut app, context, &home).await?,
        };
        app.tell(Err(problem));
        Ok(Self { home, app, session })
    }
}

/// Draws a first frame, and only then looks for the engine, so that the console appears at once.
async fn connect(console: &mut Console, app: &mut App, context: &Context, home: &Home) -> Result<Session> {
    let server = remote::server_settings(&Config::load(home))?;
    if let Some(server) = &server {
        app.site.link = Link::Remote(match server.fallback_urls.len() {
            0 => server.url.authority().into(),
            others => format!("{} +{others}", server.url.authority()),
        });
    }
    console.draw(app)?;

    let may_run_engine = server.is_none() && !context.read_only;
    if may_run_engine {
        edit::ensure_starter(home)?;
    }
    if may_run_engine || logging::is_requested() {
        logging::to_file(home);
    }

    let session = Session::for_console(context, home.clone()).await?;
    logging::alert_on_dropped_lines(&session);
    if server.is_none() {
        app.site.link = local_link(&session, &app.site.link);
    }
    session.prefetch_jobs();
    Ok(session)
}

fn local_link(session: &Session, previous: &Link) -> Link {
    if !session.is_attached() {
        Link::Own
    } else if *previous == Link::Service || Holder::latest(&session.home) == Holder::Service {
        Link::Service
    } else {
        Link::Attached
    }
}
