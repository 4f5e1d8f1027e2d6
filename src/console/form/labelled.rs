//! The things behind the options of a choice field.

/// Things to choose from, each with a label that no other has.
pub struct Labelled<T>(Vec<(String, T)>);

impl<T> Default for Labelled<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Labelled<T> {
    /// A name that several have is followed by the id.
    pub fn new(items: Vec<T>, name_and_id: fn(&T) -> (&str, &str)) -> Self {
        let label = |item| {
            let (name, id) = name_and_id(item);
            match items.iter().filter(|other| name_and_id(other).0 == name).count() {
                1 => name.to_owned(),
                _ => format!("{name} ({id})"),
            }
        };
        let labels: Vec<String> = items.iter().map(label).collect();

        let mut choices: Vec<_> = labels.into_iter().zip(items).collect();
        choices.sort_by_cached_key(|(label, _)| label.to_lowercase());
        Self(choices)
    }

    pub fn labels(&self) -> Vec<String> {
        self.0.iter().map(|(label, _)| label.clone()).collect()
    }

    pub fn get(&self, label: &str) -> Option<&T> {
        self.0.iter().find(|(own, _)| own == label).map(|(_, item)| item)
    }

    pub fn label_of(&self, is_wanted: impl Fn(&T) -> bool) -> Option<&str> {
        let found = self.0.iter().find(|(_, item)| is_wanted(item));
        found.map(|(label, _)| label.as_str())
    }
}
