//! The flags that every list takes: `--filter`, `--since` and `--csv`.

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::Options;
use super::table::Table;
use crate::domain::Result;
use crate::domain::time::{age, parse_since};
use crate::protocol::filter::{Filter, Searchable, require_time, since_in};
use crate::protocol::strict_filter::StrictFilter;

#[derive(Args)]
pub struct ListArgs {
    /// Show only matching rows: a word matches any column, FIELD:TEXT matches one, A|B either, and ! in front negates
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Show only rows from a duration ago or from a time on, such as 8h, 07:30 or 2026-03-02
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Print CSV, in which no cell is a formula
    #[arg(long)]
    csv: bool,
}

impl ListArgs {
    pub fn filter<T: Searchable>(&self) -> Result<Filter> {
        let text = self.filter.as_deref().unwrap_or_default();
        let (now, zone) = (Timestamp::now(), TimeZone::system());

        let mut filter = Filter::parse(text, T::FIELDS);
        filter.since = since_in::<T>(text, now, &zone)?;
        if let Some(since) = &self.since {
            let since = require_time::<T>().and_then(|()| parse_since(since, now, &zone));
            filter.since = filter
                .since
                .max(Some(since.map_err(|problem| problem.about("--since"))?));
        }
        Ok(filter)
    }

    /// For a list that is then acted on. None if the flags select every row.
    pub fn strict_filter<T: Searchable>(&self) -> Result<Option<StrictFilter>> {
        let since = self.filter::<T>()?.since;
        if self.filter.is_none() && since.is_none() {
            return Ok(None);
        }

        let filter = StrictFilter::parse(self.filter.as_deref().unwrap_or_default(), since)?;
        filter.require_fields_of::<T>()?;
        Ok(Some(filter))
    }

    pub fn apply<T: Searchable>(&self, mut rows: Vec<T>) -> Result<Vec<T>> {
        let filter = self.filter::<T>()?;
        rows.retain(|row| filter.keeps(row));
        Ok(rows)
    }

    pub fn is_csv(&self) -> bool {
        self.csv
    }

    /// A table in the format that the flags ask for.
    pub fn table<'a, T: Serialize, const N: usize>(
        &self,
        options: &Options,
        header: [&str; N],
        cells: impl Fn(&T) -> [String; N] + 'a,
    ) -> Table<'a, T, N> {
        Table::new(options, header, cells).in_csv_if(self.csv)
    }

    /// How long ago `time` was. A file is read later, so in CSV it is the time itself.
    pub fn age(&self, time: Timestamp) -> String {
        if self.csv {
            format!("{time:.0}")
        } else {
            age(time, Timestamp::now())
        }
    }

    /// What to say of an empty list of `T`. With no filter, that is `unfiltered`.
    pub fn if_empty<T: Searchable>(&self, unfiltered: &str) -> String {
        match (&self.filter, &self.since) {
            (Some(_), _) => format!("nothing matches the filter; its fields are {}", T::FIELDS.join(", ")),
            (None, Some(since)) => format!("nothing to show since {since}"),
            (None, None) => unfiltered.into(),
        }
    }
}
