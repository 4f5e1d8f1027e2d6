//! One column of a view, and the screens on which it is shown.

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    /// The column is as wide as its cells need, up to this.
    pub max_width: u16,
    min_screen_width: u16,
    pub is_optional: bool,
    pub yields_to_optional: bool,
}

impl Column {
    pub const fn new(title: &'static str, max_width: u16) -> Self {
        Self {
            title,
            max_width,
            min_screen_width: 0,
            is_optional: false,
            yields_to_optional: false,
        }
    }

    /// The last column, which takes the width that the others leave.
    pub const fn last(title: &'static str) -> Self {
        Self::new(title, 0)
    }

    /// Hides the column on screens that are narrower than `min_screen_width`.
    pub const fn on_screens_from(self, min_screen_width: u16) -> Self {
        Self {
            min_screen_width,
            ..self
        }
    }

    /// Hides the column while it is empty in every row on the screen, as it is at a site that does not use the feature.
    pub const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Hides the column when an optional one has taken the room, before any other is cut short.
    pub const fn yielding(self) -> Self {
        Self {
            yields_to_optional: true,
            ..self
        }
    }

    pub fn is_shown_at(self, screen_width: u16) -> bool {
        self.min_screen_width <= screen_width
    }
}
