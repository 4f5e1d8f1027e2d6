//! What surrounds every screen: the header, the tabs, the banners and the key bar.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph};
use strum::VariantArray;
use tui_input::Input;

use super::Regions;
use super::text::{fit, rule, wrapped};
use crate::console::app::{App, HostSource, Link, Overlay, Screen};
use crate::console::input::{Prompt, Purpose};
use crate::console::keys::{self, Binding, Command, Place};
use crate::console::style::{Text, Tone, badge};
use crate::console::views::{View, jobs};
use crate::domain::access::Role;
use crate::domain::text::joined;

const MOST_BANNER_LINES: usize = 4;
const MOST_FLASH_LINES: usize = 4;
/// The controller is polled every four seconds, so by now a poll has hung.
const SUSPECT_AFTER_SECONDS: u64 = 15;

/// How old the data is. A dead feed must not look like a quiet one.
fn freshness(app: &App) -> Text {
    let ago = |time| app.clock.age(time).text;
    match (&app.lost, app.status.as_ref()) {
        (Some((_, since)), _) => Tone::Bad.text(format!("NO ENGINE for {}", ago(*since))),
        (None, None) => Tone::Quiet.text("connecting…"),
        (None, Some(status)) => match &status.controller {
            None => Tone::Good.text("live"),
            Some(feed) => match (feed.last_ok, &feed.problem) {
                (Some(at), Some(_)) => Tone::Bad.text(format!("DOWN, data {} old", ago(at))),
                (None, Some(_)) => Tone::Bad.text("DOWN"),
                (Some(at), None) if app.clock.seconds_since(at) >= SUSPECT_AFTER_SECONDS => {
                    Tone::Attention.text(format!("silent for {}", ago(at)))
                }
                (Some(at), None) => Tone::Good.text(format!("ok {} ago", ago(at))),
                (None, None) => Tone::Quiet.text("connecting…"),
            },
        },
    }
}

fn header(app: &App, width: usize) -> (Line<'static>, Line<'static>) {
    let counts = app.status.as_ref().map(|status| status.counts).unwrap_or_default();
    let figures = [
        (counts.pending, "pending", Tone::Attention),
        (counts.running, "running", Tone::Busy),
        (counts.failed, "failed", Tone::Bad),
        (counts.queued, "queued", Tone::Busy),
    ];
    let mut figures: Vec<Span> = figures
        .iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, word, tone)| tone.span(&format!(" {count} {word} ")))
        .collect();
    let mut lead = vec![Tone::Strong.span(" hostgate ")];
    lead.extend(app.site.is_demo.then(|| badge("DEMO", Tone::Attention)));
    lead.extend(
        app.status
            .iter()
            .filter(|status| status.actor.require(Role::Operator).is_err())
            .map(|_| badge("READ-ONLY", Tone::Busy)),
    );
    let (state, site) = ([Tone::Quiet.span(" · "), freshness(app).span()], app.site_name());
    let room = |figures: &[Span]| {
        width.saturating_sub(lead.iter().chain(&state).chain(figures).map(Span::width).sum::<usize>() + 2)
    };
    while figures.len() > 1 && room(&figures) < site.len().min(10) {
        figures.pop();
    }
    let site = Tone::Plain.span(&format!(" {}", fit(&site, room(&figures)).trim_end()));
    (
        Line::from([lead, vec![site], state.to_vec()].concat()),
        Line::from(figures).right_aligned(),
    )
}

fn tabs(app: &App) -> Line<'static> {
    let tab = |(at, view): (usize, &View)| match *view == app.view {
        true => vec![badge(&format!("{} {view}", at + 1), Tone::Strong)],
        false => vec![
            Tone::Quiet.span(&format!(" {} ", at + 1)),
            Tone::Plain.span(&format!("{view} ")),
        ],
    };
    Line::from(View::VARIANTS.iter().enumerate().flat_map(tab).collect::<Vec<_>>())
}

