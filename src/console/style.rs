//! The console's text styles.
//!
//! They use the terminal's own palette. Colour never carries a meaning that the words do not also give.

use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use crate::domain::text::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    Strong,
    Good,
    Busy,
    Attention,
    Bad,
}

impl Tone {
    pub fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Quiet => Style::new().dim(),
            Self::Strong => Style::new().bold(),
            Self::Good => Style::new().green(),
            Self::Busy => Style::new().cyan(),
            // Bold, since thin yellow is hard to read on a light background.
            Self::Attention => Style::new().yellow().bold(),
            Self::Bad => Style::new().red().bold(),
        }
    }

    /// All text reaches the screen through here, so this is where control codes are escaped.
    pub fn span(self, text: &str) -> Span<'static> {
        Span::styled(printable(text).into_owned(), self.style())
    }

    pub fn text(self, text: impl ToString) -> Text {
        Text {
            text: text.to_string(),
            tone: self,
        }
    }
}

/// Some words and their tone.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Text {
    pub text: String,
    pub tone: Tone,
}

impl Text {
    pub fn span(&self) -> Span<'static> {
        self.tone.span(&self.text)
    }
}

pub fn plain(text: impl ToString) -> Text {
    Tone::Plain.text(text)
}

/// A cell that shows a dash if the value is missing or empty.
pub fn or_dash(value: Option<impl ToString>) -> Text {
    value
        .map(plain)
        .filter(|cell| !cell.text.is_empty())
        .unwrap_or_else(|| Tone::Quiet.text("-"))
}

pub fn badge(text: &str, tone: Tone) -> Span<'static> {
    tone.span(&format!(" {text} ")).reversed()
}

/// A labelled line of a panel or a page.
#[derive(Debug, Clone, Default)]
pub struct Fact {
    pub label: String,
    pub value: Text,
}

pub fn fact(label: &str, value: Text) -> Fact {
    Fact {
        label: label.to_owned(),
        value,
    }
}

/// The text of an empty list: what is the case, and then what to do.
pub fn advice(headline: &str, next_step: &str) -> Vec<Text> {
    vec![Tone::Strong.text(headline), plain(next_step)]
}
