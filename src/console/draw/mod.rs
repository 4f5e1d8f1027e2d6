//! Draws the console. This file lays out the screen, and each of the others fills one part of it.

mod banners;
mod chart;
mod dialog;
mod empty;
mod footer;
mod form;
mod header;
mod list;
mod output;
mod overlay;
mod palette;
mod text;
mod title_line;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Position, Rect, Size};
use ratatui::style::Color;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::app::App;
use super::navigation::Screen;
use super::pager::Viewport;
use super::style::Tone;

const MIN_SIZE: Size = Size::new(40, 12);

/// The parts of the screen, from top to bottom.
struct Regions {
    header: Rect,
    tabs: Rect,
    title_line: Rect,
    banners: Rect,
    body: Rect,
    key_bar: Rect,
}

/// Something that can be clicked.
pub enum Spot {
    Tab(usize),
    /// How many rows it is below the top one on the screen.
    Row(usize),
}

pub struct ScrollRange {
    pub page_rows: usize,
    pub max_scroll: usize,
}

/// Measurements, which commands need in order to scroll by what is on the screen.
impl App {
    pub(super) fn is_too_small(&self) -> bool {
        self.size.width < MIN_SIZE.width || self.size.height < MIN_SIZE.height
    }

    fn regions(&self) -> Regions {
        let one_row = Constraint::Length(1);
        let banner_rows = Constraint::Length(banners::lines(self).len() as u16);
        let layout = Layout::vertical([
            one_row,
            one_row,
            one_row,
            banner_rows,
            Constraint::Fill(1),
            one_row,
            one_row,
        ]);

        let screen = Rect::new(0, 0, self.size.width, self.size.height);
        let [header, tabs, title_line, banners, body, _rule, key_bar] = layout.areas(screen);
        Regions {
            header,
            tabs,
            title_line,
            banners,
            body,
            key_bar,
        }
    }

    /// The room for a job's output or a page.
    pub(super) fn viewport(&self) -> Viewport {
        let body = self.regions().body;
        Viewport {
            width: usize::from(body.width).max(1),
            height: usize::from(body.height).max(1),
        }
    }

    pub(super) fn list_page_rows(&self) -> usize {
        list::ListAreas::within(self.regions().body).visible_rows().max(1)
    }

    pub(super) fn spot_at(&self, position: Position) -> Option<Spot> {
        let regions = self.regions();
        if regions.tabs.contains(position) {
            return header::tab_at(self, position.x).map(Spot::Tab);
        }

        let offset = usize::from(position.y.checked_sub(regions.body.y + 1)?);
        (offset < self.list_page_rows()).then_some(Spot::Row(offset))
    }

    /// How far the open timeline or page of details can scroll.
    pub(super) fn max_page_scroll(&self) -> usize {
        self.page_lines().len().saturating_sub(self.viewport().height)
    }

    pub(super) fn overlay_scroll_range(&self) -> ScrollRange {
        overlay::scroll_range(self)
    }

    fn page_lines(&self) -> Vec<Line<'static>> {
        match self.stack.last() {
            Some(Screen::Details(details)) => text::fact_lines(&details.facts, self.size.width),
            Some(Screen::Timeline(timeline)) => match timeline.facts(&self.clock) {
                Some(facts) => text::fact_lines(&facts, self.size.width),
                None => vec![Tone::Quiet.span(" loading…").into()],
            },
            _ => Vec::new(),
        }
    }
}

impl App {
    pub(super) fn draw(&self, frame: &mut Frame, use_colour: bool) {
        if self.is_too_small() {
            let message = format!("hostgate needs {}x{}", MIN_SIZE.width, MIN_SIZE.height);
            frame.render_widget(Paragraph::new(message), frame.area());
            return;
        }

        self.clock.has_shown_seconds.set(false);
        let regions = self.regions();
        header::draw_header(self, frame, regions.header);
        header::draw_tabs(self, frame, regions.tabs);
        frame.render_widget(Paragraph::new(banners::lines(self)), regions.banners);
        self.draw_body(frame, regions.body);
        // It tells what lies above the screen, which is known only once the body has scrolled.
        title_line::draw(self, frame, regions.title_line);
        overlay::draw(self, frame);
        footer::draw(self, frame, regions.key_bar);

        for cell in frame
            .buffer_mut()
            .content
            .iter_mut()
            .filter(|cell| cell.fg != Color::Reset)
        {
            cell.fg = if use_colour {
                self.settings.colour_for(cell.fg)
            } else {
                Color::Reset
            };
        }
    }

    fn draw_body(&self, frame: &mut Frame, body: Rect) {
        match self.stack.last() {
            None => list::draw(self, self.tabs[self.current_tab].as_ref(), frame, body),
            Some(Screen::List(list)) => list::draw(self, list.as_ref(), frame, body),
            Some(Screen::Output(pager)) => output::draw(pager, self.viewport(), frame, body),
            Some(Screen::Timeline(timeline)) => text::draw_scrolled(frame, body, self.page_lines(), timeline.scroll),
            Some(Screen::Details(details)) => text::draw_scrolled(frame, body, self.page_lines(), details.scroll),
        }
    }
}