/// Where the operator is, and how what they see is narrowed or followed.
fn situation(app: &App) -> (Vec<Span<'static>>, Vec<Span<'static>>) {
    let title = match app.stack.last() {
        None => None,
        Some(Screen::Hosts(HostSource::Inventory { name, .. }, _)) => Some(name.clone()),
        Some(Screen::Hosts(HostSource::Search(text), _)) => Some(format!("hosts matching {text}")),
        Some(Screen::Refusals(_)) => Some("refused calls".into()),
        Some(Screen::Timeline(timeline)) => Some(format!(
            "{} · timeline",
            app.focused_host_name()
                .map_or_else(|| timeline.callback.to_string(), str::to_owned)
        )),
        Some(Screen::Facts { title, .. }) => Some(title.clone()),
        Some(Screen::Output(pager)) => Some(joined(
            [pager.job.to_string()]
                .into_iter()
                .chain(app.focused_job().map(|row| row.job.name.clone())),
            " ",
        )),
    };
    let mut left: Vec<Text> = title
        .map(|title| Tone::Strong.text(crate::domain::text::clipped(&title, 40)))
        .into_iter()
        .collect();
    let mut right = Vec::new();
    if let Some(Screen::Output(pager)) = app.stack.last() {
        left.extend(app.focused_job().map(jobs::state));
        right.extend(pager.is_searching().then(|| Tone::Busy.text("searching…")));
        right.extend(pager.window.loading.then(|| Tone::Busy.text("loading…")));
        right.extend(pager.is_live().then(|| {
            if pager.following {
                Tone::Busy.text("following")
            } else {
                Tone::Attention.text("paused")
            }
        }));
        right.push(Tone::Quiet.text(format!("{}%", pager.percent(app.pager_area()))));
    }
    if let Some((table, feed)) = app.list() {
        let (tally, filter) = (table.tally(), table.filter_text());
        left.extend((!filter.is_empty()).then(|| Tone::Busy.text(format!("/{filter}"))));
        right.extend((tally.marked > 0).then(|| Tone::Attention.text(format!("{} marked", tally.marked))));
        let is_snapshot = matches!(
            app.place(),
            Place::Inventories | Place::Hosts | Place::Types | Place::Cleanup
        );
        let is_slow = feed.is_busy() && (is_snapshot || feed.is_paging());
        right.extend(is_slow.then(|| Tone::Busy.text("loading…")));
        right.extend(
            feed.loaded_at
                .filter(|_| is_snapshot && !is_slow)
                .map(|at| Tone::Quiet.text(format!("read {} ago", app.clock.age(at).text))),
        );
        let all = format!(
            "{}{}",
            tally.all,
            if feed.next.is_some() && tally.all > 0 { "+" } else { "" }
        );
        right.push(Tone::Quiet.text(if filter.is_empty() {
            all
        } else {
            format!("{} of {all}", tally.shown)
        }));
    }
    let dotted = |parts: Vec<Text>| {
        parts
            .iter()
            .flat_map(|part| [Tone::Quiet.span(" · "), part.span()])
            .skip(1)
            .collect()
    };
    (dotted(left), dotted(right))
}

/// What is wrong right now, with its fix.
pub fn banners(app: &App) -> Vec<Line<'static>> {
    let explain = |why: &str| match app.site.link {
        Link::Own => why.to_owned(),
        Link::Service if app.may_take_over() => {
            format!("waiting for the service; T runs the engine here instead ({why})")
        }
        Link::Service => format!("waiting for the service ({why})"),
        Link::Attached | Link::Remote(_) => format!("{why}; trying again"),
    };
    let mut faults: Vec<String> = app.lost.iter().map(|(why, _)| explain(why)).collect();
    let mut pauses = Vec::new();
    if let Some(status) = app.status.as_ref().filter(|_| app.lost.is_none()) {
        // An outage that lasts is an alert as well, and is shown once.
        let outage = status.controller.as_ref().and_then(|feed| feed.problem.as_ref());
        let alerts = status
            .alerts
            .iter()
            .filter(|alert| outage.is_none_or(|outage| !alert.ends_with(outage)));
        faults.extend(outage.into_iter().chain(alerts).cloned());
        let of_screen = match app.stack.last() {
            Some(Screen::Output(pager)) => pager.problem.as_slice(),
            Some(Screen::Timeline(timeline)) => &timeline.feed.problems,
            _ => app.list().map_or(&[][..], |(_, feed)| &feed.problems),
        };
        let new: Vec<String> = of_screen
            .iter()
            .filter(|problem| !faults.contains(problem))
            .cloned()
            .collect();
        faults.extend(new);
        pauses.extend(
            status
                .pauses
                .iter()
                .map(|pause| if pause.automatic { Tone::Bad } else { Tone::Attention }.text(pause)),
        );
    }
    let texts = faults.into_iter().map(|fault| Tone::Bad.text(fault)).chain(pauses);
    texts
        .flat_map(|text| wrapped(text.tone.span(" ! "), &text, app.size.0.into()))
        .take(MOST_BANNER_LINES)
        .collect()
}

pub fn draw_top(app: &App, frame: &mut Frame, regions: &Regions) {
    let (site, figures) = header(app, regions.header.width.into());
    frame.render_widget(site, regions.header);
    frame.render_widget(figures, regions.header);
    let tabs = tabs(app);
    let refused = app
        .status
        .as_ref()
        .map(|status| status.counts.refused)
        .filter(|count| *count > 0);
    let refused = Line::from_iter(refused.map(|count| Tone::Quiet.span(&format!("{count} refused ")))).right_aligned();
    if tabs.width() + refused.width() <= regions.tabs.width.into() {
        frame.render_widget(refused, regions.tabs);
    }
    frame.render_widget(tabs, regions.tabs);
    let (left, right) = situation(app);
    frame.render_widget(rule(left, right, regions.rule.width), regions.rule);
    frame.render_widget(Paragraph::new(banners(app)), regions.banners);
}

