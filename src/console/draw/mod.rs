//! Drawing. This file lays the screen out; the others each fill one part of it.

mod chrome;
mod dialog;
mod empty;
mod list;
mod output;
mod overlay;
mod text;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::app::{App, Screen};
use super::pager::Area;
use super::style::Tone;
use super::views::callbacks;

const SMALLEST: (u16, u16) = (40, 12);

struct Regions {
    header: Rect,
    tabs: Rect,
    rule: Rect,
    banners: Rect,
    body: Rect,
    keys: Rect,
}

impl App {
    pub(super) fn is_too_small(&self) -> bool {
        self.size.0 < SMALLEST.0 || self.size.1 < SMALLEST.1
    }

    fn regions(&self) -> Regions {
        let banners = chrome::banners(self).len() as u16;
        let rows = [1, 1, 1, banners].map(Constraint::Length).into_iter().chain([
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(1),
        ]);
        let [header, tabs, rule, banners, body, _, keys] =
            Layout::vertical(rows).areas(Rect::new(0, 0, self.size.0, self.size.1));
        Regions {
            header,
            tabs,
            rule,
            banners,
            body,
            keys,
        }
    }

    /// The room that a job's output or a page has. Updates need it to scroll by what is seen.
    pub(super) fn pager_area(&self) -> Area {
        let body = self.regions().body;
        (usize::from(body.width).max(1), usize::from(body.height).max(1))
    }

    pub(super) fn list_page(&self) -> usize {
        usize::from(list::split(self.regions().body).0.height.saturating_sub(1)).max(1)
    }

    fn page_lines(&self) -> Vec<Line<'static>> {
        let width = self.size.0;
        match self.stack.last() {
            Some(Screen::Facts { facts, .. }) => text::facts(facts, width),
            Some(Screen::Timeline(timeline)) => match &timeline.detail {
                Some(detail) => text::facts(&callbacks::timeline(detail, &self.clock), width),
                None => vec![Tone::Quiet.span(" loading…").into()],
            },
            _ => Vec::new(),
        }
    }

    pub(super) fn last_page_scroll(&self) -> usize {
        self.page_lines().len().saturating_sub(self.pager_area().1)
    }

    /// The open overlay's page height, and how far it can scroll.
    pub(super) fn overlay_extent(&self) -> (usize, usize) {
        overlay::extent(self)
    }

    pub(super) fn draw(&self, frame: &mut Frame, colour: bool) {
        let screen = frame.area();
        if self.is_too_small() {
            let advice = format!("hostgate needs {}x{}", SMALLEST.0, SMALLEST.1);
            return frame.render_widget(Paragraph::new(advice), screen);
        }
        let regions = self.regions();
        chrome::draw_top(self, frame, &regions);
        match (self.list(), self.stack.last()) {
            (Some((table, feed)), _) => list::draw(self, table, feed, frame, regions.body),
            (_, Some(Screen::Output(pager))) => output::draw(pager, self.pager_area(), frame, regions.body),
            (_, Some(Screen::Timeline(super::app::Timeline { scroll, .. }) | Screen::Facts { scroll, .. })) => {
                text::draw_scrolled(frame, regions.body, self.page_lines(), *scroll);
            }
            _ => {}
        }
        overlay::draw(self, frame);
        chrome::draw_bottom(self, frame, regions.keys);
        if !colour {
            for cell in &mut frame.buffer_mut().content {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }
}