pub fn hint(key: &str, label: &str) -> [Span<'static>; 2] {
    [
        Tone::Busy.span(&format!(" {key}")).bold(),
        Tone::Plain.span(&format!(" {label} ")),
    ]
}

/// As many keys as fit, in the table's order. The way back and the way to the rest always stay.
fn key_bar(bindings: Vec<&Binding>, width: usize) -> Line<'static> {
    let stays = |binding: &&Binding| {
        matches!(
            binding.command,
            Command::Back | Command::Help | Command::Quit | Command::Dismiss
        )
    };
    let size = |binding: &Binding| binding.short_name().len() + binding.label.len() + 3;
    let mut room = (width + 1).saturating_sub(bindings.iter().copied().filter(stays).map(size).sum());
    let fits =
        |binding: &&Binding| stays(binding) || room.checked_sub(size(binding)).inspect(|left| room = *left).is_some();
    bindings
        .into_iter()
        .filter(fits)
        .flat_map(|binding| hint(&binding.short_name(), binding.label))
        .collect()
}

/// A field being typed in, with the terminal's cursor in it.
pub fn draw_field(frame: &mut Frame, area: Rect, label: &str, input: &Input, placeholder: &str) {
    let label = Tone::Busy.span(&format!(" {label} ")).bold();
    let (start, scroll) = (
        label.width(),
        input.visual_scroll(usize::from(area.width).saturating_sub(label.width() + 2)),
    );
    let field = Rect {
        x: area.x + start as u16,
        width: area.width.saturating_sub(start as u16),
        ..area
    };
    let text = if input.value().is_empty() {
        Tone::Quiet.span(placeholder)
    } else {
        Tone::Plain.span(input.value())
    };
    frame.render_widget(label, area);
    frame.render_widget(Paragraph::new(text).scroll((0, scroll as u16)), field);
    frame.set_cursor_position((field.x + input.visual_cursor().saturating_sub(scroll) as u16, area.y));
}

fn draw_prompt(app: &App, prompt: &Prompt, frame: &mut Frame, area: Rect) {
    let fields = app
        .list()
        .map(|(table, _)| joined(table.fields().iter().map(|field| format!("{field}:")), " "));
    let (label, placeholder) = match prompt.purpose {
        Purpose::Filter => ("/", format!("words, or {}", fields.unwrap_or_default())),
        Purpose::Search => ("/", "text to look for in the whole output".into()),
        Purpose::Find => ("find host", "a name, address or MAC, in any inventory".into()),
    };
    draw_field(frame, area, label, &prompt.input, &placeholder);
}

pub fn draw_bottom(app: &App, frame: &mut Frame, keys_area: Rect) {
    let width = usize::from(keys_area.width);
    match &app.overlay {
        Some(Overlay::Prompt(prompt)) => draw_prompt(app, prompt, frame, keys_area),
        Some(Overlay::Dialog(dialog)) if dialog.editing_reason => {
            frame.render_widget(Line::from_iter(hint("enter", "keep the reason")), keys_area)
        }
        Some(Overlay::Dialog(dialog)) => {
            let offered = keys::bindings(Place::Dialog)
                .filter(|binding| !binding.label.is_empty() && dialog.offers(binding.command))
                .filter(|binding| binding.command != Command::Confirm || dialog.obstacle().is_none());
            frame.render_widget(key_bar(offered.collect(), width), keys_area);
        }
        Some(Overlay::Help { .. }) => frame.render_widget(
            Line::from([hint("j k", "scroll"), hint("esc", "close")].concat()),
            keys_area,
        ),
        Some(Overlay::Profiles { .. }) => frame.render_widget(
            Line::from([hint("enter", "switch"), hint("esc", "close")].concat()),
            keys_area,
        ),
        None => frame.render_widget(
            key_bar(
                keys::bindings(app.place())
                    .filter(|binding| app.is_useful(binding))
                    .collect(),
                width,
            ),
            keys_area,
        ),
    }
    // A remark takes the last rule's place, and grows upwards if it is long.
    let lines = match &app.flash {
        Some((text, _)) if text.span().width() + 5 <= width => {
            vec![rule(vec![text.span()], Vec::new(), keys_area.width)]
        }
        Some((text, _)) => {
            let text = wrapped(" ".into(), text, width).into_iter().take(MOST_FLASH_LINES);
            [rule(Vec::new(), Vec::new(), keys_area.width)]
                .into_iter()
                .chain(text)
                .collect()
        }
        None => vec![rule(Vec::new(), Vec::new(), keys_area.width)],
    };
    let area = Rect {
        y: keys_area.y - lines.len() as u16,
        height: lines.len() as u16,
        ..keys_area
    };
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines), area);
}
